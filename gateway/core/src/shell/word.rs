//! Removing a word's quotes, as bash does.

use std::ops::Range;

use clotho_shared::rules::UNKNOWN_TEXT;

#[derive(Default)]
pub(super) struct Word {
    pub(super) text: String,
    /// It has `*`, `?` or `[…]` outside quotes, so it may become the names of files.
    pub(super) is_glob: bool,
    /// It has `{a,b}` or `{1..9}` outside quotes, so it becomes several words.
    pub(super) has_braces: bool,
}

/// The word at `range` of the source. `expansions` are the places of its variables and substitutions, which become
/// [`UNKNOWN_TEXT`]. `None` if bash would read more into it than one word and those expansions.
pub(super) fn unquote(source: &str, range: Range<usize>, expansions: &[Range<usize>]) -> Option<Word> {
    let mut word = Word::default();
    let mut unquoted = String::new();
    let mut expansions = expansions.iter().peekable();
    let mut in_quotes = false;
    let mut rest = source.get(range.clone())?;

    while let Some(first) = take(&mut rest) {
        let position = range.end - rest.len() - first.len_utf8();
        if let Some(expansion) = expansions.next_if(|expansion| expansion.start == position) {
            word.text.push(UNKNOWN_TEXT);
            rest = source.get(expansion.end..range.end)?;
            continue;
        }

        match first {
            '"' => in_quotes = !in_quotes,
            '\\' => match take(&mut rest)? {
                '\n' => {}
                next if in_quotes && !matches!(next, '$' | '`' | '"' | '\\') => word.text.extend(['\\', next]),
                next => word.text.push(next),
            },
            '`' => return None,
            '$' if is_literal_dollar(rest, in_quotes) => word.text.push('$'),
            '$' => return None,
            _ if in_quotes => word.text.push(first),
            '\'' => {
                let (quoted, after) = rest.split_once('\'')?;
                word.text.push_str(quoted);
                rest = after;
            }
            ' ' | '\t' | '\n' | '|' | '&' | ';' | '(' | ')' | '<' | '>' => return None,
            '#' if position == range.start => return None,
            _ => {
                word.text.push(first);
                unquoted.push(first);
            }
        }
    }

    let after = |opening| unquoted.split_once(opening).map_or("", |(_, after)| after);
    word.is_glob = unquoted.contains(['*', '?']) || after('[').contains(']');
    word.has_braces = after('{').rsplit_once('}').is_some_and(|(list, _)| list.contains(',') || list.contains(".."));
    (!in_quotes && expansions.next().is_none()).then_some(word)
}

fn take(text: &mut &str) -> Option<char> {
    let mut chars = text.chars();
    let first = chars.next()?;
    *text = chars.as_str();
    Some(first)
}

/// As at the end of the regular expression `"a$"`.
fn is_literal_dollar(after: &str, in_quotes: bool) -> bool {
    after.is_empty() || (in_quotes && after.starts_with(['"', ' ', '|', ')', '/']))
}
