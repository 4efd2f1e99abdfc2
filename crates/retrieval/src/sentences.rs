//! Where a text's headings, paragraphs and sentences are.
//!
//! Sentences end by Unicode's rules. Those take every line end for one, so lines that are only wrapped are joined first.

use std::ops::Range;

/// A part of a text, by its bytes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Block {
    /// Its level from 1, and its title.
    Heading(usize, Range<usize>),
    /// Its sentences. A row of a table and a line of code count as one each.
    Paragraph(Vec<Range<usize>>),
}

/// The blocks of a text, in order. Only Markdown has headings.
pub(crate) fn blocks(text: &str, is_markdown: bool) -> Vec<Block> {
    let mut reader = Reader { text, blocks: Vec::new(), sentences: Vec::new(), open: None };
    let (mut end, mut is_code) = (0, false);
    for raw in text.split_inclusive('\n') {
        end += raw.len();
        let range = trimmed(text, end - raw.len()..end);
        let line = &text[range.clone()];
        let hashes = line.len() - line.trim_start_matches('#').len();
        let is_fence =
            line.starts_with("~~~") || line.strip_prefix("```").is_some_and(|rest| !rest.contains("```"));
        is_code ^= is_fence;
        if line.is_empty() {
            reader.end_paragraph();
        } else if is_fence || is_code || line.starts_with('|') {
            reader.end_prose();
            reader.sentences.push(range);
        } else if is_markdown && (1..=6).contains(&hashes) && line[hashes..].starts_with(' ') {
            reader.end_paragraph();
            reader.blocks.push(Block::Heading(hashes, trimmed(text, range.start + hashes..range.end)));
        } else {
            if starts_item(line) {
                reader.end_prose();
            }
            reader.open.get_or_insert(range.clone()).end = range.end;
        }
    }
    reader.end_paragraph();
    reader.blocks
}

/// The sentences of a passage.
pub(crate) fn sentences(text: &str) -> Vec<Range<usize>> {
    let of_block = |block| match block {
        Block::Heading(_, title) => vec![title],
        Block::Paragraph(sentences) => sentences,
    };
    blocks(text, false).into_iter().flat_map(of_block).collect()
}

/// The range without the white space at its ends.
pub(crate) fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let part = text[range.clone()].trim_start();
    let start = range.end - part.len();
    start..start + part.trim_end().len()
}

struct Reader<'a> {
    text: &'a str,
    blocks: Vec<Block>,
    /// Those of the paragraph so far.
    sentences: Vec<Range<usize>>,
    /// The lines of prose that are not yet split.
    open: Option<Range<usize>>,
}

impl Reader<'_> {
    fn end_prose(&mut self) {
        let Some(prose) = self.open.take() else { return };
        let joined = self.text[prose.clone()].replace('\n', " ");
        let in_text = |sentence: Range<usize>| prose.start + sentence.start..prose.start + sentence.end;
        self.sentences.extend(pellucid_text::sentences(&joined).into_iter().map(in_text));
    }

    fn end_paragraph(&mut self) {
        self.end_prose();
        if !self.sentences.is_empty() {
            self.blocks.push(Block::Paragraph(std::mem::take(&mut self.sentences)));
        }
    }
}

/// Whether a line starts an item of a list: `- `, `* `, `• `, `12. ` or `12) `.
fn starts_item(line: &str) -> bool {
    let after_number = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let marks: &[&str] = match line.len() - after_number.len() {
        0 => &["- ", "* ", "+ ", "• "],
        1 | 2 => &[". ", ") "],
        _ => &[],
    };
    marks.iter().any(|mark| after_number.starts_with(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<&str> {
        sentences(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn a_wrapped_line_an_initial_and_a_title_end_no_sentence() {
        let text = "Dr. Jones met John F. Kennedy in\nParis. It cost 3.50 euros!  Really?";
        assert_eq!(
            split(text),
            ["Dr. Jones met John F. Kennedy in\nParis.", "It cost 3.50 euros!", "Really?"]
        );
    }

    #[test]
    fn items_rows_and_lines_of_code_stand_alone() {
        let text = "Steps:\n1. Open it\n- close\n  it\n| a. B | c |\n```sh\nls\npwd\n```";
        let expected = ["Steps:", "1. Open it", "- close\n  it", "| a. B | c |", "```sh", "ls", "pwd", "```"];
        assert_eq!(split(text), expected);
    }

    #[test]
    fn a_comment_in_code_is_no_heading() {
        let headings = |text| blocks(text, true).iter().filter(|it| matches!(it, Block::Heading(..))).count();
        assert_eq!(headings("# Title\n```\n# comment\n```\n## Part\n#tag"), 2);
    }
}
