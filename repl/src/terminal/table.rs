//! Tables of aligned columns.

use clotho_shared::text::one_line;
use console::{Alignment, Style, measure_text_width, pad_str, style, truncate_str};
use serde::Serialize;

use super::line::hanging;
use super::narrow;
use super::output::lines_of;
use crate::cli::Format;

const MAX_CELL: usize = 2000;

/// A table without borders. Only its last column may be long.
pub(crate) struct Table {
    headings: &'static [&'static str],
    rows: Vec<Vec<String>>,
    overflow: Overflow,
}

/// What becomes of a last column that is too wide for the terminal.
#[derive(PartialEq)]
enum Overflow {
    Keep,
    Cut,
    Wrap,
}

impl Table {
    /// A heading that starts with `>` is a column of numbers.
    pub(crate) fn new(headings: &'static [&'static str]) -> Self {
        Self { headings, rows: Vec::new(), overflow: Overflow::Keep }
    }

    /// Keeps each row to one line of the terminal.
    pub(crate) fn cut_to_fit(self) -> Self {
        Self { overflow: Overflow::Cut, ..self }
    }

    /// In a narrow window, wraps the last column between words.
    pub(crate) fn wrap_to_fit(self) -> Self {
        Self { overflow: Overflow::Wrap, ..self }
    }

    pub(crate) fn row(&mut self, cells: &[&str]) {
        self.rows.push(cells.iter().map(|cell| one_line(cell, MAX_CELL)).collect());
    }

    /// Colours one cell of the last row.
    pub(crate) fn paint(&mut self, column: usize, style: &Style) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            *cell = style.apply_to(&cell).to_string();
        }
    }

    /// Prints a listing: as JSON, as one row for each item, or as a note that there are none.
    pub(crate) fn list<T: Serialize>(
        mut self,
        items: &[T],
        format: Format,
        empty_note: &str,
        cells: impl Fn(&T) -> Vec<String>,
    ) {
        if format.json {
            return super::print_json(&items);
        }
        if items.is_empty() {
            return super::note(empty_note);
        }
        for item in items {
            let cells = cells(item);
            self.row(&cells.iter().map(String::as_str).collect::<Vec<_>>());
        }
        self.print();
    }

    pub(crate) fn print(&self) {
        let headings: Vec<_> =
            self.headings.iter().map(|heading| style(heading.trim_start_matches('>')).dim().to_string()).collect();
        let rows = || [&headings].into_iter().chain(&self.rows);
        let widths: Vec<_> = (0..headings.len())
            .map(|column| rows().map(|row| measure_text_width(&row[column])).max().unwrap_or(0))
            .collect();
        let max_width = if self.overflow == Overflow::Cut { super::width().unwrap_or(160) } else { usize::MAX };
        let wrap_width = super::width().filter(|width| self.overflow == Overflow::Wrap && *width <= narrow::MAX_WIDTH);

        let mut text = String::new();
        for row in rows() {
            let mut line = String::new();
            let mut last_column = 0;
            for (column, heading) in self.headings.iter().enumerate() {
                let alignment = if heading.starts_with('>') { Alignment::Right } else { Alignment::Left };
                line.push_str("  ");
                last_column = line.len();
                line.push_str(&pad_str(&row[column], widths[column], alignment, None));
            }

            let line = line.trim_end();
            if let Some(width) = wrap_width.filter(|width| measure_text_width(line) > *width)
                && let Some((start, last)) = line.split_at_checked(last_column)
            {
                let [start, last] = [start, last].map(|part| lines_of(part).pop().unwrap_or_default());
                text.push_str(&super::render(&hanging(&start, &last, width), console::colors_enabled()));
            } else {
                text.push_str(&truncate_str(line, max_width, "…"));
                text.push('\n');
            }
        }
        super::write(text);
    }
}
