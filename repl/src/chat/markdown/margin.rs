//! What comes before a line's text: its indentation, and the markers of quotes and list items.

use crate::terminal::line::{DIM, Line, PLAIN};

#[derive(Clone, Default)]
pub(super) struct Margin {
    /// What is shown before the first row of the text.
    pub(super) first: Line,
    /// What is shown before the rows that it wraps into.
    pub(super) rest: Line,
    pub(super) is_item: bool,
    /// The columns before the text, counted from the last quote marker.
    pub(super) indent: usize,
    quotes: usize,
}

impl Margin {
    /// Returns the margin and the text after it. A margin takes about half the width at most.
    pub(super) fn parse(line: &str, width: usize) -> (Self, &str) {
        let mut margin = Self::default();
        let mut text = line;
        loop {
            let trimmed = text.trim_start_matches([' ', '\t']);
            let indent = Line::new(&text[..text.len() - trimmed.len()], PLAIN).width();
            let room = (width / 2).saturating_sub(margin.first.width());
            margin.push(&Line::spaces(indent.min(room)));
            margin.indent += indent;
            text = trimmed;

            if room == 0 {
                return (margin, text.trim_end());
            } else if let Some(quoted) = strip_quote(text) {
                margin.push(&Line::new("│ ", DIM));
                margin.quotes += 1;
                margin.indent = 0;
                text = quoted;
            } else if let Some((marker, item)) = split_item(text) {
                let marker = Line::new(marker, PLAIN).with(" ", PLAIN);
                margin.first = margin.first.join(&marker);
                margin.rest = margin.rest.join(&Line::spaces(marker.width()));
                margin.indent += marker.width();
                margin.is_item = true;
                text = item;
            } else {
                return (margin, text.trim_end());
            }
        }
    }

    /// The width that is left for the text.
    pub(super) fn room(&self, width: usize) -> usize {
        width.saturating_sub(self.first.width()).max(width / 2)
    }

    /// Takes this margin off a later line of the same block. `None` if the line has left a quote.
    pub(super) fn strip<'a>(&self, line: &'a str) -> Option<&'a str> {
        let mut text = line;
        for _ in 0..self.quotes {
            text = strip_quote(text.trim_start())?;
        }
        let spaces = text.bytes().take(self.indent).take_while(|byte| *byte == b' ').count();
        Some(&text[spaces..])
    }

    fn push(&mut self, part: &Line) {
        self.first = std::mem::take(&mut self.first).join(part);
        self.rest = std::mem::take(&mut self.rest).join(part);
    }
}

pub(super) fn is_rule(text: &str) -> bool {
    let marks = || text.chars().filter(|c| *c != ' ');
    ['-', '*', '_'].iter().any(|mark| marks().all(|c| c == *mark)) && marks().count() >= 3
}

fn strip_quote(text: &str) -> Option<&str> {
    // A comparison such as `>= 2` or `>50%` is not meant as a quote.
    let quoted = text.strip_prefix('>').filter(|rest| !rest.starts_with(|c: char| c == '=' || c.is_ascii_digit()))?;
    Some(quoted.strip_prefix(' ').unwrap_or(quoted))
}

/// The marker to show for a list item, and its text.
fn split_item(text: &str) -> Option<(&str, &str)> {
    let (marker, item) = text.split_once([' ', '\t']).filter(|_| !is_rule(text))?;
    if matches!(marker, "-" | "*" | "+") {
        return Some(("•", item.trim_start()));
    }

    let number = marker.strip_suffix(['.', ')'])?;
    let is_number = (1..10).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then_some((marker, item.trim_start()))
}
