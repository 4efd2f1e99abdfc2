//! Rows from CSV, JSON Lines or a JSON array, as people really save them.
//!
//! A table is read a row at a time, so memory does not grow with the file, and it is read twice: once
//! when it is opened, so that a fault of the whole file shows before any work, and once for the job.

mod cells;
mod header;
mod json;
mod lines;
mod record;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::path::{Path, PathBuf};

use pellucid_problem::Problem;
use serde_json::Value;

pub use record::{Record, loosely};

use self::cells::{Cells, MAX_COLUMNS};
use self::header::Header;
use self::lines::{Line, Lines};
use crate::text::{Decoder, Encoding, next_chunk};
use crate::{Result, has_extension, unreadable};

/// How much of a file's start decides its layout.
const START_BYTES: u64 = 256 << 10;

/// A file of rows.
#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    file: File,
    encoding: Encoding,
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
        let mut table = Self::inspect(path, wanted).map_err(|cause| unreadable(path.display(), cause))?;
        table.scan()?;
        if table.rows == 0 {
            let header = if table.columns.is_empty() { "" } else { " below its header" };
            return Err(format!("{} has no rows{header}", path.display()).into());
        }
        for name in wanted.iter().filter(|_| matches!(table.layout, Layout::Delimited(_))) {
            if table.columns.iter().filter(|column| column.title.trim() == name).count() > 1 {
                return Err(Problem::new(format!("{} has two columns named `{name}`", path.display()))
                    .remedy("rename one"));
            }
        }
        Ok(table)
    }

    fn inspect(path: &Path, wanted: &[String]) -> io::Result<Self> {
        let mut file = open_for_rereading(path)?;
        let encoding = Encoding::detect(&file)?;
        file.rewind()?;
        let mut start = Vec::new();
        Decoder::new(&file, encoding).take(START_BYTES).read_to_end(&mut start)?;
        let layout = Layout::of(path, &start, wanted)?;
        Ok(Self { path: path.to_owned(), file, encoding, layout, rows: 0, columns: Vec::new() })
    }

    /// Counts the rows, and collects the columns.
    fn scan(&mut self) -> Result<()> {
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
                return Err(
                    format!("the rows of {} have more than 16,384 different keys", path.display()).into()
                );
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
        let reader =
            self.file.rewind().and_then(|()| self.layout.reader(Decoder::new(&self.file, self.encoding)));
        let mut next = reader.map_err(|cause| unreadable(path.display(), cause))?;
        let records = std::iter::from_fn(move || next().transpose()).zip(1..);
        Ok(records.map(|(record, number)| {
            Ok(Record { number, ..record.map_err(|cause| unreadable(path.display(), cause))? })
        }))
    }
}

type Reader<'a> = Box<dyn FnMut() -> io::Result<Option<Record>> + 'a>;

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

    fn reader<'a>(&'a self, text: impl BufRead + 'a) -> io::Result<Reader<'a>> {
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
        Problem::new(format!("the row has {filled} cells, but the header has {width}"))
            .remedy("put quotes around a cell that holds the delimiter")
    });
    let fields = keys.iter().cloned().zip(row.cells.into_iter().map(Value::String)).collect();
    Record { number: 0, line: Some(row.line), fields, cells: true, problem: row.problem.or(too_wide) }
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
    let start = next_chunk(&mut pipe)?;
    // Endless binary input is refused before it fills the disk.
    Encoding::of_start(&start)?;
    io::copy(&mut start.chain(pipe), &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}
