//! The three formats behind one way of going through a sheet's rows.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use calamine::{Data, Error, Ods, OdsError, Reader, SheetType, SheetVisible, Sheets};
use calamine::{Xls, XlsError, XlsOptions, Xlsx, XlsxError};
use pellucid_problem::{Problem, excerpt, listed};
use zip::ZipArchive;

use super::cell::Cell;
use super::{Row, limits};
use crate::refusal;
use crate::table::cells::MAX_COLUMNS;
use crate::table::lines::{MAX_ROW_BYTES, TOO_LONG};

const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";

/// Whether a file starts as the containers of workbooks do.
pub fn is_workbook(start: &[u8]) -> bool {
    start.starts_with(ZIP) || start.starts_with(COMPOUND_FILE)
}

pub(super) struct Book(Sheets<BufReader<File>>);

impl Book {
    /// The format is told from the content, as exports are often named for another.
    pub fn open(mut file: File) -> io::Result<Self> {
        limits::check_bytes(file.metadata()?.len())?;
        let mut start = [0; 4];
        file.rewind()?;
        file.read_exact(&mut start)?;
        let from_start = || {
            let mut file = BufReader::new(file.try_clone()?);
            file.rewind().map(|()| file)
        };
        let sheets = if start == COMPOUND_FILE {
            // An encrypted `.xlsx` is a compound file too.
            if let Err(cause @ XlsxError::Password) = Xlsx::new(from_start()?) {
                return Err(fault(cause));
            }
            let mut options = XlsOptions::default();
            options.max_cells = limits::MAX_CELLS as usize;
            Sheets::Xls(Xls::new_with_options(from_start()?, options).map_err(fault)?)
        } else {
            let mut archive = ZipArchive::new(from_start()?).map_err(limits::damaged)?;
            limits::check_archive(&mut archive)?;
            if archive.index_for_name("content.xml").is_some() {
                limits::check_ods(archive.by_name("content.xml").map_err(limits::damaged)?)?;
                Sheets::Ods(Ods::new(from_start()?).map_err(fault)?)
            } else if archive.index_for_name("xl/workbook.xml").is_some() {
                Sheets::Xlsx(Xlsx::new(from_start()?).map_err(fault)?)
            } else {
                return Err(refusal(
                    "it is a zip file, but not an .xlsx or .ods workbook",
                    "unpack it, or save it as one",
                ));
            }
        };
        Ok(Self(sheets))
    }

    /// The sheet that `name` means, or without one all that are visible.
    pub fn sheets(&self, name: Option<&str>) -> io::Result<Vec<String>> {
        let all = || self.0.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let Some(name) = name else {
            let visible = all().filter(|sheet| sheet.visible == SheetVisible::Visible);
            return Ok(visible.map(|sheet| sheet.name.clone()).collect());
        };
        let folded = |name: &str| name.trim().to_lowercase();
        let found = all().find(|sheet| sheet.name == name);
        match found.or_else(|| all().find(|sheet| folded(&sheet.name) == folded(name))) {
            Some(sheet) => Ok(vec![sheet.name.clone()]),
            None => {
                let (name, names) = (excerpt(name, 40), listed(all().map(|sheet| &sheet.name)));
                Err(io::Error::other(Problem::new(format!("it has no sheet \"{name}\", only {names}"))))
            }
        }
    }

    /// Gives `visit` the rows that are not blank, for as long as it answers true.
    pub fn each_row(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut(Row) -> io::Result<bool>,
    ) -> io::Result<()> {
        let (mut row, mut bytes): (Row, usize) = Default::default();
        let mut go_on = true;
        self.each_cell(sheet, |index, cell| {
            if cell.text.trim().is_empty() {
                return Ok(true);
            }
            let number = index as usize + 1;
            if number != row.0 {
                let whole = std::mem::replace(&mut row, (number, Vec::new()));
                (go_on, bytes) = (whole.1.is_empty() || visit(whole)?, 0);
            }
            bytes += cell.text.len();
            if bytes > MAX_ROW_BYTES {
                return Err(io::Error::other(format!("row {number}: {TOO_LONG}")));
            }
            if cell.column as usize >= MAX_COLUMNS
                || row.1.last().is_some_and(|last| last.column >= cell.column)
            {
                return Err(limits::damaged(format!("the cells of row {number} are out of place")));
            }
            row.1.push(cell);
            Ok(go_on)
        })?;
        if go_on && !row.1.is_empty() {
            visit(row)?;
        }
        Ok(())
    }

    fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut(u32, Cell) -> io::Result<bool>,
    ) -> io::Result<()> {
        // Only this format can be streamed, and tells a cell's number format.
        if let Sheets::Xlsx(book) = &mut self.0 {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
            while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(fault)? {
                let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
                let format = format.map_or("", |format| &format.format_code);
                let ((row, column), data) = (cell.get_position(), Data::from(cell.get_value().clone()));
                if !visit(row, Cell::new(column, &data, format))? {
                    break;
                }
            }
            return Ok(());
        }
        let range = self.0.worksheet_range(sheet).map_err(fault)?;
        let (top, left) = range.start().unwrap_or_default();
        let formulas =
            if let Sheets::Ods(book) = &mut self.0 { book.worksheet_formula(sheet).ok() } else { None };
        for (row, column, data) in range.used_cells() {
            let (row, column) = (top + row as u32, left + column as u32);
            // LibreOffice saves the booleans that came from an `.xlsx` as formulas with a number.
            let data = match formulas.as_ref().and_then(|it| it.get_value((row, column))).map(String::as_str)
            {
                Some("of:=TRUE()") => &Data::Bool(true),
                Some("of:=FALSE()") => &Data::Bool(false),
                _ => data,
            };
            if !visit(row, Cell::new(column, data, ""))? {
                break;
            }
        }
        Ok(())
    }

    /// The first formula that was never computed, as libraries that write workbooks leave them.
    pub fn formula_without_value(&mut self, sheet: &str) -> io::Result<Option<String>> {
        let Sheets::Xlsx(book) = &mut self.0 else { return Ok(None) };
        let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
        while let Some(cell) = cells.next_cell_with_formula().map_err(fault)? {
            if let (Some(formula), calamine::DataRef::Empty) = (cell.formula, cell.value) {
                return Ok(Some(format!("={} in row {}", excerpt(&formula, 40), u64::from(cell.pos.0) + 1)));
            }
        }
        Ok(None)
    }
}

fn fault(cause: impl Into<Error>) -> io::Error {
    match cause.into() {
        Error::Xlsx(XlsxError::Password)
        | Error::Xls(XlsError::Password)
        | Error::Ods(OdsError::Password) => {
            refusal("the workbook is encrypted", "save a copy without a password")
        }
        Error::Xls(XlsError::CellLimitExceeded { .. }) => limits::too_many_cells(),
        other => limits::damaged(other),
    }
}
