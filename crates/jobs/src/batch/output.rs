//! The output file: JSON Lines, or a spreadsheet.
//!
//! Rows collect in a nameless file until the job is done. Only then are all the columns known, and only then
//! may an older output be replaced.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use pellucid_engine::Result;
use pellucid_input::has_extension;
use pellucid_input::table::{Column, Record, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Row;
use crate::Job;
use crate::error::unwritable;
use crate::file::{scratch_for, write_whole};
use crate::job::as_text;

/// Past this many, fields are data rather than columns, and a row's JSON goes in `output`.
const MAX_FIELD_COLUMNS: usize = 256;

/// An output file in the making. Dropping it leaves the disk as it was.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    scratch: BufWriter<File>,
    sheet: Option<Sheet>,
}

/// The columns of a spreadsheet, as far as they are known.
#[derive(Debug)]
struct Sheet {
    delimiter: u8,
    input: Vec<Column>,
    fields: Vec<String>,
    /// Whether some row's output does not fit `fields`.
    has_whole_output: bool,
}

/// A spreadsheet's row, while it waits for its columns.
#[derive(Serialize, Deserialize)]
struct SpooledRow {
    cells: Vec<String>,
    output: Value,
    is_whole: bool,
}

impl OutputFile {
    /// Starts the output of `job` on `input`. A name that ends in `.csv` or `.tsv` makes a spreadsheet.
    ///
    /// # Errors
    /// If its folder cannot be written to.
    pub fn new(path: &Path, input: &Table, job: &Job) -> Result<Self> {
        let delimiter =
            [("csv", b','), ("tsv", b'\t')].into_iter().find(|(name, _)| has_extension(path, &[name]));
        let sheet = delimiter.map(|(_, delimiter)| Sheet {
            delimiter,
            input: input.columns().to_vec(),
            fields: job.output_fields(),
            has_whole_output: false,
        });
        Ok(Self { path: path.to_owned(), scratch: BufWriter::new(scratch_for(path)?), sheet })
    }

    /// Adds a row.
    ///
    /// # Errors
    /// If the disk is full.
    pub fn push(&mut self, record: &Record, row: Row) -> Result<()> {
        let written = match &mut self.sheet {
            Some(sheet) => serde_json::to_writer(&mut self.scratch, &sheet.admit(record, row)),
            None => serde_json::to_writer(&mut self.scratch, &row),
        };
        let written = written.map_err(io::Error::from).and_then(|()| self.scratch.write_all(b"\n"));
        written.map_err(|cause| unwritable(&self.path, &cause))
    }

    /// Puts the whole file in its place.
    ///
    /// # Errors
    /// If the disk is full, in which case an older file is as it was.
    pub fn finish(self) -> Result<()> {
        write_whole(&self.path, |out| {
            let mut rows = self.scratch.into_inner().map_err(io::IntoInnerError::into_error)?;
            rows.rewind()?;
            match self.sheet {
                Some(sheet) => sheet.write(BufReader::new(rows), out),
                None => io::copy(&mut rows, out).map(drop),
            }
        })
    }
}

impl Sheet {
    fn admit(&mut self, record: &Record, row: Row) -> SpooledRow {
        let mut cells: Vec<_> =
            self.input.iter().map(|column| cell(record.fields.get(&column.key))).collect();
        let reasons: Vec<_> = row.reasons.iter().map(|reason| reason.message.replace("\n  ", "; ")).collect();
        cells.extend([as_text(&json!(row.status)), reasons.join(" | ")]);
        let is_whole = match &row.output {
            Value::Null => false,
            Value::Object(fields) => {
                let new: Vec<_> = fields.keys().filter(|name| !self.fields.contains(name)).cloned().collect();
                let fits = new.is_empty() || self.fields.len() + new.len() <= MAX_FIELD_COLUMNS;
                self.fields.extend(new.into_iter().filter(|_| fits));
                !fits
            }
            _ => true,
        };
        self.has_whole_output |= is_whole;
        SpooledRow { cells, output: row.output, is_whole }
    }

    fn write(self, rows: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
        let with_output = self.has_whole_output || self.fields.is_empty();
        let mut csv = csv::WriterBuilder::new().delimiter(self.delimiter).from_writer(out);
        let mut write = |cells: &[String]| {
            csv.write_record(cells.iter().map(|cell| escape_formula(cell).into_owned())).map_err(|error| {
                match error.into_kind() {
                    csv::ErrorKind::Io(cause) => cause,
                    other => io::Error::other(format!("{other:?}")),
                }
            })
        };
        write(&self.header(with_output))?;
        for line in rows.lines() {
            let SpooledRow { mut cells, output, is_whole } = serde_json::from_str(&line?)?;
            cells.extend(with_output.then(|| cell(Some(&output).filter(|_| is_whole))));
            cells.extend(self.fields.iter().map(|name| cell(output.get(name))));
            write(&cells)?;
        }
        csv.flush()
    }

    fn header(&self, with_output: bool) -> Vec<String> {
        let mut header: Vec<_> = self.input.iter().map(|column| column.title.clone()).collect();
        let mut taken: HashSet<_> = header.iter().map(|title| title.trim().to_lowercase()).collect();
        let ours = ["status", "reasons"].into_iter().chain(with_output.then_some("output"));
        for name in ours.chain(self.fields.iter().map(String::as_str)) {
            let mut name = name.to_owned();
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "pellucid_");
            }
            header.push(name);
        }
        header
    }
}

fn cell(value: Option<&Value>) -> String {
    value.filter(|value| !value.is_null()).map(as_text).unwrap_or_default()
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A signed number is not one.
fn escape_formula(text: &str) -> Cow<'_, str> {
    let start =
        text.trim_start_matches(|character: char| character.is_whitespace() || character.is_control());
    let is_number = |rest: &str| {
        let is_plain = rest.bytes().all(|byte| byte.is_ascii_digit() || b".,% ".contains(&byte));
        is_plain || (rest.starts_with(|first: char| first.is_ascii_digit()) && rest.parse::<f64>().is_ok())
    };
    let is_formula = match start.strip_prefix(['+', '-']) {
        Some(rest) => !is_number(rest),
        None => start.starts_with(['=', '@', '＝', '＠', '＋', '－']),
    };
    if is_formula { format!("'{text}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::escape_formula;

    #[test]
    fn formulas_become_text_and_all_else_stays() {
        for formula in ["=1+1", " =A1", "\t@SUM(A1)", "+cmd|x", "-2+3", "- a list", "\n=1", "＝1"] {
            assert_eq!(escape_formula(formula), format!("'{formula}"));
        }
        for plain in ["007", "-5", "+3.20", "-1,5", "-1e-7", "+44 20 7946 0000", "-", "a=b", ""] {
            assert_eq!(escape_formula(plain), plain);
        }
    }
}
