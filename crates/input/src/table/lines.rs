//! Numbered lines that can be put back, which is how a reader recovers from a row that never ends.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

/// The most bytes in a row: far more than any context holds.
pub(super) const MAX_ROW_BYTES: usize = 16 << 20;
pub(super) const TOO_LONG: &str = "the row is longer than the limit of 16 MiB";
pub(super) const NOT_TEXT: &str = "the row has bytes that are not text in the file's encoding";

#[derive(Clone, Debug)]
pub(super) struct Line {
    /// From 1.
    pub number: usize,
    /// Without the line end, and cut just past [`MAX_ROW_BYTES`].
    pub bytes: Vec<u8>,
}

impl Line {
    /// Whether it is empty, or the code fence that comes along when text is copied from a page.
    pub fn is_filler(&self) -> bool {
        let fence = self.bytes.trim_ascii().strip_prefix(b"```");
        self.bytes.trim_ascii().is_empty()
            || fence.is_some_and(|rest| rest.iter().all(u8::is_ascii_alphanumeric))
    }
}

pub(super) struct Lines<R> {
    text: R,
    read: usize,
    returned: VecDeque<Line>,
}

impl<R: BufRead> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, read: 0, returned: VecDeque::new() }
    }

    pub fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.returned.pop_front() {
            return Ok(Some(line));
        }
        let mut bytes = Vec::new();
        if (&mut self.text).take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        if bytes.pop_if(|byte| *byte == b'\n').is_none() {
            self.text.skip_until(b'\n')?;
        }
        // A file may start with a BOM, and files that were joined have one at each seam.
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        self.read += 1;
        Ok(Some(Line { number: self.read, bytes }))
    }

    /// Makes `lines` the next to be read.
    pub fn put_back(&mut self, lines: impl IntoIterator<Item = Line, IntoIter: DoubleEndedIterator>) {
        lines.into_iter().rev().for_each(|line| self.returned.push_front(line));
    }
}
