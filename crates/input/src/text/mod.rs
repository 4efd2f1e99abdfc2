//! Text as people really save it: in any common encoding, with or without a BOM, and with any line ends.

mod decoder;
mod encoding;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use pellucid_problem::Problem;

pub(crate) use self::decoder::Decoder;
pub use self::encoding::Encoding;
use crate::{Result, refusal, unreadable};

/// Far above any prompt or tokenizer; it stops an endless pipe, or weights named by mistake.
const MAX_TEXT_BYTES: u64 = 1 << 30;
const CHUNK_BYTES: usize = 64 << 10;

/// A source's text.
#[derive(Clone, Debug)]
pub struct Text {
    /// The text, without a BOM and with LF line ends.
    pub content: String,
    /// The encoding that was assumed, if it is not Unicode.
    pub warning: Option<Problem>,
}

/// Reads a file of up to 1 GiB. The BOM goes, and CRLF and CR become LF.
///
/// # Errors
/// If it cannot be read, is too large, or is not text.
pub fn read_file(path: impl AsRef<Path>) -> Result<Text> {
    let path = path.as_ref();
    read(open(path).map_err(|cause| unreadable(path.display(), cause))?, &path.display().to_string())
}

/// As [`read_file`], for a file that is always Unicode, so that other bytes are damage.
///
/// # Errors
/// Also if it has such bytes.
pub fn read_unicode_file(path: &Path) -> Result<String> {
    let text = open(path).and_then(|file| decode(file, Some(Encoding::UTF_8)));
    text.map(|(text, _)| text).map_err(|cause| unreadable(path.display(), cause))
}

/// As [`read_file`], for any source. Errors call it `name`.
///
/// # Errors
/// If it cannot be read, is too large, or is not text.
pub fn read(source: impl Read, name: &str) -> Result<Text> {
    let (content, encoding) = decode(source, None).map_err(|cause| unreadable(name, cause))?;
    let warning = encoding.as_guess(name).map(|guess| guess.remedy("if that is wrong, save it as UTF-8"));
    Ok(Text { content, warning })
}

fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len())?;
    Ok(file)
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(refusal("it is larger than the limit of 1 GiB for text", "split it"));
    }
    Ok(())
}

/// `unmarked` is the encoding of text whose start shows none. Without it, that is detected.
fn decode(source: impl Read, unmarked: Option<Encoding>) -> io::Result<(String, Encoding)> {
    let mut source = source.take(MAX_TEXT_BYTES + 1);
    let mut bytes = next_chunk(&mut source)?;
    let known = Encoding::of_start(&bytes)?.or(unmarked);
    source.read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    let encoding = known.map_or_else(|| Encoding::detect(&bytes[..]), Ok)?;

    let mut text = Vec::with_capacity(bytes.len());
    Decoder::new(&bytes[..], encoding).read_to_end(&mut text)?;
    let refuse = |why: String| refusal(why, "save it as text, in UTF-8");
    let mut text = String::from_utf8(text).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        refuse(format!("it is not valid {} on line {line}: it is cut off or damaged", encoding.name()))
    })?;
    if text.contains('\0') {
        return Err(refuse("it is binary data, not text".to_owned()));
    }
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok((text, encoding))
}

/// A short one is the last.
pub(crate) fn next_chunk(source: impl Read) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    source.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}
