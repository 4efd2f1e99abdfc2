//! A spreadsheet as CSV or TSV.

use std::borrow::Cow;
use std::io::{self, Write};

use super::columns::Cell;

pub(super) fn write(
    delimiter: u8,
    rows: impl Iterator<Item = io::Result<Vec<Cell>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
    for row in rows {
        let written = csv.write_record(row?.iter().map(|cell| escape_formula(&cell.text).into_owned()));
        written.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    csv.flush()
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
