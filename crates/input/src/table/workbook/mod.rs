//! Rows from one sheet of an `.xlsx`, `.xls` or `.ods` workbook.
//!
//! The sheet is copied to a temporary file of rows, so that it can be read again without being held in memory.

mod book;
mod cell;
mod limits;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use pellucid_problem::{Problem, listed};
use serde_json::Value;

use self::book::Book;
pub(super) use self::book::is_workbook;
use self::cell::Cell;
use super::header::{ROWS_SEARCHED, columns_of};
use super::{Column, Reader, Record, loosely};

/// A row's number, from 1, and the cells of it that are not blank.
type Row = (usize, Vec<Cell>);

/// The sheet that holds the table.
#[derive(Debug)]
pub(super) struct Sheet {
    rows: File,
    pub columns: Vec<Column>,
    /// Where in the sheet each of `columns` is.
    positions: Vec<u32>,
    pub notes: Vec<Problem>,
}

/// A row that could be a sheet's header.
struct Header {
    row: Row,
    /// How many of the wanted columns it names.
    found: usize,
    is_first: bool,
}

impl Sheet {
    /// Reads the sheet `name`, or else the first visible one that has the most of the `wanted` columns.
    pub fn read(file: File, name: Option<&str>, wanted: &[String]) -> io::Result<Self> {
        let (mut book, mut notes) = (Book::open(file)?, Vec::new());
        let mut candidates = Vec::new();
        for name in book.sheets(name)? {
            candidates.extend(find_header(&mut book, &name, wanted)?.map(|header| (name, header)));
        }
        let most = candidates.iter().map(|(_, header)| header.found).max();
        let Some(best) = candidates.iter().position(|(_, header)| Some(header.found) == most) else {
            return Err(io::Error::other("it has no rows"));
        };
        let (name, header) = candidates.remove(best);
        if !candidates.is_empty() {
            let others = listed(candidates.iter().map(|(name, _)| name));
            let note = Problem::new(format!("the sheet \"{name}\" was read, and not {others}"));
            notes.push(note.remedy("name another with `sheet`").about("sheet"));
        }
        if !header.is_first {
            let row = header.row.0;
            notes.push(format!("the header is in row {row}; what is above it was passed over").into());
        }
        let (rows, titles) = copy_rows(&mut book, &name, &header.row)?;
        if let Some(cell) = book.formula_without_value(&name)? {
            let note =
                Problem::new(format!("formulas with no saved value, such as {cell}, were read as blank"));
            notes.push(note.remedy("open the workbook in a spreadsheet program, and save it"));
        }
        let positions = titles.keys().copied().collect();
        let columns = columns_of(titles.into_iter().map(|(position, title)| (position as usize, title)));
        Ok(Self { rows, columns, positions, notes })
    }

    pub fn reader(&self) -> io::Result<Reader<'_>> {
        (&self.rows).rewind()?;
        let mut lines = BufReader::new(&self.rows).lines();
        Ok(Box::new(move || {
            let Some(line) = lines.next().transpose()? else { return Ok(None) };
            Ok(Some(self.record(serde_json::from_str(&line)?)))
        }))
    }

    fn record(&self, (number, cells): Row) -> Record {
        let mut record = Record { line: Some(number), cells: true, ..Record::default() };
        let mut cells = cells.into_iter().peekable();
        for (column, &position) in self.columns.iter().zip(&self.positions) {
            let cell = cells.next_if(|cell| cell.column == position).unwrap_or_default();
            record.fields.insert(column.key.clone(), Value::String(cell.text));
            record.cell_types.push(cell.r#type);
        }
        record
    }
}

/// The row that names the most wanted columns. A title has one name, and so comes after any row of several.
fn find_header(book: &mut Book, sheet: &str, wanted: &[String]) -> io::Result<Option<Header>> {
    let mut rows = Vec::new();
    book.each_row(sheet, |row| {
        rows.push(row);
        Ok(rows.len() < ROWS_SEARCHED)
    })?;
    let headers = rows.into_iter().enumerate().map(|(index, row)| {
        let names: HashSet<_> = row.1.iter().map(|cell| loosely(&cell.text)).collect();
        let found = wanted.iter().filter(|name| names.contains(&loosely(name))).count();
        Header { row, found, is_first: index == 0 }
    });
    Ok(headers.max_by_key(|Header { row, found, .. }| (*found, row.1.len() > 1, Reverse(row.0))))
}

/// The rows below `header` as JSON Lines, and the title of each column that has one or holds anything.
fn copy_rows(book: &mut Book, sheet: &str, header: &Row) -> io::Result<(File, BTreeMap<u32, String>)> {
    let mut titles: BTreeMap<_, _> = header.1.iter().map(|cell| (cell.column, cell.text.clone())).collect();
    let (mut copy, mut rows, mut bytes) = (BufWriter::new(tempfile::tempfile()?), 0, 0);
    book.each_row(sheet, |row| {
        let repeats_header = header.1.len() > 1 && row.1 == header.1;
        if row.0 > header.0 && !repeats_header {
            for cell in &row.1 {
                titles.entry(cell.column).or_default();
                bytes += cell.text.len() as u64;
            }
            rows += 1;
            limits::check_cells(rows * titles.len() as u64)?;
            limits::check_bytes(bytes)?;
            serde_json::to_writer(&mut copy, &row)?;
            copy.write_all(b"\n")?;
        }
        Ok(true)
    })?;
    Ok((copy.into_inner()?, titles))
}
