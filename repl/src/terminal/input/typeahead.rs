//! What the user types while a turn runs: the lines that wait to be sent, and the one that is not finished.

use std::collections::VecDeque;

use unicode_segmentation::UnicodeSegmentation;

use super::keys::Key;

const MAX_LINE_BYTES: usize = 8 << 20;
const MAX_QUEUED: usize = 32;
const SHOWN_BYTES: usize = 1000;

/// A line that the user has typed, or is typing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct TypedLine {
    pub(crate) text: String,
    pub(crate) pasted: Pasted,
}

/// What in a line was pasted, and so may be someone else's words.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Pasted {
    #[default]
    Nothing,
    /// Something after the first character.
    Later,
    /// The first character, and perhaps more.
    Start,
}

impl Pasted {
    pub(crate) fn add_at(&mut self, position: usize) {
        *self = if position == 0 || *self == Self::Start { Self::Start } else { Self::Later };
    }
}

impl TypedLine {
    pub(crate) fn new(text: String) -> Self {
        Self { text, pasted: Pasted::Nothing }
    }

    /// Applies a key that changes the text, and ignores any other.
    pub(super) fn edit(&mut self, key: Key) {
        let kept = match key {
            Key::Char(c) => return self.push(c, false),
            Key::Pasted(c) => return self.push(c, true),
            Key::NewLine => return self.push('\n', false),
            Key::Backspace => self.text.grapheme_indices(true).next_back().map_or(0, |(start, _)| start),
            Key::EraseWord => self.text.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len(),
            Key::EraseAll => 0,
            _ => return,
        };
        self.text.truncate(kept);
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    fn push(&mut self, c: char, is_pasted: bool) {
        if self.text.is_empty() {
            self.pasted = Pasted::Nothing;
        }
        if is_pasted {
            self.pasted.add_at(self.text.len());
        }
        if !self.is_too_long() {
            self.text.push(c);
        }
    }

    fn end(&self) -> &str {
        &self.text[self.text.ceil_char_boundary(self.text.len().saturating_sub(SHOWN_BYTES))..]
    }

    /// Nothing is added after the character that passed the limit.
    fn is_too_long(&self) -> bool {
        self.text.len() > MAX_LINE_BYTES
    }
}

#[derive(Default)]
pub(crate) struct Typeahead {
    queued: VecDeque<TypedLine>,
    pub(super) draft: TypedLine,
}

impl Typeahead {
    pub(super) fn press(&mut self, key: Key) {
        match key {
            Key::Enter if self.draft.text.ends_with('\\') => {
                self.draft.text.pop();
                self.draft.edit(Key::NewLine);
            }
            Key::Enter if self.draft.is_blank() => self.draft = TypedLine::default(),
            // Past a limit, the text waits at the prompt.
            Key::Enter if self.draft.is_too_long() || self.queued.len() == MAX_QUEUED => self.draft.edit(Key::NewLine),
            Key::Enter => self.queued.push_back(std::mem::take(&mut self.draft)),
            Key::Up if self.draft.is_blank() => self.draft = self.queued.pop_back().unwrap_or_default(),
            key => self.draft.edit(key),
        }
    }

    pub(crate) fn take_queued(&mut self) -> Option<TypedLine> {
        self.queued.pop_front()
    }

    pub(crate) fn take_draft(&mut self) -> TypedLine {
        std::mem::take(&mut self.draft)
    }

    pub(crate) fn put_back(&mut self, line: TypedLine) {
        self.queued.push_front(line);
    }

    /// Makes it all one unfinished line, since what was queued may have counted on the turn going well.
    pub(crate) fn unqueue(&mut self) {
        while let Some(mut line) = self.queued.pop_back() {
            if !self.draft.is_blank() {
                if self.draft.pasted != Pasted::Nothing {
                    line.pasted.add_at(line.text.len());
                }
                line.text = format!("{}\n{}", line.text, self.draft.text);
            }
            self.draft = line;
        }
    }

    /// What the screen shows of it. Empty if there is nothing.
    pub(crate) fn summary(&self) -> String {
        let mut lines: Vec<_> = self.queued.iter().map(|line| format!("{} (queued)", line.end())).collect();
        if self.draft.is_too_long() {
            lines.push(format!("{} (cut at {} MiB)", self.draft.end(), MAX_LINE_BYTES >> 20));
        } else if !self.draft.text.is_empty() {
            lines.push(self.draft.end().into());
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(text: &str) -> Typeahead {
        let mut typeahead = Typeahead::default();
        for c in text.chars() {
            typeahead.press(if c == '\r' { Key::Enter } else { Key::Char(c) });
        }
        typeahead
    }

    #[test]
    fn backspace_takes_what_looks_like_one_character() {
        let mut typeahead = typed("ae\u{301}👩‍🔬");
        typeahead.press(Key::Backspace);
        typeahead.press(Key::Backspace);
        assert_eq!(typeahead.draft.text, "a");
    }

    #[test]
    fn a_backslash_continues_a_line_and_a_blank_line_is_not_queued() {
        assert_eq!(typed(" \r").summary(), "");
        assert_eq!(typed("one\\\rtwo\rthree").summary(), "one\ntwo (queued)\nthree");
    }

    #[test]
    fn a_paste_is_still_known_once_the_lines_are_joined() {
        let mut typeahead = typed("one\r");
        typeahead.press(Key::Pasted('@'));
        typeahead.unqueue();
        assert_eq!(typeahead.draft, TypedLine { text: "one\n@".into(), pasted: Pasted::Later });
    }

    /// Limit: What is typed during a turn
    #[test]
    fn lines_past_the_limit_wait_at_the_prompt() {
        let typeahead = typed(&"a\r".repeat(34));
        assert_eq!((typeahead.queued.len(), typeahead.draft.text.as_str()), (32, "a\na\n"));
    }

    /// Limit: What is typed during a turn
    #[test]
    fn a_line_past_the_limit_is_cut_and_is_not_queued() {
        for (last_keys, end) in [("b", "ab (queued)"), ("bcd", "abc (cut at 8 MiB)")] {
            let mut typeahead = Typeahead { draft: TypedLine::new("a".repeat((8 << 20) - 1)), ..Typeahead::default() };
            for c in last_keys.chars() {
                typeahead.press(Key::Char(c));
            }
            typeahead.press(Key::Enter);
            assert!(typeahead.summary().ends_with(end), "{}", typeahead.summary());
        }
    }
}
