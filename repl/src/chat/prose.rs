//! What the model writes as it streams in: its answer on stdout, and its thinking on stderr.

use std::time::{Duration, Instant};

use clotho_shared::text::printable;

use super::markdown::Markdown;
use crate::terminal;
use crate::terminal::line::{DIM, Line, prefixed};

/// It tells thinking from the answer where there are no styles.
const THOUGHT_MARK: &str = "┊ ";
const WIDTH_IN_A_FILE: usize = 120;
/// The time that a reader such as `tee` is given to pass text on to the terminal.
const PIPE_DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Answer {
    markdown: Markdown,
    is_mid_line: bool,
    last_piped: Option<Instant>,
}

impl Answer {
    pub(super) fn push(&mut self, chunk: &str) {
        if let Some(width) = terminal::width() {
            return terminal::print_lines(&self.markdown.push(chunk, width));
        }

        // Anything but a terminal gets the text as the model wrote it.
        self.pipe(&printable(chunk));
    }

    /// Prints what is held back, and ends the line.
    pub(super) fn flush(&mut self) {
        if let Some(width) = terminal::width() {
            terminal::print_lines(&self.markdown.flush(width));
        } else if self.is_mid_line {
            self.pipe("\n");
        }
    }

    /// The next text is a new message, so a code block that was left open ends here.
    pub(super) fn finish(&mut self) {
        self.flush();
        self.markdown = Markdown::default();
    }

    pub(super) fn preview(&self, width: usize) -> Vec<Line> {
        self.markdown.preview(width)
    }

    /// Whether piped text may be on the terminal's last line, or on its way there.
    pub(super) fn may_hold_terminal(&self) -> bool {
        self.is_mid_line || self.last_piped.is_some_and(|time| time.elapsed() < PIPE_DELAY)
    }

    fn pipe(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
            self.last_piped = Some(Instant::now());
            terminal::write(text);
        }
    }
}

#[derive(Default)]
pub(super) struct Thought(Markdown);

impl Thought {
    pub(super) fn push(&mut self, chunk: &str) {
        terminal::note_lines(&dimmed(self.0.push(chunk, thought_width())));
    }

    pub(super) fn finish(&mut self) {
        terminal::note_lines(&self.preview());
        *self = Self::default();
    }

    pub(super) fn preview(&self) -> Vec<Line> {
        dimmed(self.0.preview(thought_width()))
    }
}

fn thought_width() -> usize {
    terminal::stderr_width().unwrap_or(WIDTH_IN_A_FILE).saturating_sub(THOUGHT_MARK.chars().count())
}

fn dimmed(rows: Vec<Line>) -> Vec<Line> {
    let mark = Line::new(THOUGHT_MARK, DIM);
    let rows: Vec<_> = rows.into_iter().map(|row| row.emphasised(DIM)).collect();
    prefixed(&rows, &mark, &mark)
}
