//! Splits JSON Lines, or one JSON array, into rows before any is parsed, so that a bad one spoils no other.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use pellucid_problem::Problem;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::lines::{Line, Lines, MAX_ROW_BYTES, NOT_TEXT, TOO_LONG};
use crate::json::{Nesting, replace_non_finite};
use crate::{Result, refusal};

/// Whether a line can hold no row: filler, or a comment.
pub(super) fn is_comment(line: &Line) -> bool {
    let text = line.bytes.trim_ascii_start();
    line.is_filler() || text.starts_with(b"//") || text.starts_with(b"#")
}

/// The next row of JSON Lines: one line, and any indented ones that an open bracket runs on to.
pub(super) fn next_line(lines: &mut Lines<impl BufRead>) -> io::Result<Option<Line>> {
    let indent = |bytes: &[u8]| bytes.len() - bytes.trim_ascii_start().len();
    let Some(mut row) = std::iter::from_fn(|| lines.next().transpose())
        .find(|line| !line.as_ref().is_ok_and(is_comment))
        .transpose()?
    else {
        return Ok(None);
    };
    let mut nesting = Nesting::default();
    row.bytes.iter().for_each(|&byte| nesting.push(byte));
    while nesting.depth > 0
        && !nesting.in_string
        && row.bytes.len() <= MAX_ROW_BYTES
        && let Some(line) = lines.next()?
    {
        if line.bytes.trim_ascii_start().starts_with(b"{") && indent(&line.bytes) <= indent(&row.bytes) {
            lines.put_back([line]);
            break;
        }
        line.bytes.iter().for_each(|&byte| nesting.push(byte));
        row.bytes.push(b'\n');
        row.bytes.extend(line.bytes);
    }
    Ok(Some(row))
}

/// The items of one array, which may all be on one line.
pub(super) struct Items<R> {
    bytes: io::Bytes<R>,
    line: usize,
    closed: bool,
}

impl<R: BufRead> Items<R> {
    /// The array opens on line `line`.
    pub fn new(mut text: R, line: usize) -> io::Result<Self> {
        for _ in 1..line {
            text.skip_until(b'\n')?;
        }
        text.skip_until(b'[')?;
        Ok(Self { bytes: text.bytes(), line, closed: false })
    }

    /// With the brackets out of step no later item can be trusted, so that is an error for the whole file.
    pub fn next(&mut self) -> io::Result<Option<Line>> {
        let (mut item, mut nesting) = (Line { number: self.line, bytes: Vec::new() }, Nesting::default());
        while let Some(byte) = self.bytes.next().transpose()? {
            let line = self.line;
            self.line += usize::from(byte == b'\n');
            if nesting.in_string && byte == b'\n' {
                return Err(io::Error::other(format!("a string on line {line} is not closed")));
            }
            if self.closed && !byte.is_ascii_whitespace() && byte != b'`' {
                let problem = format!("there is more on line {line}, after the end of the array");
                return Err(refusal(problem, "give one array, or one object a line"));
            }
            if self.closed || (item.bytes.is_empty() && byte.is_ascii_whitespace()) {
                item.number = self.line;
            } else if nesting.is_outside() && matches!(byte, b',' | b']') {
                self.closed = byte == b']';
                if !item.bytes.is_empty() {
                    return Ok(Some(item));
                }
            } else {
                nesting.push(byte);
                item.bytes.extend((item.bytes.len() <= MAX_ROW_BYTES).then_some(byte));
            }
        }
        if self.closed {
            return Ok(None);
        }
        let line = item.number;
        Err(io::Error::other(format!(
            "the array is not closed: the file is cut off, or the item on line {line} never ends"
        )))
    }
}

/// A row's fields, or what is wrong with it.
pub(super) fn parse(row: &Line) -> Result<Map<String, Value>> {
    if row.bytes.len() > MAX_ROW_BYTES {
        return Err(TOO_LONG.into());
    }
    let text = str::from_utf8(&row.bytes).map_err(|_| NOT_TEXT)?;
    // Python writes NaN for a value that is missing.
    let replacement = |word: &str| if word == "NaN" { "null".to_owned() } else { format!("\"{word}\"") };
    let has_non_finite = text.contains("NaN") || text.contains("Infinity");
    let replaced = has_non_finite.then(|| replace_non_finite(text, replacement));
    let text = replaced.as_deref().unwrap_or(text);
    let mut fields = match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => fields,
        Ok(_) => {
            return Err(
                Problem::new("the row is not a JSON object").remedy(r#"write it as {"prompt": "..."}"#)
            );
        }
        Err(error) => {
            // The parser counts lines from the start of the row.
            let problem = error.to_string();
            let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
            let (line, column) = (row.number + error.line().saturating_sub(1), error.column());
            let line = if line == row.number { String::new() } else { format!("line {line}, ") };
            return Err(format!("the row is not valid JSON: {problem} at {line}column {column}").into());
        }
    };
    keep_long_integers(text, &mut fields);
    Ok(fields)
}

/// An id of more than 64 bits would lose digits as a float, so it becomes text.
fn keep_long_integers(text: &str, fields: &mut Map<String, Value>) {
    let is_rounded =
        |value: &Value| value.is_f64() && value.as_f64().is_some_and(|number| number.abs() > 9e18);
    if fields.values().any(is_rounded)
        && let Ok(written) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)
    {
        for (name, value) in fields.iter_mut().filter(|(_, value)| is_rounded(value)) {
            if let Some(digits) =
                written.get(name).map(|raw| raw.get()).filter(|raw| !raw.contains(['.', 'e', 'E']))
            {
                *value = digits.into();
            }
        }
    }
}
