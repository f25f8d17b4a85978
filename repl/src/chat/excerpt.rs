//! The few rows of a long text that are shown.

use crate::terminal;
use crate::terminal::line::{DIM, Line};

/// The size of an excerpt. What is left out is counted in one more row.
#[derive(Clone, Copy)]
pub(super) struct Excerpt {
    pub(super) rows: usize,
    pub(super) rows_per_line: usize,
}

impl Excerpt {
    pub(super) fn head(self, lines: impl ExactSizeIterator<Item = Line>, width: usize) -> Vec<Line> {
        let count = lines.len();
        let mut shown = self.take(lines, width);
        shown.push(count_row(count - shown.len(), "more line"));
        shown.concat()
    }

    pub(super) fn tail(self, lines: &[Line], width: usize) -> Vec<Line> {
        let mut shown = self.take(lines.iter().rev().cloned(), width);
        shown.push(count_row(lines.len() - shown.len(), "earlier line"));
        shown.reverse();
        shown.concat()
    }

    /// The rows of each line that there is room for.
    fn take(self, lines: impl ExactSizeIterator<Item = Line>, width: usize) -> Vec<Vec<Line>> {
        let last = lines.len().saturating_sub(1);
        let mut shown = Vec::new();
        let mut height = 0;
        for (index, line) in lines.enumerate() {
            let rows = fit_into(&line, width, self.rows_per_line);
            height += rows.len();
            // The last line can have the row that would count it.
            if height > self.rows + usize::from(index == last) {
                break;
            }
            shown.push(rows);
        }
        shown
    }
}

/// A line in at most this many rows, with a mark if its end is missing.
pub(super) fn fit_into(line: &Line, width: usize, height: usize) -> Vec<Line> {
    let mut rows = line.clone().cut(width * height).fit(width);
    if rows.len() > height {
        // Rows that end between words hold less.
        rows = line.split(width);
    }
    if rows.len() > height {
        let next = rows.swap_remove(height);
        rows.truncate(height);
        rows[height - 1] = rows[height - 1].clone().join(&next).cut(width);
    }
    rows
}

fn count_row(count: usize, noun: &str) -> Vec<Line> {
    if count == 0 { Vec::new() } else { vec![Line::new(&format!("… {}", terminal::count(count, noun)), DIM)] }
}
