//! A document becomes passages.
//!
//! A passage is a paragraph, or a few short ones, within one section and one page. A paragraph that is longer than
//! the embedder reads is divided evenly between sentences, and a sentence that is still too long between words.

use std::ops::Range;

use pellucid_engine::Result;
use pellucid_problem::excerpt;

use crate::sentences::{Block, blocks, trimmed};

/// The most tokens in a passage and its heading. One vector blurs a longer text.
const MOST_TOKENS: usize = 256;
/// Room for the embedder's special tokens.
const SPARE_TOKENS: usize = 4;
/// Bounds a passage whose text has few tokens for its size, such as a run of unknown characters.
const MOST_BYTES_PER_TOKEN: usize = 16;
const MOST_HEADING_CHARACTERS: usize = 300;

/// A document, as it is cut.
#[derive(Clone, Copy, Default)]
pub(crate) struct Source<'a> {
    pub text: &'a str,
    /// The heading of all of it.
    pub title: &'a str,
    pub is_markdown: bool,
    /// The byte at which each page starts, if it has pages.
    pub page_starts: &'a [usize],
}

/// One passage of a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub bytes: Range<usize>,
    /// The titles of the sections that it lies in, outermost first.
    pub heading: String,
    /// From 1.
    pub page: Option<usize>,
}

/// What an embedder or a reranker is given for a passage or a sentence, which alone may not say what it is about.
pub(crate) fn with_heading(heading: &str, text: &str) -> String {
    if heading.is_empty() { text.to_owned() } else { format!("{heading}\n{text}") }
}

/// Cuts a document for an embedder that reads `max_tokens`, whose tokens `count` counts.
pub(crate) fn cut(
    source: Source<'_>,
    max_tokens: usize,
    count: &dyn Fn(&str) -> Result<usize>,
) -> Result<Vec<Piece>> {
    let (text, limit, (pieces, heading)) = (source.text, max_tokens.min(MOST_TOKENS), Default::default());
    let mut cutter =
        Cutter { text, count, limit, pieces, heading, page: None, room: 0, open: None, tokens: 0 };
    let starts = if source.page_starts.is_empty() { &[0] } else { source.page_starts };
    let mut titles = vec![(0, source.title.trim())];
    for (index, &start) in starts.iter().enumerate() {
        let page = &source.text[start..starts.get(index + 1).copied().unwrap_or(source.text.len())];
        cutter.start_section(&titles)?;
        cutter.page = (!source.page_starts.is_empty()).then_some(index + 1);
        for block in blocks(page, source.is_markdown) {
            match block {
                Block::Heading(level, title) => {
                    titles.retain(|&(outer, _)| outer < level);
                    titles.push((level, &page[title]));
                    cutter.start_section(&titles)?;
                }
                Block::Paragraph(sentences) => {
                    cutter.add_paragraph(sentences.into_iter().map(|it| start + it.start..start + it.end))?;
                }
            }
        }
    }
    cutter.close();
    if cutter.pieces.is_empty() && source.is_markdown {
        // It has nothing but headings.
        return cut(Source { is_markdown: false, ..source }, max_tokens, count);
    }
    Ok(cutter.pieces)
}

struct Cutter<'a> {
    text: &'a str,
    count: &'a dyn Fn(&str) -> Result<usize>,
    limit: usize,
    pieces: Vec<Piece>,
    heading: String,
    page: Option<usize>,
    /// The most tokens in a passage under this heading.
    room: usize,
    /// The passage so far, and its tokens.
    open: Option<Range<usize>>,
    tokens: usize,
}

