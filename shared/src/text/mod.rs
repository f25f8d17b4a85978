//! Small helpers for text that people read.

mod visible;

pub use self::visible::visible;

/// Text from a server or a model, made safe for a terminal: no escape sequence, control character
/// or change of writing direction is left. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    console::strip_ansi_codes(text).chars().filter(|c| matches!(c, '\n' | '\t') || !is_terminal_control(*c)).collect()
}

/// Whether it is a control character, or changes the direction of writing.
pub fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// [`printable`] text on one line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let head = &text[..text.floor_char_boundary(width.saturating_mul(16))];
    let line = printable(head).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= width && head.len() == text.len() {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// The first of `name`, `name_2`, `name_3` and so on that is free.
pub fn first_free_name(name: &str, is_free: impl Fn(&String) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

/// Whether each word of a search is some part of the text, in any letter case.
pub fn contains_words(text: &str, search: &str) -> bool {
    let text = text.to_lowercase();
    search.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// A number with its noun, as in "1 tool" or "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Up to three candidates that `typed` may be a typo for, best first.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed[..typed.floor_char_boundary(128)].to_lowercase();
    let mut scored: Vec<_> = candidates.into_iter().map(|name| (similarity(&typed, name), name)).collect();
    scored.retain(|(score, _)| *score >= 0.6);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut seen = std::collections::HashSet::new();
    scored.into_iter().filter(|(_, name)| seen.insert(*name)).take(3).map(|(_, name)| name).collect()
}

/// A score from 0 to 1. `typed` is in lower case.
fn similarity(typed: &str, candidate: &str) -> f64 {
    let candidate = candidate.to_lowercase();
    let lacks_only_prefix = candidate.strip_suffix(typed).is_some_and(|rest| rest.ends_with(['_', '.']));
    if lacks_only_prefix {
        return 0.9;
    }
    // Comparing costs the product of the two lengths.
    if candidate.len() > 4 * typed.len() || typed.len() > 4 * candidate.len() {
        return 0.0;
    }
    strsim::normalized_damerau_levenshtein(typed, &candidate)
}

/// ` (did you mean a or b?)`, or nothing when no candidate is near.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(typed, candidates).as_slice() {
        [] => String::new(),
        names => format!(" (did you mean {}?)", names.join(" or ")),
    }
}

/// `true` or `false`, in any letter case.
pub fn as_boolean(text: &str) -> Option<bool> {
    text.trim().to_ascii_lowercase().parse().ok()
}

/// A number, or a duration such as `30s` or `2m`.
pub fn as_seconds(text: &str) -> Option<f64> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.or_else(|| Some(humantime::parse_duration(text.trim()).ok()?.as_secs_f64()))
}

/// A word as it must be typed in a command that we suggest.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}

/// A command, to be read. No shell runs it, so quotes only show where a word starts and ends.
pub fn command_line(words: impl IntoIterator<Item = String>) -> String {
    let needs_quotes = |word: &str| word.is_empty() || word.contains(|c: char| c.is_whitespace() || "\"'".contains(c));
    let shown = words.into_iter().map(|word| if needs_quotes(&word) { quoted(&word) } else { word });
    Vec::from_iter(shown).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_drives_a_terminal_is_printable() {
        assert_eq!(printable("a\x1b[31mb\x07\r\u{9b}\u{202E}\tc\n"), "ab\tc\n");
        assert!(!printable("\x1b]52;c;aGk=\x07").contains(['\x1b', '\x07']));
    }

    #[test]
    fn a_long_line_is_cut_with_a_mark() {
        assert_eq!(one_line("één\n  twee drie", 9), "één twee…");
        assert_eq!(one_line("short", 9), "short");
    }

    #[test]
    fn a_typo_or_a_missing_prefix_finds_the_name() {
        let names = ["fs__read_file", "git__log", "bash", "git__log"];
        assert_eq!(nearest("fs__raed_file", names), ["fs__read_file"]);
        assert_eq!(nearest("log", names), ["git__log"]);
        assert!(nearest("zebra", names).is_empty());
    }
}
