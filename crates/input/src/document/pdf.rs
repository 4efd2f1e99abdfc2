//! A PDF's text, page by page.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use pdf_extract::PlainTextOutput;
use pellucid_problem::{Problem, counted};

use super::Document;
use crate::Result;

pub(super) fn parse(bytes: &[u8], name: &str) -> Result<Document> {
    let unreadable = |why: String| Problem::new(format!("cannot read {name}: {why}"));
    let pdf = contained(|| pdf_extract::Document::load_mem(bytes))
        .map_err(|cause| unreadable(format!("it is not a PDF, or is damaged ({cause})")))?;
    // One that opens with an empty password has been decrypted by now.
    if pdf.is_encrypted() {
        return Err(unreadable("it needs a password".to_owned()).remedy("save a copy without one"));
    }
    let (mut document, mut failed) = (Document::default(), Vec::new());
    for number in contained(|| Ok::<_, String>(pdf.get_pages())).map_err(unreadable)?.into_keys() {
        let mut page = String::new();
        if contained(|| pdf_extract::output_doc_page(&pdf, &mut PlainTextOutput::new(&mut page), number))
            .is_err()
        {
            failed.push(number);
        }
        document.page_starts.push(document.text.len());
        page.trim().chars().for_each(|character| push_plain(&mut document.text, character));
        document.text.push_str("\n\n");
    }
    let failure = failed.first().map(|first| format!("{}, from page {first}", counted(failed.len(), "page")));
    match (document.text.trim().is_empty(), failure) {
        (true, None) => {
            Err(Problem::new(format!("{name} has no text")).remedy("if it is a scan, run OCR on it"))
        }
        (true, Some(pages)) => Err(unreadable(format!("the text of its pages cannot be decoded ({pages})"))),
        (false, pages) => {
            let warning =
                pages.map(|pages| Problem::new(format!("{name} was read in part: {pages}, failed")));
            Ok(Document { warning, ..document })
        }
    }
}

/// A ligature such as `ﬁ` becomes its letters, so that its word can be searched for.
fn push_plain(text: &mut String, character: char) {
    match character {
        '\u{fb00}'..='\u{fb06}' => {
            unicode_normalization::char::decompose_compatible(character, |it| text.push(it))
        }
        '\0' | '\r' => {}
        _ => text.push(character),
    }
}

/// The library panics on some files that it does not understand. Here that is an error, and nothing is printed.
fn contained<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_INSIDE.get() {
                earlier(info);
            }
        }));
    });
    IS_INSIDE.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(false);
    outcome.map_err(|_| "it has a part that is not understood".to_owned())?.map_err(|cause| cause.to_string())
}
