//! The parts of a turn, in the order they come. On a terminal, a blank line comes between one and the next.

use clotho_shared::text::printable;

use super::excerpt::Excerpt;
use super::prose::{Answer, Thought};
use crate::terminal;
use crate::terminal::line::{BOLD, Line, prefixed};

const USER_MESSAGE: Excerpt = Excerpt { rows: 8, rows_per_line: 8 };
/// More bytes than those rows hold.
const MAX_LINE: usize = 16 << 10;
const WIDTH_IN_A_FILE: usize = 400;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Message,
    Thought,
    Answer,
    Calls,
}

#[derive(Default)]
pub(super) struct Parts {
    current: Option<Part>,
    answer: Answer,
    thought: Thought,
}

impl Parts {
    /// A message of the user's in a saved chat, as it looked at the prompt.
    pub(super) fn show_message(&mut self, message: &str) {
        self.begin(Part::Message);
        let width = terminal::width().unwrap_or(WIDTH_IN_A_FILE).saturating_sub(2).max(1);
        let message = printable(message);
        let texts: Vec<_> = message.trim().lines().map(|line| &line[..line.floor_char_boundary(MAX_LINE)]).collect();
        let rows = USER_MESSAGE.head(texts.iter().map(|text| Line::new(text, BOLD)), width);
        terminal::print_lines(&prefixed(&rows, &Line::new("> ", BOLD), &Line::spaces(2)));
    }

    pub(super) fn push_thought(&mut self, chunk: &str) {
        self.begin_text(Part::Thought, chunk);
        self.thought.push(chunk);
    }

    pub(super) fn push_answer(&mut self, chunk: &str) {
        self.begin_text(Part::Answer, chunk);
        self.answer.push(chunk);
    }

    pub(super) fn begin_calls(&mut self) {
        // White space has begun no part, but its line must end too.
        self.answer.finish();
        self.begin(Part::Calls);
    }

    /// Prints the text that is held back, so that something else can start on a line of its own.
    pub(super) fn flush(&mut self) {
        self.answer.flush();
        self.thought.finish();
    }

    pub(super) fn end_turn(&mut self) {
        self.answer.finish();
        self.thought.finish();
        self.current = None;
    }

    /// The text that is held back, as it looks so far.
    pub(super) fn preview(&self, width: usize) -> Vec<Line> {
        [self.answer.preview(width), self.thought.preview()].concat()
    }

    pub(super) fn may_hold_terminal(&self) -> bool {
        self.answer.may_hold_terminal()
    }

    /// White space, which some models send between calls, begins no part.
    fn begin_text(&mut self, part: Part, chunk: &str) {
        if !chunk.trim().is_empty() {
            self.begin(part);
        }
    }

    fn begin(&mut self, part: Part) {
        let Some(previous) = self.current.replace(part).filter(|previous| *previous != part) else { return };
        self.thought.finish();

        // Thinking in the middle of an answer must not add a line break to what is piped.
        if part != Part::Answer && (part != Part::Thought || terminal::width().is_some()) {
            self.answer.finish();
        }
        if previous != Part::Message && terminal::stderr_width().is_some() {
            terminal::write_stderr("");
        }
    }
}
