//! Aligned columns of styled text, and bars to put in them.

use comfy_table::{CellAlignment, ColumnConstraint, presets};

use super::style::{DIM, PLAIN};
use super::{Styled, styled};

const GAP: u16 = 2;

/// A table without borders, one line a row. Write it with [`Out::write`](super::Out::write).
#[derive(Debug)]
pub struct Table {
    alignments: Vec<CellAlignment>,
    rows: Vec<Vec<Styled>>,
    gap: u16,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right, as numbers want.
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let read = |heading: &str| match heading.strip_prefix('>') {
            Some(heading) => (CellAlignment::Right, styled(DIM, heading)),
            None => (CellAlignment::Left, styled(DIM, heading)),
        };
        let (alignments, headings): (_, Vec<_>) = headings.into_iter().map(|it| read(it.as_ref())).unzip();
        let mut table = Self { alignments, rows: Vec::new(), gap: GAP };
        if headings.iter().any(|heading| !heading.is_empty()) {
            table.row(headings);
        }
        table
    }

    /// With one space between columns, for a map.
    pub fn close(self) -> Self {
        Self { gap: 1, ..self }
    }

    /// The column of the screen at which the cells of `column` start.
    pub fn offset(&self, column: usize) -> usize {
        let layout = self.layout();
        let widths = layout.column_iter().zip(layout.column_max_content_widths()).take(column);
        widths.filter(|(column, _)| !column.is_hidden()).map(|(_, width)| usize::from(width + self.gap)).sum()
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<Styled>>) {
        self.rows.push(cells.into_iter().map(|cell| cell.into().on_one_line()).collect());
    }

    /// The table without its styles. A column that is empty throughout takes no room.
    fn layout(&self) -> comfy_table::Table {
        let mut layout = comfy_table::Table::new();
        layout.load_style(presets::NOTHING);
        layout.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| cell.render(false, false))));
        for (column, &alignment) in layout.column_iter_mut().zip(&self.alignments) {
            column.set_padding((0, self.gap)).set_cell_alignment(alignment);
            if self.rows.iter().filter_map(|row| row.get(column.index)).all(Styled::is_empty) {
                column.set_constraint(ColumnConstraint::Hidden);
            }
        }
        layout
    }
}

impl From<Table> for Styled {
    fn from(table: Table) -> Self {
        let mut text = Self::default();
        for (line, row) in table.layout().lines().zip(table.rows) {
            // Each cell goes back in with its styles, after the spaces that lead up to it.
            let mut rest = line.as_str();
            for cell in row {
                let (spaces, after) = rest.split_once(&cell.render(false, false)).unwrap_or(("", rest));
                text.push(PLAIN, spaces);
                text.append(cell);
                rest = after;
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
