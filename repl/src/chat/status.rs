//! The last rows of the live area: what is being waited for, and what the user has typed meanwhile.

use std::time::{Duration, Instant};

use clotho_shared::text::one_line;

use super::calls::waited;
use crate::terminal::line::{BOLD, CYAN, DIM, Line, PLAIN};

/// A wait shorter than this gets no spinner.
const SPINNER_DELAY: Duration = Duration::from_millis(300);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_STEP: Duration = Duration::from_millis(100);
const MAX_TEXT: usize = 200;
const TYPED_ROWS: usize = 5;
const MAX_TYPED: usize = 2000;

pub(super) struct Status {
    text: String,
    began: Instant,
    last_output: Instant,
}

impl Status {
    pub(super) fn new(text: &str) -> Self {
        Self { text: one_line(text, MAX_TEXT), began: Instant::now(), last_output: Instant::now() }
    }

    pub(super) fn set(&mut self, text: &str) {
        self.text = one_line(text, MAX_TEXT);
    }

    /// Text that is streaming in needs no spinner under it.
    pub(super) fn saw_output(&mut self) {
        self.last_output = Instant::now();
    }

    pub(super) fn spinner(&self) -> Line {
        let step = self.began.elapsed().as_millis() / SPINNER_STEP.as_millis();
        Line::new(SPINNER[step as usize % SPINNER.len()], CYAN)
    }

    pub(super) fn row(&self, width: usize, offers_escape: bool) -> Option<Line> {
        let hint = if offers_escape { ", Esc to interrupt" } else { "" };
        let time = waited(self.began).map(|time| format!(" ({time}{hint})")).unwrap_or_default();
        let row = self.spinner().with(&format!(" {}{time}", self.text), DIM).cut(width);
        (self.last_output.elapsed() > SPINNER_DELAY).then_some(row)
    }
}

/// The end of the text, which is where the user is typing.
pub(super) fn typed_rows(text: &str, width: usize) -> Vec<Line> {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TYPED))..];
    let mut rows: Vec<_> = end.lines().flat_map(|line| Line::new("> ", BOLD).with(line, PLAIN).split(width)).collect();
    rows.split_off(rows.len().saturating_sub(TYPED_ROWS))
}
