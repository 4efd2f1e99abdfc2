//! Rows from a text file: delimited, JSON Lines or a JSON array.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use pellucid_problem::Problem;
use serde_json::Value;

use super::cells::{Cells, MAX_COLUMNS};
use super::header::{self, Header};
use super::lines::{Line, Lines};
use super::{Column, ReadOptions, Reader, Record, json};
use crate::has_extension;
use crate::text::{Decoder, Encoding, next_chunk};

/// How much of a file's start decides its layout.
const START_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct TextFile {
    file: File,
    encoding: Encoding,
    layout: Layout,
    pub notes: Vec<Problem>,
}

#[derive(Debug)]
enum Layout {
    Delimited(Header),
    JsonLines,
    JsonArray { line: usize },
}

impl TextFile {
    pub fn new(mut file: File, path: &Path, options: &ReadOptions) -> io::Result<Self> {
        let mut start = Vec::new();
        file.rewind()?;
        let encoding = match options.encoding {
            // A BOM is surer than any name.
            Some(given) => Encoding::of_start(&next_chunk(&file)?)?.unwrap_or(given),
            None => Encoding::detect(&file)?,
        };
        file.rewind()?;
        Decoder::new(&file, encoding).take(START_BYTES).read_to_end(&mut start)?;
        let layout = Layout::of(path, &start, &options.wanted)?;

        let guess = encoding.as_guess(path.display()).filter(|_| options.encoding.is_none());
        let mut notes =
            Vec::from_iter(guess.map(|it| it.remedy("if that is wrong, set `encoding`").about("encoding")));
        if let Layout::Delimited(Header { line, rows_above: 1.., .. }) = layout {
            notes.push(format!("the header is on line {line}; what is above it was passed over").into());
        }
        Ok(Self { file, encoding, layout, notes })
    }

    /// The header's columns. JSON has none.
    pub fn columns(&self) -> Vec<Column> {
        match &self.layout {
            Layout::Delimited(header) => header.columns.clone(),
            _ => Vec::new(),
        }
    }

    pub fn reader(&self) -> io::Result<Reader<'_>> {
        (&self.file).rewind()?;
        let text = BufReader::new(Decoder::new(&self.file, self.encoding));
        Ok(match &self.layout {
            Layout::JsonArray { line } => {
                let mut items = json::Items::new(text, *line)?;
                Box::new(move || Ok(items.next()?.map(json_record)))
            }
            Layout::JsonLines => {
                let mut lines = Lines::new(text);
                Box::new(move || Ok(json::next_line(&mut lines)?.map(json_record)))
            }
            Layout::Delimited(header) => {
                let (mut lines, width) = (Lines::new(text), header.columns.len());
                for _ in 1..header.line {
                    lines.next()?;
                }
                let first = header.dialect.next_row(&mut lines, MAX_COLUMNS)?.map(|row| row.cells);
                // Files that were joined repeat their header.
                let repeats = move |row: &Cells| width > 1 && Some(&row.cells) == first.as_ref();
                Box::new(move || {
                    let mut rows =
                        std::iter::from_fn(|| header.dialect.next_row(&mut lines, width).transpose());
                    let row = rows.find(|row| !row.as_ref().is_ok_and(&repeats)).transpose()?;
                    Ok(row.map(|row| cell_record(row, header)))
                })
            }
        })
    }
}

impl Layout {
    fn of(path: &Path, start: &[u8], wanted: &[String]) -> io::Result<Self> {
        let mut lines = Lines::new(start);
        let mut content =
            std::iter::from_fn(|| lines.next().ok()?).filter(|line| !json::is_comment(line)).peekable();
        let Some(line) = content.peek().map(|line| line.number) else { return Ok(Self::JsonLines) };
        let mut marks = content.flat_map(|line| line.bytes).filter(|byte| !byte.is_ascii_whitespace());
        match (marks.next(), marks.next()) {
            (Some(b'['), Some(b'{' | b']')) => Ok(Self::JsonArray { line }),
            (Some(b'{'), Some(b'"')) => Ok(Self::JsonLines),
            (Some(b'['), _) if has_extension(path, &["json"]) => Ok(Self::JsonArray { line }),
            _ if has_extension(path, &["json", "jsonl", "ndjson"]) => Ok(Self::JsonLines),
            _ => header::find(start, wanted)?
                .map(Self::Delimited)
                .ok_or_else(|| io::Error::other("it has no header row")),
        }
    }
}

fn json_record(row: Line) -> Record {
    let record = Record { line: Some(row.number), ..Record::default() };
    match json::parse(&row) {
        Ok(fields) => Record { fields, ..record },
        Err(problem) => Record { problem: Some(problem), ..record },
    }
}

fn cell_record(row: Cells, header: &Header) -> Record {
    let filled = row.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
    let width = header.columns.len();
    let too_wide = (filled > width).then(|| {
        Problem::new(format!("the row has {filled} cells, but the header has {width}"))
            .remedy("put quotes around a cell that holds the delimiter")
    });
    let keys = header.columns.iter().map(|column| column.key.clone());
    Record {
        line: Some(row.line),
        fields: keys.zip(row.cells.into_iter().map(Value::String)).collect(),
        cells: true,
        decimal_comma: header.dialect.delimiter == Some(b';'),
        problem: row.problem.or(too_wide),
        warning: row.warning,
        ..Record::default()
    }
}
