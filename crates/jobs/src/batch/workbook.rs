//! A spreadsheet as `.xlsx`. Every cell has a type, so text can never be taken for a formula.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

use pellucid_engine::Result;
use pellucid_input::table::{CellType, Table};
use pellucid_problem::grouped;
use rust_xlsxwriter::utility::row_col_to_cell;
use rust_xlsxwriter::{ExcelDateTime, Format, Note, Workbook, Worksheet, XlsxError};

use super::columns::{Cell, MAX_FIELD_COLUMNS};
use crate::error::refusal;

// The format's own limits.
const MAX_ROWS: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
/// Of 32,767 UTF-16 units, with room for the mark that says where a text goes on.
const MAX_CELL_UNITS: usize = 32_700;

/// Spreadsheet programs become slow with more notes. The column `reasons` has every reason.
const MAX_NOTES: usize = 10_000;
const DOUBTFUL: u32 = 0xFF_E6_99;
const LONG_TEXTS: &str = "Long texts";

/// Refuses, before any work, a job whose rows a sheet cannot hold.
pub(super) fn check_size(input: &Table) -> Result<()> {
    let most_columns = MAX_COLUMNS - 2 * MAX_FIELD_COLUMNS - 4;
    for (count, most, unit) in
        [(input.rows(), MAX_ROWS - 1, "rows"), (input.columns().len(), most_columns, "columns")]
    {
        if count > most {
            let text = format!(
                "the input has {} {unit}, but a workbook has room for {}",
                grouped(count),
                grouped(most)
            );
            return Err(refusal(text, "write a .csv file"));
        }
    }
    Ok(())
}

/// The first row is the header.
pub(super) fn write(
    rows: impl Iterator<Item = io::Result<Vec<Cell>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let bytes = without_panic(|| build(rows)).map_err(|error| match error {
        XlsxError::IoError(cause) => cause,
        other => io::Error::other(other),
    })?;
    out.write_all(&bytes)
}

/// The library panics when its temporary file cannot be written. That is a full disk, and is reported as one.
fn without_panic<T>(build: impl FnOnce() -> Result<T, XlsxError>) -> Result<T, XlsxError> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let built = panic::catch_unwind(AssertUnwindSafe(build));
    panic::set_hook(hook);
    built.unwrap_or_else(|payload| {
        let cause =
            payload.downcast_ref::<String>().map_or("the workbook could not be built", String::as_str);
        let kind = if cause.starts_with("Couldn't write") {
            io::ErrorKind::StorageFull
        } else {
            io::ErrorKind::Other
        };
        Err(io::Error::new(kind, cause).into())
    })
}

fn build(rows: impl Iterator<Item = io::Result<Vec<Cell>>>) -> Result<Vec<u8>, XlsxError> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet_with_constant_memory()?.set_name("Rows")?;
    let (mut widths, mut notes, mut long_texts, mut last_row) = (Vec::new(), 0, Vec::new(), 0);
    for (row, cells) in (0..).zip(rows) {
        let cells = cells?;
        widths.resize(cells.len(), 0);
        for ((column, mut cell), width) in (0..).zip(cells).zip(&mut widths) {
            *width = cell.text.chars().take(50).count().max(*width);
            if let Some(rest) = split_off_excess(&mut cell.text) {
                cell.text += &format!(" [continued on the sheet {LONG_TEXTS}]");
                long_texts.push((row_col_to_cell(row, column), rest));
            }
            let mut format = if row == 0 { Format::new().set_bold() } else { Format::new() };
            if let Some(doubt) = &cell.doubt {
                format = format.set_background_color(DOUBTFUL);
                if notes < MAX_NOTES {
                    let note = Note::new(pellucid_problem::excerpt(doubt, 1000)).add_author_prefix(false);
                    sheet.insert_note(row, column, &note.set_author("pellucid").set_width(320))?;
                    notes += 1;
                }
            }
            write_cell(sheet, row, column, &cell, format)?;
        }
        last_row = row;
    }
    for (column, &width) in (0..).zip(&widths) {
        sheet.set_column_width(column, width as f64 + 3.0)?;
    }
    sheet.set_freeze_panes(1, 0)?.autofilter(0, 0, last_row, widths.len() as u16 - 1)?;
    if !long_texts.is_empty() {
        write_long_texts(book.add_worksheet().set_name(LONG_TEXTS)?, long_texts)?;
    }
    book.save_to_buffer()
}

fn write_cell(
    sheet: &mut Worksheet,
    row: u32,
    column: u16,
    cell: &Cell,
    format: Format,
) -> Result<(), XlsxError> {
    let text = cell.text.as_str();
    // A spreadsheet keeps 15 digits, so a longer whole number, such as an id, stays text.
    let number =
        || text.parse::<f64>().ok().filter(|number| number.abs() < 1e15 || text.contains(['.', 'e']));
    let written = match cell.r#type {
        CellType::Number => {
            number().map(|number| sheet.write_number_with_format(row, column, number, &format))
        }
        CellType::Bool => {
            Some(sheet.write_boolean_with_format(row, column, text.eq_ignore_ascii_case("true"), &format))
        }
        CellType::Date => ExcelDateTime::parse_from_str(text).ok().map(|date| {
            let shown = if text.contains('T') { "yyyy-mm-dd hh:mm:ss" } else { "yyyy-mm-dd" };
            sheet.write_datetime_with_format(row, column, date, &format.clone().set_num_format(shown))
        }),
        CellType::Text => None,
    };
    match written.map(|written| written.map(drop)) {
        Some(written) => written,
        // The text format keeps a cell text when it is edited too.
        None if text.starts_with(['=', '+', '-', '@', '0']) && text.len() < 256 => {
            sheet.write_string_with_format(row, column, text, &format.set_num_format("@")).map(drop)
        }
        None => sheet.write_string_with_format(row, column, text, &format).map(drop),
    }
}

/// Cuts `text` to what a cell holds, and gives the rest.
fn split_off_excess(text: &mut String) -> Option<String> {
    let mut units = 0;
    let (end, _) = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > MAX_CELL_UNITS
    })?;
    Some(text.split_off(end))
}

/// A row for each text: the cell that it starts in, and then its other parts.
fn write_long_texts(sheet: &mut Worksheet, texts: Vec<(String, String)>) -> Result<(), XlsxError> {
    for (row, (place, text)) in (0..).zip(texts) {
        sheet.write_string(row, 0, place)?;
        let (mut rest, mut column) = (Some(text), 1);
        while let Some(mut part) = rest {
            rest = split_off_excess(&mut part);
            sheet.write_string(row, column, part)?;
            column += 1;
        }
    }
    Ok(())
}