impl Cutter<'_> {
    fn start_section(&mut self, titles: &[(usize, &str)]) -> Result<()> {
        self.close();
        let titles =
            titles.iter().filter(|it| !it.1.is_empty()).map(|it| excerpt(it.1, MOST_HEADING_CHARACTERS));
        self.heading = excerpt(&Vec::from_iter(titles).join(" > "), MOST_HEADING_CHARACTERS);
        let taken = (self.count)(&self.heading)? + SPARE_TOKENS;
        self.room = self.limit.saturating_sub(taken).max(self.limit.div_ceil(2));
        Ok(())
    }

    fn add_paragraph(&mut self, sentences: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let mut parts = Vec::new();
        for sentence in sentences {
            self.measure(sentence, &mut parts)?;
        }
        let tokens: usize = parts.iter().map(|(_, tokens)| tokens).sum();
        let (follows_a_stub, is_stub) = (self.tokens < self.room / 4, tokens < self.room / 6);
        if !(follows_a_stub || (is_stub && self.tokens + tokens <= self.room)) {
            self.close();
        }
        let total = self.tokens + tokens;
        let even_share = total.div_ceil(total.div_ceil(self.room).max(1));
        for (part, tokens) in parts {
            if self.tokens + tokens > self.room || (total > self.room && self.tokens >= even_share) {
                self.close();
            }
            self.open.get_or_insert(part.clone()).end = part.end;
            self.tokens += tokens;
        }
        Ok(())
    }

    /// Adds a sentence with its tokens to `parts`, in halves if it is too long.
    fn measure(&self, range: Range<usize>, parts: &mut Vec<(Range<usize>, usize)>) -> Result<()> {
        let sentence = &self.text[range.clone()];
        let mut tokens = sentence.len().div_ceil(MOST_BYTES_PER_TOKEN);
        if tokens <= self.room {
            tokens = tokens.max((self.count)(sentence)?);
        }
        let middle = sentence.floor_char_boundary(sentence.len() / 2);
        if tokens <= self.room || middle == 0 {
            parts.push((range, tokens));
            return Ok(());
        }
        let space = sentence[..middle].rfind(char::is_whitespace).filter(|&space| space > middle / 2);
        let split = range.start + space.unwrap_or(middle);
        let halves = [range.start..split, split..range.end].map(|half| trimmed(self.text, half));
        halves.into_iter().filter(|half| !half.is_empty()).try_for_each(|half| self.measure(half, parts))
    }

    fn close(&mut self) {
        self.tokens = 0;
        if let Some(bytes) = self.open.take() {
            self.pieces.push(Piece { bytes, heading: self.heading.clone(), page: self.page });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(text: &str) -> Result<usize> {
        Ok(text.split_whitespace().count())
    }

    fn passages(source: Source<'_>, max_tokens: usize) -> Vec<(String, &str)> {
        let pieces = cut(source, max_tokens, &words).unwrap();
        pieces.into_iter().map(|piece| (piece.heading, &source.text[piece.bytes])).collect()
    }

    #[test]
    fn a_passage_has_the_headings_above_it() {
        let text = "# Tea\n\nHot.\n\n## Green\nMild.\n\n## Black\n\nStrong.\n\nDark.\n";
        let expected = [("Tea", "Hot."), ("Tea > Green", "Mild."), ("Tea > Black", "Strong.\n\nDark.")];
        let source = Source { text, is_markdown: true, ..Source::default() };
        assert_eq!(passages(source, 100), expected.map(|(heading, text)| (heading.to_owned(), text)));
    }

    #[test]
    fn a_long_paragraph_is_divided_evenly_between_sentences() {
        let text = "One two three four. ".repeat(6);
        let found = passages(Source { text: &text, ..Source::default() }, 20 + SPARE_TOKENS);
        assert_eq!(Vec::from_iter(found.iter().map(|(_, text)| text.matches('.').count())), [3, 3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn passages_fit_and_hold_all_of_the_text_in_order(text in "([a-cé語]{1,9}|[ \n.#|`]|\\. A|```|\u{a0}|\u{2028}){0,300}", most in 6..40usize) {
            let found = passages(Source { text: &text, ..Source::default() }, most);
            let dense = |text: &str| String::from_iter(text.split_whitespace());
            prop_assert_eq!(String::from_iter(found.iter().map(|(_, text)| dense(text))), dense(&text));
            prop_assert!(found.iter().all(|(_, text)| (1..=most).contains(&words(text).unwrap())));
        }
    }
}
