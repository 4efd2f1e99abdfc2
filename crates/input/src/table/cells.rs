//! Splits delimited text into rows of cells.
//!
//! General CSV readers take a stray quote to mean that the next hundred rows are one cell, and say
//! nothing. Here it spoils its own line, and reading goes on from the next. With tabs between the cells it is
//! just text, as most programs that write such files quote nothing.

use std::io::{self, BufRead};

use pellucid_problem::Problem;

use super::lines::{Line, Lines, MAX_ROW_BYTES, NOT_TEXT, TOO_LONG};

/// A spreadsheet's own limit.
pub(super) const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dialect {
    /// None in a file of one column, where a comma is just a comma.
    pub delimiter: Option<u8>,
    /// Whether a space follows each delimiter.
    pub space_after_delimiter: bool,
    /// Whether a space ends each line.
    pub space_ends_lines: bool,
}

#[derive(Debug)]
pub(super) struct Cells {
    pub line: usize,
    /// As much as could be read.
    pub cells: Vec<String>,
    pub problem: Option<Problem>,
    pub warning: Option<Problem>,
}

impl Dialect {
    /// The next row that is not blank. A cell past the first `width` cannot span lines.
    pub fn next_row(self, lines: &mut Lines<impl BufRead>, width: usize) -> io::Result<Option<Cells>> {
        while let Some(line) = self.next_line(lines)? {
            if line.is_filler() {
                continue;
            }
            let row = self.split(line, lines, width)?;
            if row.problem.is_some() || row.cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn next_line(self, lines: &mut Lines<impl BufRead>) -> io::Result<Option<Line>> {
        let mut line = lines.next()?;
        if let Some(line) = line.as_mut().filter(|_| self.space_ends_lines) {
            line.bytes.pop_if(|byte| *byte == b' ');
        }
        Ok(line)
    }

    fn split(self, first: Line, lines: &mut Lines<impl BufRead>, width: usize) -> io::Result<Cells> {
        let mut row = Cells { line: first.number, cells: Vec::new(), problem: None, warning: None };
        if first.bytes.len() > MAX_ROW_BYTES {
            return Ok(Cells { problem: Some(TOO_LONG.into()), ..row });
        }
        let (mut text, mut later, mut start) = (first.bytes, Vec::new(), 0);
        while start <= text.len() {
            if row.cells.len() == MAX_COLUMNS {
                return Ok(Cells { problem: Some("the row has more than 16,384 cells".into()), ..row });
            }
            if self.space_after_delimiter && start > 0 && text.get(start) == Some(&b' ') {
                start += 1;
            }
            let mut quoted = None;
            if text.get(start) == Some(&b'"') {
                let (mut close, on_line) = (closing_quote(&text, start + 1), later.len());
                let line_end = text.len();
                while close.is_none()
                    && row.cells.len() < width
                    && text.len() <= MAX_ROW_BYTES
                    && let Some(line) = self.next_line(lines)?
                {
                    let from = text.len();
                    text.push(b'\n');
                    text.extend(&line.bytes);
                    later.push(line);
                    close = closing_quote(&text, from);
                }
                quoted = close.and_then(|close| Some((close, self.end_after_quote(&text, close)?)));
                let is_joined = later.len() > on_line;
                // `"Yes" she said` is text that happens to start with a quote, but only within a line.
                let is_unclosed = quoted.is_none() && (close.is_none() || is_joined);
                let joins_rows = is_joined && on_line == 0 && self.are_whole_rows(&text, width);
                if self.delimiter == Some(b'\t') && (is_unclosed || joins_rows) {
                    lines.put_back(later.split_off(on_line));
                    text.truncate(line_end);
                    quoted = None;
                    row.warning = Some("a quote at the start of a cell was read as text".into());
                } else if is_unclosed {
                    lines.put_back(later);
                    let problem = Problem::new("a quote opens a cell and is not closed")
                        .remedy("close it, or double it if it is text");
                    return Ok(Cells { problem: Some(problem), ..row });
                } else if joins_rows {
                    let warning = Problem::new("a quoted cell runs over lines that could each be a row");
                    row.warning =
                        Some(warning.remedy("if its quotes are text, double them and quote the cell"));
                }
            }
            let end = quoted.map_or_else(|| self.end_of_plain(&text, start), |(_, end)| end);
            let bytes = quoted.map_or(&text[start..end], |(close, _)| &text[start + 1..close]);
            if str::from_utf8(bytes).is_err() {
                row.problem = Some(NOT_TEXT.into());
            }
            let cell = String::from_utf8_lossy(bytes);
            row.cells.push(if quoted.is_some() { cell.replace("\"\"", "\"") } else { cell.into_owned() });
            start = end + 1;
        }
        Ok(row)
    }

    /// Whether each line would have `width` cells if quotes meant nothing.
    fn are_whole_rows(self, text: &[u8], width: usize) -> bool {
        let cells = |line: &[u8]| line.split(|&byte| Some(byte) == self.delimiter).count();
        width > 1 && text.split(|&byte| byte == b'\n').all(|line| cells(line) == width)
    }

    fn end_of_plain(self, text: &[u8], start: usize) -> usize {
        (start..text.len()).find(|&at| Some(text[at]) == self.delimiter).unwrap_or(text.len())
    }

    /// Where the cell ends, if nothing but spaces comes between its closing quote and there.
    fn end_after_quote(self, text: &[u8], close: usize) -> Option<usize> {
        let end = (close + 1..text.len()).find(|&at| text[at] != b' ').unwrap_or(text.len());
        (end == text.len() || Some(text[end]) == self.delimiter).then_some(end)
    }
}

/// The first quote from `at` on that is not one of a pair.
fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += text.get(at..)?.iter().position(|&byte| byte == b'"')?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
