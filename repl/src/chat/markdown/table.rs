//! A table: aligned columns, wrapped to fit the window, or a list of records where that would be unreadable.

use super::inline;
use crate::terminal::line::{BOLD, DIM, Line, PLAIN, prefixed};

const MAX_COLUMNS: usize = 64;
/// A table with more rows or text is shown in parts, each under the header.
const MAX_ROWS: usize = 200;
const MAX_BYTES: usize = 64 << 10;
/// A column is never squeezed below this width,
const MIN_WIDTH: usize = 10;
/// nor below that of its longest word, up to this.
const MAX_WHOLE_WORD: usize = 24;
const SEPARATOR: &str = " │ ";
const SEPARATOR_WIDTH: usize = 3;

type Cell = Vec<Line>;

#[derive(Clone, Copy)]
enum Alignment {
    Left,
    Centre,
    Right,
}

#[derive(Clone)]
pub(super) struct Table {
    alignments: Vec<Alignment>,
    header: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
    bytes: usize,
}

impl Table {
    /// `None` unless the second line has dashes for each column of the first.
    pub(super) fn new(header: &str, dashes: &str) -> Option<Self> {
        let alignments: Vec<_> = split(dashes, false).into_iter().map(alignment).collect::<Option<_>>()?;
        let header = split(header, true);
        if !dashes.contains('|') || header.len() != alignments.len() || header.len() > MAX_COLUMNS {
            return None;
        }

        let header = header.iter().map(|text| inline::render(&unescape(text), BOLD)).collect();
        Some(Self { alignments, header, rows: Vec::new(), bytes: 0 })
    }

    pub(super) fn push(&mut self, line: &str) {
        let columns = self.alignments.len();
        let mut texts = split(line, false);
        // Models forget to escape the bar in `a | b`.
        if texts.len() > columns {
            texts = split(line, true);
        }

        // The last column takes any cells that are left over.
        let last = texts.split_off(texts.len().min(columns - 1)).join(" | ");
        texts.resize(columns - 1, "");
        texts.push(&last);
        self.rows.push(texts.iter().map(|text| inline::render(&unescape(text), PLAIN)).collect());
        self.bytes += line.len();
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= MAX_ROWS || self.bytes >= MAX_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.bytes = 0;
    }

    pub(super) fn render(&self, width: usize) -> Vec<Line> {
        let Some(widths) = self.column_widths(width) else { return self.records(width) };
        let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
        let rule = Line::new(&dashes.join("─┼─"), DIM);
        let rows: Vec<_> = self.rows.iter().map(|cells| self.render_row(cells, &widths)).collect();

        // Where a row takes several lines, a rule shows where it ends.
        let has_rules = rows.iter().any(|lines| lines.len() > 1);
        let body = if has_rules { rows.join(&rule) } else { rows.concat() };
        [self.render_row(&self.header, &widths), vec![rule], body].concat()
    }

    /// Narrows the widest columns until all fit. `None` if they cannot.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let room = width.checked_sub(SEPARATOR_WIDTH * (self.alignments.len() - 1))?;
        let bounds: Vec<_> = (0..self.alignments.len()).map(|column| self.bounds(column)).collect();
        let widths_up_to = |limit: usize| bounds.iter().map(|(least, most)| limit.clamp(*least, *most)).collect();
        (0..=room).rev().map(widths_up_to).find(|widths: &Vec<usize>| widths.iter().sum::<usize>() <= room)
    }

    /// The least and the most width that a column can use.
    fn bounds(&self, column: usize) -> (usize, usize) {
        let lines = || [&self.header].into_iter().chain(&self.rows).flat_map(|cells| &cells[column]);
        let most = lines().map(Line::width).max().unwrap_or(0).max(1);
        let longest_word = lines().flat_map(|line| line.wrap(MIN_WIDTH)).map(|row| row.width()).max().unwrap_or(0);
        (longest_word.clamp(MIN_WIDTH, MAX_WHOLE_WORD).min(most), most)
    }

    fn render_row(&self, cells: &[Cell], widths: &[usize]) -> Vec<Line> {
        let fit = |(cell, width): (&Cell, &usize)| cell.iter().flat_map(|line| line.fit(*width)).collect();
        let cells: Vec<Cell> = cells.iter().zip(widths).map(fit).collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);

        let mut lines = vec![Line::default(); height];
        for (column, cell) in cells.iter().enumerate() {
            for (index, line) in lines.iter_mut().enumerate() {
                let text = cell.get(index).cloned().unwrap_or_default();
                let spare = widths[column].saturating_sub(text.width());
                let before = match self.alignments[column] {
                    Alignment::Left => 0,
                    Alignment::Centre => spare / 2,
                    Alignment::Right => spare,
                };

                *line = std::mem::take(line).join(&Line::spaces(before)).join(&text);
                if column + 1 < cells.len() {
                    line.push(&" ".repeat(spare - before), PLAIN);
                    line.push(SEPARATOR, DIM);
                }
            }
        }
        lines
    }

    /// Each row as lines of `Heading: value`.
    fn records(&self, width: usize) -> Vec<Line> {
        if self.rows.is_empty() {
            return self.header.iter().flatten().flat_map(|line| line.wrap(width)).collect();
        }

        let field = |(heading, cell): (&Cell, &Cell)| {
            let label = heading[0].clone().cut(width / 2).with(if heading[0].is_blank() { "" } else { ": " }, BOLD);
            let lines = prefixed(cell, &label, &Line::default());
            let rows: Vec<_> = lines.iter().flat_map(|line| line.wrap(width.saturating_sub(2))).collect();
            prefixed(&rows, &Line::default(), &Line::spaces(2))
        };
        let record = |cells: &Vec<Cell>| self.header.iter().zip(cells).flat_map(field).collect();
        self.rows.iter().map(record).collect::<Vec<Vec<_>>>().join(&Line::default())
    }
}

/// The texts of a line's cells. With `skips_code`, a bar between backticks does not end one.
fn split(line: &str, skips_code: bool) -> Vec<&str> {
    let mut is_escaped = false;
    let mut is_in_code = false;
    let ends_cell = |c: char| {
        let was_escaped = std::mem::replace(&mut is_escaped, c == '\\');
        is_in_code ^= skips_code && c == '`';
        c == '|' && !was_escaped && !is_in_code
    };

    let mut cells: Vec<_> = line.strip_prefix('|').unwrap_or(line).split(ends_cell).map(str::trim).collect();
    if cells.len() > 1 && cells.last() == Some(&"") {
        cells.pop();
    }
    cells
}

fn unescape(cell: &str) -> String {
    cell.replace("\\|", "|")
}

fn alignment(cell: &str) -> Option<Alignment> {
    let dashes = cell.trim_matches(':');
    if dashes.is_empty() || dashes.contains(|c| c != '-') {
        return None;
    }
    Some(match (cell.starts_with(':'), cell.ends_with(':')) {
        (true, true) => Alignment::Centre,
        (false, true) => Alignment::Right,
        (_, false) => Alignment::Left,
    })
}
