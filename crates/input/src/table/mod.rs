//! Rows from CSV, JSON Lines, a JSON array or a workbook, as people really save them.
//!
//! A table is copied when it is opened, so that its rows stay as they were whatever happens to the file. The
//! copy is read a row at a time: once at the start, so that a fault of the whole file shows before any work,
//! and again for the job.

mod cells;
mod header;
mod json;
mod lines;
mod record;
mod text_file;
mod workbook;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pellucid_problem::{Problem, counted, listed};

pub use record::{CellType, Record, loosely};

use self::cells::MAX_COLUMNS;
use self::text_file::TextFile;
use self::workbook::{Sheet, is_workbook};
use crate::text::{Encoding, next_chunk};
use crate::{Result, refusal, unreadable};

/// How to read a table.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Columns that the header has, by which it is found.
    pub wanted: Vec<String>,
    /// The sheet of a workbook. Without it, that is the first one with the wanted columns.
    pub sheet: Option<String>,
    /// The column that names a row, in place of `id`.
    pub id_column: Option<String>,
    /// The encoding of a text file. Without it, that is detected.
    pub encoding: Option<Encoding>,
}

/// A file of rows.
#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    source: Source,
    id_column: Option<String>,
    rows: usize,
    columns: Vec<Column>,
    notes: Vec<Problem>,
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
enum Source {
    Text(TextFile),
    Workbook(Sheet),
}

type Reader<'a> = Box<dyn FnMut() -> io::Result<Option<Record>> + 'a>;

impl Table {
    /// Opens and checks a file, or standard input for `-`.
    ///
    /// # Errors
    /// If the file cannot be read, is neither text nor a workbook, or has no rows.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let name = path.display();
        let source = Source::open(path, options).map_err(|cause| unreadable(&name, cause))?;
        let (columns, notes) = match &source {
            Source::Text(text) => (text.columns(), text.notes.clone()),
            Source::Workbook(sheet) => (sheet.columns.clone(), sheet.notes.clone()),
        };
        let id_column = options.id_column.clone();
        let mut table = Self { path: path.to_owned(), source, id_column, rows: 0, columns, notes };
        table.scan()?;
        if table.rows == 0 {
            let header = if table.columns.is_empty() { "" } else { " below its header" };
            return Err(format!("{name} has no rows{header}").into());
        }
        for wanted in options.wanted.iter().chain(&options.id_column) {
            if table.columns.iter().filter(|column| column.title.trim() == wanted).count() > 1 {
                return Err(
                    Problem::new(format!("{name} has two columns named `{wanted}`")).remedy("rename one")
                );
            }
        }
        if let Some(id) = options.id_column.as_ref().filter(|id| !table.has_column(id)) {
            let columns = listed(table.columns.iter().map(|column| &column.key));
            let problem = format!("`id_column` is \"{id}\", but {name} has only the columns {columns}");
            return Err(Problem::new(problem).about("id_column"));
        }
        Ok(table)
    }

    /// Counts the rows, and collects the keys of JSON and the rows' warnings.
    fn scan(&mut self) -> Result<()> {
        let (mut columns, name) = (self.columns.clone(), self.path.display().to_string());
        let (mut rows, mut seen, mut first_warning, mut warnings) = (0, HashSet::new(), None, 0);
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
                return Err(format!("the rows of {name} have more than 16,384 different keys").into());
            }
            if let Some(warning) = &record.warning {
                first_warning.get_or_insert_with(|| (record.place(), warning.clone()));
                warnings += 1;
            }
        }
        if let Some((place, warning)) = first_warning {
            let more =
                if warnings > 1 { format!(" and {}", counted(warnings - 1, "other")) } else { String::new() };
            self.notes.push(warning.within(place + &more));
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

    /// Whether it has the column `name`, however its case and spaces are written.
    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| loosely(&column.key) == loosely(name))
    }

    /// What was assumed or passed over in reading it, which its user should hear.
    pub fn notes(&self) -> &[Problem] {
        &self.notes
    }

    /// The rows, from the first. A bad row is a [`Record`] with a `problem`; an error ends the reading.
    ///
    /// # Errors
    /// If the copy can no longer be read.
    pub fn records(&mut self) -> Result<impl Iterator<Item = Result<Record>> + '_> {
        let Self { path, source, id_column, .. } = &*self;
        let reader = match source {
            Source::Text(text) => text.reader(),
            Source::Workbook(sheet) => sheet.reader(),
        };
        let mut next = reader.map_err(|cause| unreadable(path.display(), cause))?;
        let records = std::iter::from_fn(move || next().transpose()).zip(1..);
        Ok(records.map(|(record, number)| {
            let record = record.map_err(|cause| unreadable(path.display(), cause))?;
            Ok(Record { number, id_column: id_column.clone(), ..record })
        }))
    }
}

impl Source {
    fn open(path: &Path, options: &ReadOptions) -> io::Result<Self> {
        let file = (path != Path::new("-")).then(|| File::open(path)).transpose()?;
        let state = || {
            let about = file.as_ref()?.metadata().ok().filter(|about| about.is_file())?;
            Some((about.len(), about.modified().ok()))
        };
        let before = state();
        let mut bytes: Box<dyn Read> = match &file {
            Some(file) => Box::new(file),
            None => Box::new(io::stdin()),
        };
        let start = next_chunk(&mut bytes)?;
        if !is_workbook(&start) {
            // Endless binary input is refused before it fills the disk.
            Encoding::of_start(&start)?;
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut start.chain(bytes), &mut copy)?;
        if state() != before {
            return Err(refusal("it changed while it was read", "run again once it has been written"));
        }
        if is_workbook(&start) {
            return Sheet::read(copy, options.sheet.as_deref(), &options.wanted).map(Self::Workbook);
        }
        if options.sheet.is_some() {
            return Err(io::Error::other(
                Problem::new("it is not a workbook, so it has no `sheet`").about("sheet"),
            ));
        }
        TextFile::new(copy, path, options).map(Self::Text)
    }
}
