//! Finds a table's delimiter and header row.
//!
//! The job knows which columns it wants, so the header is the row that names them. That needs no guess
//! from the look of the data, and passes over any title above it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;

use super::Column;
use super::cells::{Cells, Dialect, MAX_COLUMNS};
use super::lines::Lines;
use super::record::loosely;

/// How many rows are searched, and then compared with a header for their width.
pub(super) const ROWS_SEARCHED: usize = 50;
const DELIMITERS: [Option<u8>; 5] = [Some(b','), Some(b';'), Some(b'\t'), Some(b'|'), None];

#[derive(Debug)]
pub(super) struct Header {
    pub dialect: Dialect,
    pub line: usize,
    /// How many rows of text come before it.
    pub rows_above: usize,
    pub columns: Vec<Column>,
}

/// The likeliest header in the `start` of a file, or none if it is blank.
pub(super) fn find(start: &[u8], wanted: &[String]) -> io::Result<Option<Header>> {
    let wanted: Vec<_> = wanted.iter().map(|name| loosely(name)).collect();
    let mut candidates = Vec::new();
    for delimiter in DELIMITERS {
        let (dialect, mut lines) = (Dialect { delimiter, ..Dialect::default() }, Lines::new(start));
        let rows = std::iter::from_fn(|| dialect.next_row(&mut lines, MAX_COLUMNS).transpose());
        let rows = rows.take(2 * ROWS_SEARCHED).collect::<io::Result<Vec<_>>>()?;
        for (index, row) in rows.iter().enumerate().take(ROWS_SEARCHED) {
            let names: HashSet<_> =
                row.cells.iter().map(|cell| loosely(cell)).filter(|name| !name.is_empty()).collect();
            let found = wanted.iter().filter(|name| names.contains(*name)).count();
            let below = &rows[index + 1..];
            let as_wide = below.iter().filter(|below| below.cells.len() >= row.cells.len()).count();
            let heads_columns = names.len() > 1 && 2 * as_wide >= below.len();
            if row.problem.is_none() {
                let rank = (
                    found > 0,
                    heads_columns,
                    Reverse(row.line),
                    found,
                    row.cells.len(),
                    delimiter.is_none(),
                );
                candidates.push((rank, delimiter, index));
            }
        }
    }
    let best = candidates.into_iter().max_by_key(|(rank, ..)| *rank);
    best.map(|(_, delimiter, index)| read(start, delimiter, index)).transpose().map(Option::flatten)
}

/// Reads the header at row `index`, and learns the file's habits with spaces from it.
fn read(start: &[u8], delimiter: Option<u8>, index: usize) -> io::Result<Option<Header>> {
    let row_in = |dialect: Dialect| {
        let mut lines = Lines::new(start);
        std::iter::from_fn(|| dialect.next_row(&mut lines, MAX_COLUMNS).transpose()).nth(index).transpose()
    };
    let mut dialect = Dialect { delimiter, ..Dialect::default() };
    let Some(plain) = row_in(dialect)? else { return Ok(None) };
    dialect.space_after_delimiter =
        plain.cells.len() > 1 && plain.cells[1..].iter().all(|cell| cell.starts_with(' '));
    let whole_lines = start.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    dialect.space_ends_lines = whole_lines.filter(|line| line.len() > 1).all(|line| line.ends_with(b" \n"));

    let Cells { line, cells: mut titles, .. } = row_in(dialect)?.unwrap_or(plain);
    while titles.pop_if(|title| title.trim().is_empty()).is_some() {}
    let columns = columns_of(titles.into_iter().enumerate());
    Ok(Some(Header { dialect, line, rows_above: index, columns }))
}

/// Columns for titles and their places, from 0. A key is trimmed, and numbered where it is blank or repeated.
pub(super) fn columns_of(titles: impl Iterator<Item = (usize, String)>) -> Vec<Column> {
    let mut taken = HashSet::new();
    let column = |(place, title): (usize, String)| {
        let key = match title.trim() {
            "" => format!("column {}", place + 1),
            name if taken.insert(name.to_owned()) => name.to_owned(),
            name => format!("{name} (column {})", place + 1),
        };
        Column { title, key }
    };
    titles.map(column).collect()
}
