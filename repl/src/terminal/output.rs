//! What a program printed, as the lines that a terminal would be left showing.
//!
//! Colours are kept and a progress bar ends as its last state. Every other escape sequence is dropped.

use anstyle::{AnsiColor, Effects, Style};
use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::line::{Line, PLAIN};

const MAX_LINE: usize = 2000;
const TAB_WIDTH: usize = 8;
/// The colours from code 31 on. Black and white depend on a background, which is not kept.
const COLOURS: [AnsiColor; 6] =
    [AnsiColor::Red, AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan];

/// The lines that are not blank.
pub(crate) fn lines_of(output: &str) -> Vec<Line> {
    let mut page = Page::default();
    for line in output.split('\n') {
        // A new parser for each line, so that a sequence without an end hides no more than that line.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        for byte in line.bytes() {
            parser.advance(&mut page, byte);
        }
        page.row += 1;
        page.column = 0;
    }
    page.rows.iter().map(|row| as_line(row)).filter(|line| !line.is_blank()).collect()
}

fn as_line(row: &[(char, Style)]) -> Line {
    let mut line = Line::default();
    for run in row.chunk_by(|a, b| a.1 == b.1) {
        line.push(&run.iter().map(|(character, _)| character).collect::<String>(), run[0].1);
    }
    line
}

#[derive(Default)]
struct Page {
    rows: Vec<Vec<(char, Style)>>,
    row: usize,
    column: usize,
    style: Style,
}

impl Page {
    fn current_row(&mut self) -> &mut Vec<(char, Style)> {
        if self.rows.len() <= self.row {
            self.rows.resize(self.row + 1, Vec::new());
        }
        &mut self.rows[self.row]
    }

    fn set_style(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some(param) = params.next() {
            self.style = match *param {
                [0] => PLAIN,
                [1] => self.style.bold(),
                [2] => self.style.dimmed(),
                [22] => self.style.effects(Effects::new()),
                [code @ (31..=36 | 91..=96)] => self.style.fg_color(Some(COLOURS[usize::from(code % 10 - 1)].into())),
                [30 | 37 | 39 | 90 | 97] => self.style.fg_color(None),
                // A colour by number takes one more parameter, and one by its parts takes three.
                [38 | 48 | 58] => {
                    let length = if params.next() == Some(&[2]) { 3 } else { 1 };
                    params.nth(length - 1);
                    self.style
                }
                _ => self.style,
            };
        }
    }
}

impl Perform for Page {
    fn print(&mut self, character: char) {
        let (column, style) = (self.column, self.style);
        if column < MAX_LINE {
            let row = self.current_row();
            row.resize(row.len().max(column + 1), (' ', PLAIN));
            row[column] = (character, style);
            self.column += 1;
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.column = 0,
            b'\t' => self.column += TAB_WIDTH - self.column % TAB_WIDTH,
            b'\x08' => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _ignore: bool, action: u8) {
        let number = params.iter().flatten().next().map_or(0, |number| usize::from(*number));
        let column = self.column;
        match action {
            _ if !intermediates.is_empty() => {}
            b'm' => self.set_style(params),
            b'A' => self.row = self.row.saturating_sub(number.max(1)),
            b'B' => self.row = (self.row + number.max(1)).min(self.rows.len().max(self.row)),
            b'F' => (self.row, self.column) = (self.row.saturating_sub(number.max(1)), 0),
            b'D' => self.column = column.saturating_sub(number.max(1)),
            // Never past the text, so that a few bytes cannot make a long line.
            b'G' => self.column = number.saturating_sub(1).min(self.current_row().len()),
            b'J' if number == 0 => {
                self.current_row().truncate(column);
                self.rows.truncate(self.row + 1);
            }
            b'K' => self.current_row().truncate(if number == 0 { column } else { 0 }),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn output_ends_as_a_terminal_would_show_it() {
        for (output, expected) in [
            ("10%\r100%\r\n\ndone", "100%|done"),
            ("downloading\r\x1b[Kok", "ok"),
            ("downloading\x1b[2K\x1b[1Gok", "ok"),
            ("a: 1\nb: 1\n\x1b[2Aa: 2\nb: 2\n", "a: 2|b: 2"),
            ("a: 1\nb: 1\n\x1b[2Aa: 2\r\x1b[2Bdone", "a: 2|b: 1|done"),
            ("kept\nrunning a\nrunning b\n\x1b[2F\x1b[Jpassed", "kept|passed"),
            ("a\tb-\x08c", "a       bc"),
            ("\x1b]0;title\x07\x1b[2J\x1b[?1049ha\0\u{202e}\u{9b}b", "ab"),
            ("\x1b]52;never ends\nnext", "next"),
            ("\x1b[1;31mred\x1b[0m \x1b[8;30;48;5;31mseen", "\x1b[1m\x1b[31mred\x1b[0m seen"),
        ] {
            let lines: Vec<_> = lines_of(output).iter().map(|line| line.render(true)).collect();
            assert_eq!(lines.join("|"), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_control_character_gets_through(output in "(\x1b|\x1b\\[|[0-9;:]|[mADGKP\\]]|[\0-\x1f\x7f-\u{9f}]|é){0,60}") {
            prop_assert!(lines_of(&output).iter().all(|line| !line.render(false).contains(char::is_control)));
        }
    }
}
