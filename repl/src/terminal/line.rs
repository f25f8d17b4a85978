//! A line of styled text, which knows how wide it is and can hold no control character.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use clotho_shared::text::is_terminal_control;
use unicode_segmentation::UnicodeSegmentation;

// Only the terminal's own colours are used, which its theme makes readable on its background.
pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();
pub(crate) const MAGENTA: Style = AnsiColor::Magenta.on_default();

const TAB_WIDTH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Cell {
    character: char,
    /// The first character of a grapheme has all its width.
    width: u8,
    style: Style,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    cells: Vec<Cell>,
    width: usize,
}

impl Line {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub(crate) fn spaces(width: usize) -> Self {
        Self::new(&" ".repeat(width), PLAIN)
    }

    pub(crate) fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub(crate) fn join(mut self, other: &Self) -> Self {
        self.cells.extend(&other.cells);
        self.width += other.width;
        self
    }

    pub(crate) fn push(&mut self, text: &str, style: Style) {
        let text = text.replace(|c| c != '\t' && is_terminal_control(c), "");
        for grapheme in text.graphemes(true) {
            if grapheme == "\t" {
                self.push(&" ".repeat(TAB_WIDTH - self.width % TAB_WIDTH), style);
                continue;
            }

            let mut width = console::measure_text_width(grapheme).try_into().unwrap_or(u8::MAX);
            self.width += usize::from(width);
            for character in grapheme.chars() {
                self.cells.push(Cell { character, width: std::mem::take(&mut width), style });
            }
        }
    }

    /// The width in columns.
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.character == ' ')
    }

    /// Adds an effect, such as bold, to the whole line.
    pub(crate) fn emphasised(mut self, effect: Style) -> Self {
        for cell in &mut self.cells {
            cell.style |= effect.get_effects();
        }
        self
    }

    /// At most this wide, with a mark where its end is missing.
    pub(crate) fn cut(self, width: usize) -> Self {
        if self.width <= width {
            return self;
        }
        Self::of(&self.cells[..fitting(&self.cells, width.saturating_sub(1))]).with("…", DIM)
    }

    /// The rows that a terminal of this width would break it into.
    pub(crate) fn split(&self, width: usize) -> Vec<Self> {
        self.rows(width, |_, fitting| fitting)
    }

    /// Rows that end between words. A word that is too wide stays whole, so that an address can still be copied.
    pub(crate) fn wrap(&self, width: usize) -> Vec<Self> {
        self.rows(width, end_between_words).iter().map(Self::trim_end).collect()
    }

    /// Rows that end between words where they can, and are never too wide.
    pub(crate) fn fit(&self, width: usize) -> Vec<Self> {
        self.wrap(width).iter().flat_map(|row| row.split(width)).collect()
    }

    /// What to send to a terminal, or with `has_colour` off, just the text.
    pub(crate) fn render(&self, has_colour: bool) -> String {
        let mut output = String::new();
        for run in self.cells.chunk_by(|a, b| a.style == b.style) {
            let style = if has_colour { run[0].style } else { PLAIN };
            let text: String = run.iter().map(|cell| cell.character).collect();
            _ = write!(output, "{style}{text}{style:#}");
        }
        output
    }

    fn of(cells: &[Cell]) -> Self {
        Self { cells: cells.into(), width: cells.iter().map(|cell| usize::from(cell.width)).sum() }
    }

    fn trim_end(&self) -> Self {
        let last = self.cells.iter().rposition(|cell| cell.character != ' ');
        Self::of(&self.cells[..last.map_or(0, |last| last + 1)])
    }

    /// `choose_end` gets the cells that are left, and how many of them fit, which is fewer than all.
    fn rows(&self, width: usize, choose_end: impl Fn(&[Cell], usize) -> usize) -> Vec<Self> {
        let mut rows = Vec::new();
        let mut rest = self.cells.as_slice();
        loop {
            // A character that is wider than the row still has to go somewhere.
            let first_width = rest.first().map_or(0, |cell| cell.width.into());
            let fitting = fitting(rest, width.max(first_width));
            let end = if fitting == rest.len() { fitting } else { choose_end(rest, fitting) };

            rows.push(Self::of(&rest[..end]));
            rest = &rest[end..];
            if rest.is_empty() {
                return rows;
            }
        }
    }
}

/// How many of the cells fit into this width.
fn fitting(cells: &[Cell], width: usize) -> usize {
    let mut used = 0;
    let overflows = |cell: &Cell| {
        used += usize::from(cell.width);
        used > width
    };
    cells.iter().position(overflows).unwrap_or(cells.len())
}

fn end_between_words(cells: &[Cell], fitting: usize) -> usize {
    let spaces_from = |start: usize| cells[start..].iter().take_while(|cell| cell.character == ' ').count();
    let indent = spaces_from(0);
    // The spaces at the end of a row need no room.
    let limit = fitting + spaces_from(fitting);

    let can_end_at = |end: &usize| *end == cells.len() || *end > indent && can_break(cells[end - 1], cells[*end]);
    let end = (1..=limit).rev().find(can_end_at).or_else(|| (limit + 1..cells.len()).find(can_end_at));
    end.unwrap_or(cells.len())
}

/// Chinese and Japanese have no spaces, and break next to any wide character.
fn can_break(before: Cell, after: Cell) -> bool {
    let starts_word = after.width > 0 && after.character != ' ';
    starts_word && (before.character == ' ' || before.width > 1 || after.width > 1)
}

/// Puts `first` before the first row, and `rest` before each of the others.
pub(crate) fn prefixed(rows: &[Line], first: &Line, rest: &Line) -> Vec<Line> {
    let prefixes = [first].into_iter().chain(std::iter::repeat(rest));
    prefixes.zip(rows).map(|(prefix, row)| prefix.clone().join(row)).collect()
}

/// `text` after `start`, wrapped into a column of its own. If that column would be too narrow, it goes below.
pub(crate) fn hanging(start: &Line, text: &Line, width: usize) -> Vec<Line> {
    const MIN_COLUMN: usize = 24;
    const INDENT_BELOW: usize = 4;

    let room = width.saturating_sub(start.width());
    if room >= text.width().min(MIN_COLUMN) {
        return prefixed(&text.wrap(room), start, &Line::spaces(start.width()));
    }
    let indent = Line::spaces(INDENT_BELOW);
    let below = prefixed(&text.wrap(width.saturating_sub(INDENT_BELOW)), &indent, &indent);
    [vec![start.trim_end()], below].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn texts(rows: &[Line]) -> Vec<String> {
        rows.iter().map(|row| row.render(false)).collect()
    }

    #[test]
    fn rows_end_between_words() {
        for (text, expected) in [
            ("one two three", vec!["one two", "three"]),
            ("a https://example.com b", vec!["a", "https://example.com", "b"]),
            ("日本語の文章です", vec!["日本語", "の文章", "です"]),
            ("⚠️⚠️⚠️⚠️", vec!["⚠️⚠️⚠️", "⚠️"]),
            ("a\tb\x07", vec!["a   b"]),
            ("", vec![""]),
        ] {
            assert_eq!(texts(&Line::new(text, PLAIN).wrap(7)), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fitting_loses_only_spaces(text in "(a|bcd| |\t|語|e\u{301}|👩‍💻){0,40}", width in 2..20usize) {
            let rows = Line::new(&text, PLAIN).fit(width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            prop_assert_eq!(texts(&rows).concat().replace(' ', ""), text.replace([' ', '\t'], ""));
        }
    }
}
