//! Documents as text: Markdown, plain text, HTML and PDF, and the files of a folder that hold them.

mod find;
mod pdf;

use std::path::Path;

use pellucid_problem::Problem;

pub use self::find::{Found, find};
use crate::{Result, has_extension, text};

/// The most bytes in one document's file.
const MAX_BYTES: u64 = 256 << 20;
/// Wider than any paragraph, so that HTML's lines are not wrapped.
const HTML_WIDTH: usize = 1 << 20;

/// How a file is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text in which `#` starts a heading.
    Markdown,
    /// Any other text.
    Text,
    /// A web page.
    Html,
    /// A PDF file.
    Pdf,
    /// A [`Table`](crate::table::Table), with a document in each row.
    Rows,
}

impl Format {
    /// The format of a file in a folder, if its name says that it is a document.
    pub fn of(path: &Path) -> Option<Self> {
        let formats: [(Self, &[&str]); 5] = [
            (Self::Markdown, &["md", "markdown", "mdx"]),
            (Self::Text, &["txt", "text", "rst", "adoc"]),
            (Self::Html, &["html", "htm", "xhtml"]),
            (Self::Pdf, &["pdf"]),
            (Self::Rows, &["jsonl", "ndjson"]),
        ];
        formats.into_iter().find(|(_, extensions)| has_extension(path, extensions)).map(|(format, _)| format)
    }

    /// The format of a file that was named by itself, and so is meant to be read whatever it is called.
    pub fn of_named(path: &Path) -> Self {
        let is_table = has_extension(path, &["json", "csv", "tsv", "xlsx", "xls", "ods"]);
        Self::of(path).unwrap_or(if is_table { Self::Rows } else { Self::Text })
    }
}

/// A document's text.
#[derive(Clone, Debug, Default)]
pub struct Document {
    /// With LF line ends and no BOM. HTML's headings are written as Markdown's.
    pub text: String,
    /// The byte of `text` at which each page of a PDF starts.
    pub page_starts: Vec<usize>,
    /// What was assumed or passed over in reading it.
    pub warning: Option<Problem>,
}

/// A document's file, whole.
///
/// # Errors
/// If it cannot be read, or is larger than 256 MiB.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let read = || match std::fs::metadata(path)?.len() {
        ..=MAX_BYTES => std::fs::read(path),
        _ => Err(crate::refusal("it is larger than the limit of 256 MiB for a document", "split it")),
    };
    read().map_err(|cause| crate::unreadable(path.display(), cause))
}

/// The text in a file's bytes. Messages call it `name`.
///
/// # Errors
/// If the bytes are not of that format, or hold no text.
pub fn parse(bytes: &[u8], format: Format, name: &str) -> Result<Document> {
    if format == Format::Pdf {
        return pdf::parse(bytes, name);
    }
    let text::Text { content: mut text, warning } = text::read(bytes, name)?;
    if format == Format::Html {
        let renderer = html2text::config::rich().raw_mode(true).allow_width_overflow();
        let rendered = renderer.unicode_strikeout(false).string_from_read(text.as_bytes(), HTML_WIDTH);
        text = rendered.map_err(|cause| format!("cannot read {name}: {cause}"))?;
    }
    if text.trim().is_empty() {
        return Err(format!("{name} has no text").into());
    }
    Ok(Document { text, page_starts: Vec::new(), warning })
}
