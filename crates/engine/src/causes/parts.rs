//! A prompt as sentences and lines, and the prompt without some of them.

use std::ops::Range;

use crate::Input;

/// Where a part lies: its message, and its bytes there.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub message: usize,
    pub bytes: Range<usize>,
}

/// The text of each message. Plain text is one message.
pub(super) fn texts(input: &Input) -> Vec<&str> {
    match input {
        Input::Text(text) => vec![text],
        Input::Messages(messages) => messages.iter().map(|message| message.content.as_str()).collect(),
        Input::Tokens(_) => Vec::new(),
    }
}

pub(super) fn places(input: &Input) -> Vec<Place> {
    let of_message = |(message, text)| sentences(text).into_iter().map(move |bytes| Place { message, bytes });
    texts(input).into_iter().enumerate().flat_map(of_message).collect()
}

/// The input without the text of each run of parts. Within a message, what lies between a run's parts goes too.
pub(super) fn without<'a>(input: &Input, runs: impl DoubleEndedIterator<Item = &'a [Place]>) -> Input {
    let mut input = input.clone();
    for run in runs.rev().flat_map(|run| run.chunk_by(|a, b| a.message == b.message)) {
        let text = match &mut input {
            Input::Text(text) => text,
            Input::Messages(messages) => &mut messages[run[0].message].content,
            Input::Tokens(_) => continue,
        };
        text.replace_range(run[0].bytes.start..run[run.len() - 1].bytes.end, "");
    }
    input
}

/// A sentence has the spaces before it, as a token does, so the text that is left without it is still regular.
fn sentences(text: &str) -> Vec<Range<usize>> {
    let (mut all, mut line_start) = (Vec::new(), 0);
    for line in text.split_inclusive(['\n', '\r']) {
        let mut start = line_start;
        for sentence in pellucid_text::sentences(line) {
            all.push(start..line_start + sentence.end);
            start = line_start + sentence.end;
        }
        line_start += line.len();
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_a_sentence_or_a_line() {
        let text = "Dr. J. R. Smith paid 3.50 euros. Why?  No idea\r\n\n1. Go home.\n今日は。明日は。 ";
        let parts: Vec<_> = sentences(text).into_iter().map(|bytes| &text[bytes]).collect();
        assert_eq!(
            parts,
            ["Dr. J. R. Smith paid 3.50 euros.", " Why?", "  No idea", "1. Go home.", "今日は。", "明日は。"]
        );
    }
}
