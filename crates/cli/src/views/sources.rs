//! Passages and citations, each under its place.

use pellucid_retrieval::{Citation, Passage};

use crate::terminal::style::{ACCENT, DIM, PLAIN};
use crate::terminal::{Styled, styled};

pub fn passages(passages: &[Passage]) -> Styled {
    let mut text = Styled::default();
    for (index, passage) in passages.iter().enumerate() {
        text.push(PLAIN, if index > 0 { "\n" } else { "" });
        text.append(styled(ACCENT, passage.place()).on_one_line());
        let details = format!("  {:.3}  {}", passage.score, passage.heading);
        text.append(styled(DIM, details.trim_end()).on_one_line());
        text.push(PLAIN, indented(&passage.text));
    }
    text
}

pub fn citations(citations: &[Citation]) -> Styled {
    let mut text = Styled::default();
    for (number, citation) in (1..).zip(citations) {
        text.push(DIM, format!("[{number}] "));
        text.append(styled(ACCENT, citation.place()).on_one_line());
        text.push(PLAIN, indented(&citation.quote));
    }
    text
}

/// A document's lines never start at the margin, so none can pass for a citation.
fn indented(text: &str) -> String {
    let lines = text.lines().map(|line| format!("\n    {line}").trim_end_matches(' ').to_owned());
    String::from_iter(lines) + "\n"
}
