//! A small workbook can stand for a huge one. These checks come before anything is unpacked into memory.

use std::fmt::Display;
use std::io::{self, BufReader, Read, Seek};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::refusal;

/// Rows times columns.
pub(super) const MAX_CELLS: u64 = 10_000_000;
const MAX_BYTES: u64 = 512 << 20;
const REMEDY: &str = "split it, or save the sheet as CSV, which has no such limit";

pub(super) fn damaged(cause: impl Display) -> io::Error {
    refusal(
        format!("the workbook is damaged ({cause})"),
        "open it in a spreadsheet program, and save it again",
    )
}

pub(super) fn too_many_cells() -> io::Error {
    refusal("the workbook is past the limit of 10,000,000 cells", REMEDY)
}

pub(super) fn check_cells(cells: u64) -> io::Result<()> {
    if cells > MAX_CELLS { Err(too_many_cells()) } else { Ok(()) }
}

pub(super) fn check_bytes(bytes: u64) -> io::Result<()> {
    if bytes > MAX_BYTES {
        return Err(refusal("unpacked, the workbook is past the limit of 512 MiB", REMEDY));
    }
    Ok(())
}

/// Checks the sizes that an archive states, and then that its parts have those sizes and their checksums.
pub(super) fn check_archive(archive: &mut ZipArchive<impl Read + Seek>) -> io::Result<()> {
    let mut stated = 0_u64;
    for index in 0..archive.len() {
        stated = stated.saturating_add(archive.by_index_raw(index).map_err(damaged)?.size());
    }
    check_bytes(stated)?;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let size = part.size();
        if io::copy(&mut part.take(size + 1), &mut io::sink()).map_err(damaged)? != size {
            return Err(damaged("a part does not have its stated size"));
        }
    }
    Ok(())
}

/// An `.ods` file repeats cells and rows by a count, and its reader makes every copy of every sheet.
pub(super) fn check_ods(content: impl Read) -> io::Result<()> {
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(content)), Vec::new());
    xml.config_mut().expand_empty_elements = true;
    // Each is a place, and how many times what is there repeats.
    let ((mut row, mut rows), (mut column, mut columns)) = ((0_u64, 1_u64), (0_u64, 1_u64));
    let (mut width, mut sheet_cells, mut earlier_cells, mut bytes) = (0, 0, 0, 0_u64);
    loop {
        buffer.clear();
        let start = xml.buffer_position();
        let mut spaces = 0;
        // An encrypted file is not XML. Its reader says so.
        match xml.read_event_into(&mut buffer).unwrap_or(Event::Eof) {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "table" => (row, width, earlier_cells, sheet_cells) = (0, 0, earlier_cells + sheet_cells, 0),
                "table-row" => {
                    rows = count(&tag, "table:number-rows-repeated");
                    (row, column) = (row + rows, 0);
                }
                "table-cell" | "covered-table-cell" => {
                    columns = count(&tag, "table:number-columns-repeated");
                    column += columns;
                    if tag.attributes().flatten().any(|it| is_content(it.key.local_name().as_ref())) {
                        width = width.max(column);
                        sheet_cells = row.saturating_mul(width);
                        check_cells(sheet_cells.saturating_add(earlier_cells))?;
                    }
                }
                "s" => spaces = count(&tag, "text:c"),
                _ => {}
            },
            Event::Eof => return Ok(()),
            _ => {}
        }
        if (1..=width).contains(&column) && row.saturating_mul(width) == sheet_cells {
            let size = xml.buffer_position() - start + spaces;
            bytes = bytes.saturating_add(size.saturating_mul(rows * columns));
            check_bytes(bytes)?;
        }
    }
}

fn is_content(attribute: &str) -> bool {
    attribute.contains("value") || attribute == "formula"
}

fn count(tag: &BytesStart<'_>, attribute: &str) -> u64 {
    let written = tag.try_get_attribute(attribute).ok().flatten();
    written
        .and_then(|written| written.value.parse::<u64>().ok())
        .map_or(1, |count| count.min(u32::MAX.into()))
}
