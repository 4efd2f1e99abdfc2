//! Aligned columns of styled text, and bars to put in them.

use super::Styled;
use super::style::{DIM, PLAIN};

const GAP: usize = 2;

/// A table without borders, one line a row. Write it with [`Out::write`](super::Out::write).
#[derive(Debug)]
pub struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<Styled>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right, as numbers want.
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let read =
            |heading: &str| (heading.starts_with('>'), super::styled(DIM, heading.trim_start_matches('>')));
        let (right_aligned, headings): (_, Vec<_>) = headings.into_iter().map(|it| read(it.as_ref())).unzip();
        let mut table = Self { right_aligned, rows: Vec::new() };
        if headings.iter().any(|heading| !heading.is_empty()) {
            table.row(headings);
        }
        table
    }

    /// The column of the screen at which the cells of `column` start.
    pub fn offset(&self, column: usize) -> usize {
        (0..column).map(|before| self.width(before)).filter(|&width| width > 0).map(|width| width + GAP).sum()
    }

    fn width(&self, column: usize) -> usize {
        self.rows.iter().filter_map(|row| row.get(column)).map(Styled::width).max().unwrap_or(0)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<Styled>>) {
        self.rows.push(cells.into_iter().map(|cell| cell.into().on_one_line()).collect());
    }
}

impl From<Table> for Styled {
    fn from(table: Table) -> Self {
        let widths: Vec<_> = (0..table.right_aligned.len()).map(|column| table.width(column)).collect();
        let Table { right_aligned, rows } = table;
        let mut text = Self::default();
        for row in rows {
            // Space is owed until something follows it, so no line ends in any.
            let mut owed = 0;
            for ((cell, &width), &right) in row.into_iter().zip(&widths).zip(&right_aligned) {
                let padding = width - cell.width();
                if cell.is_empty() {
                    owed += if width == 0 { 0 } else { width + GAP };
                    continue;
                }
                text.push(PLAIN, " ".repeat(owed + if right { padding } else { 0 }));
                text.append(cell);
                owed = GAP + if right { 0 } else { padding };
            }
            text.push(PLAIN, "\n");
        }
        text
    }
}

/// A bar of `share` (0 to 1) of `width` columns, to an eighth of one. Any share above 0 can be seen.
pub fn bar(share: f64, width: usize) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * (8 * width) as f64).round() as usize;
    let eighths = eighths.max(usize::from(share > 0.0));
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_width_on_screen() {
        let mut table = Table::new(["name", "", ">n", "note"]);
        table.row(["日本語", "", "7", ""]);
        table.row(["a\nb", "", "100", "x"]);
        let expected = "name      n  note\n日本語    7\na\\nb    100  x\n";
        assert_eq!(Styled::from(table).render(false, false), expected);
    }

    #[test]
    fn bars_resolve_eighths() {
        assert_eq!([bar(0.0, 4), bar(1e-9, 4), bar(0.625, 4), bar(1.0, 4)], ["", "▏", "██▌", "████"]);
    }
}
