//! Wrapping messages between words, in a window where most of them do not fit.

use console::measure_text_width;

/// In a wider window few messages wrap, and one that stays a single line is easier to copy and to search for.
pub(super) const MAX_WIDTH: usize = 100;

/// A command in backticks is never broken, so that it can be copied.
pub(super) fn wrap_message(text: &str, width: usize) -> String {
    if width > MAX_WIDTH {
        return text.into();
    }
    text.split('\n').flat_map(|line| rows(line, width)).collect::<Vec<_>>().join("\n")
}

fn rows(line: &str, width: usize) -> Vec<String> {
    let mut is_quoted = false;
    let words = line.split(|character| {
        is_quoted ^= character == '`';
        character == ' ' && !is_quoted
    });

    let mut rows: Vec<String> = Vec::new();
    for word in words {
        match rows.last_mut() {
            Some(row) if measure_text_width(row) + 1 + measure_text_width(word) <= width => *row += &format!(" {word}"),
            _ => rows.push(word.into()),
        }
    }
    rows
}
