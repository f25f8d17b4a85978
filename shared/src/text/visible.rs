//! Text in which nothing may be hidden, because the user is asked to approve it.

use super::is_terminal_control;

const EMOJI_STYLE: char = '\u{fe0f}';

/// Formats one line. Control characters and invisible ones are spelt out rather than dropped.
pub fn visible(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    for character in line.chars() {
        let shapes_previous = text.chars().next_back().is_some_and(|previous| shapes(character, previous));
        if is_hidden(character) && !shapes_previous {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

fn is_hidden(character: char) -> bool {
    // Unicode's default ignorable code points, and the separators of lines and paragraphs.
    let is_invisible = matches!(character,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}');
    is_invisible || character != '\t' && is_terminal_control(character)
}

/// Emoji, and scripts such as Persian, need a joiner or a selector after a character.
fn shapes(character: char, previous: char) -> bool {
    match character {
        _ if previous.is_ascii() => false,
        '\u{200c}' | '\u{200d}' => previous == EMOJI_STYLE || !is_hidden(previous),
        EMOJI_STYLE => !is_hidden(previous),
        _ => false,
    }
}
