//! The output file: JSON Lines, or a spreadsheet.
//!
//! Rows collect in a nameless file until the job is done. Only then are all the columns known, and only then
//! may an older output be replaced.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use pellucid_engine::Result;
use pellucid_input::has_extension;
use pellucid_input::table::{Record, Table};

use super::columns::Columns;
use super::{Row, delimited, workbook};
use crate::Job;
use crate::error::{refusal, unwritable};
use crate::file::{scratch_for, write_whole};

/// An output file in the making. Dropping it leaves the disk as it was.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    scratch: BufWriter<File>,
    sheet: Option<(Format, Columns)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Delimited(u8),
    Workbook,
}

impl OutputFile {
    /// Starts the output of `job` on `input`. A name that ends in `.csv`, `.tsv` or `.xlsx` makes a spreadsheet.
    ///
    /// # Errors
    /// If its folder cannot be written to, or its format cannot be written or cannot hold the rows.
    pub fn new(path: &Path, input: &Table, job: &Job) -> Result<Self> {
        if has_extension(path, &["xls", "xlsm", "xlsb", "ods"]) {
            let text = format!("{} is named for a format that cannot be written", path.display());
            return Err(refusal(text, "name an .xlsx file, which every spreadsheet program opens"));
        }
        let formats =
            [("csv", Format::Delimited(b',')), ("tsv", Format::Delimited(b'\t')), ("xlsx", Format::Workbook)];
        let format =
            formats.into_iter().find(|(name, _)| has_extension(path, &[name])).map(|(_, format)| format);
        if format == Some(Format::Workbook) {
            workbook::check_size(input)?;
        }
        let sheet = format.map(|format| (format, Columns::new(input, job, format == Format::Workbook)));
        Ok(Self { path: path.to_owned(), scratch: BufWriter::new(scratch_for(path)?), sheet })
    }

    /// Adds a row.
    pub fn push(&mut self, record: &Record, row: Row) -> Result<()> {
        let written = match &mut self.sheet {
            Some((_, columns)) => serde_json::to_writer(&mut self.scratch, &columns.admit(record, row)),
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
            let mut spool = self.scratch.into_inner().map_err(io::IntoInnerError::into_error)?;
            spool.rewind()?;
            let Some((format, columns)) = self.sheet else { return io::copy(&mut spool, out).map(drop) };
            let rows =
                BufReader::new(spool).lines().map(|line| Ok(columns.cells(serde_json::from_str(&line?)?)));
            let rows = [Ok(columns.header())].into_iter().chain(rows);
            match format {
                Format::Delimited(delimiter) => delimited::write(delimiter, rows, out),
                Format::Workbook => workbook::write(rows, out),
            }
        })
    }
}
