//! Rows from CSV, JSON Lines or a JSON array, as people really save them.
//!
//! A table is read a row at a time, so memory does not grow with the file, and it is read twice: once
//! when it is opened, so that a fault of the whole file shows before any work, and once for the job.

mod cells;
mod header;
mod json;
mod lines;
mod record;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use pellucid_engine::Result;
use serde_json::Value;

pub(crate) use json::Nesting;
pub use record::Record;
pub(crate) use record::loosely;

use self::cells::{Cells, MAX_COLUMNS};
use self::header::Header;
use self::lines::{Line, Lines};
use self::text::Text;
use crate::error::{invalid, unreadable};

/// How much of a file's start decides its layout.
const START_BYTES: u64 = 256 << 10;

/// A file of rows.
#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    file: File,
    encoding: &'static Encoding,
    layout: Layout,
    rows: usize,
    columns: Vec<Column>,
}

/// A column of the input.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name as the file spells it.
    pub title: String,
    /// Its name in [`Record::fields`].
    pub key: String,
}

#[derive(Debug)]
enum Layout {
    Delimited(Header),
    JsonLines,
    JsonArray { line: usize },
}

impl Table {
    /// Opens and checks a file, or standard input for `-`. `wanted` names columns that the header has.
    ///
    /// # Errors
    /// If the file cannot be read, is not text, or has no rows.
    pub fn open(path: &Path, wanted: &[String]) -> Result<Self> {
        let mut table = Self::inspect(path, wanted).map_err(|cause| unreadable(path, cause))?;
        table.survey()?;
        if table.rows == 0 {
            let header = if table.columns.is_empty() { "" } else { " below its header" };
            return Err(invalid(format!("{} has no rows{header}", path.display())));
        }
        for name in wanted.iter().filter(|_| matches!(table.layout, Layout::Delimited(_))) {
            if table.columns.iter().filter(|column| column.title.trim() == name).count() > 1 {
                return Err(invalid(format!(
                    "{} has two columns named `{name}`\n  rename one",
                    path.display()
                )));
            }
        }
        Ok(table)
    }

    fn inspect(path: &Path, wanted: &[String]) -> io::Result<Self> {
        let file = open_for_rereading(path)?;
        let encoding = text::detect(&file)?;
        let mut start = Vec::new();
        Text::new(&file, encoding)?.take(START_BYTES).read_to_end(&mut start)?;
        let layout = Layout::of(path, &start, wanted)?;
        Ok(Self { path: path.to_owned(), file, encoding, layout, rows: 0, columns: Vec::new() })
    }

    /// Counts the rows, and collects the columns.
    fn survey(&mut self) -> Result<()> {
        let mut columns = Vec::new();
        if let Layout::Delimited(Header { titles, keys, .. }) = &self.layout {
            columns.extend(
                titles.iter().cloned().zip(keys.iter().cloned()).map(|(title, key)| Column { title, key }),
            );
        }
        let (mut rows, mut seen, path) = (0, HashSet::new(), self.path.clone());
        for record in self.records()? {
            let record = record?;
            rows += 1;
            for key in record.fields.keys().filter(|_| !record.cells) {
                if !seen.contains(key) {
                    seen.insert(key.clone());
                    columns.push(Column { title: key.clone(), key: key.clone() });
                }
            }
            if columns.len() > MAX_COLUMNS {
                return Err(unreadable(&path, "the rows have more than 16,384 different keys"));
            }
        }
        (self.rows, self.columns) = (rows, columns);
        Ok(())
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many rows it has, good and bad.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The header's columns, or every key of the JSON rows in order of first use.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The header's line, if text above it was passed over.
    pub fn late_header(&self) -> Option<usize> {
        match &self.layout {
            Layout::Delimited(header) if header.rows_above > 0 => Some(header.line),
            _ => None,
        }
    }

    /// The rows, from the first. A bad row is a [`Record`] with a `problem`; an error ends the reading.
    ///
    /// # Errors
    /// If the file can no longer be read.
    pub fn records(&mut self) -> Result<impl Iterator<Item = Result<Record>> + '_> {
        let path = &self.path;
        let text = Text::new(&self.file, self.encoding).map_err(|cause| unreadable(path, cause))?;
        let mut next = self.layout.reader(text).map_err(|cause| unreadable(path, cause))?;
        let records = std::iter::from_fn(move || next().transpose()).zip(1..);
        Ok(records.map(|(record, number)| {
            Ok(Record { number, ..record.map_err(|cause| unreadable(path, cause))? })
        }))
    }
}

type Reader<'a> = Box<dyn FnMut() -> io::Result<Option<Record>> + 'a>;

impl Layout {
    fn of(path: &Path, start: &[u8], wanted: &[String]) -> io::Result<Self> {
        let mut lines = Lines::new(start);
        let mut content =
            std::iter::from_fn(|| lines.next().ok()?).filter(|line| !json::is_remark(line)).peekable();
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

    fn reader<'a>(&'a self, text: Text<'a>) -> io::Result<Reader<'a>> {
        Ok(match self {
            Self::JsonArray { line } => {
                let mut items = json::Items::new(text, *line)?;
                Box::new(move || Ok(items.next()?.map(json_record)))
            }
            Self::JsonLines => {
                let mut lines = Lines::new(text);
                Box::new(move || Ok(json::next_line(&mut lines)?.map(json_record)))
            }
            Self::Delimited(header) => {
                let mut lines = Lines::new(text);
                for _ in 1..header.line {
                    lines.next()?;
                }
                let first = header.dialect.next_row(&mut lines, MAX_COLUMNS)?.map(|row| row.cells);
                // Files that were joined repeat their header.
                let repeats = move |row: &Cells| header.keys.len() > 1 && Some(&row.cells) == first.as_ref();
                Box::new(move || {
                    let rows = std::iter::from_fn(|| {
                        header.dialect.next_row(&mut lines, header.keys.len()).transpose()
                    });
                    let row = rows.into_iter().find(|row| !row.as_ref().is_ok_and(&repeats)).transpose()?;
                    Ok(row.map(|row| cell_record(row, &header.keys)))
                })
            }
        })
    }
}

fn json_record(row: Line) -> Record {
    let record = Record { line: Some(row.number), ..Record::default() };
    match json::parse(&row) {
        Ok(fields) => Record { fields, ..record },
        Err(problem) => Record { problem: Some(problem), ..record },
    }
}

fn cell_record(row: Cells, keys: &[String]) -> Record {
    let (filled, width) =
        (row.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1), keys.len());
    let too_wide = (filled > width).then(|| {
        format!("the row has {filled} cells, but the header has {width}\n  put quotes around a cell that holds the delimiter")
    });
    let fields = keys.iter().cloned().zip(row.cells.into_iter().map(Value::String)).collect();
    Record {
        number: 0,
        line: Some(row.line),
        fields,
        cells: true,
        problem: row.problem.map(str::to_owned).or(too_wide),
    }
}

/// A pipe can be read only once, so it is copied to a temporary file.
fn open_for_rereading(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        Box::new(file)
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut (&mut pipe).take(START_BYTES), &mut copy)?;
    // Endless binary input is refused before it fills the disk.
    text::detect(&copy)?;
    io::Seek::seek(&mut copy, io::SeekFrom::End(0))?;
    io::copy(&mut pipe, &mut copy)?;
    Ok(copy)
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}
