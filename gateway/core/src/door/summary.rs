//! A call's main argument, as one short line without credentials. Only the start of that argument is decoded.

use std::borrow::Cow;

use clotho_gateway_base::credentials::hide_credentials;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::text::is_terminal_control;
use clotho_shared::variables::is_credential_name;

use crate::session::Session;
use crate::tool::{Tool, meta_tools};

const MAX_CHARS: usize = 200;
/// More is read than is kept, so that a secret which crosses the cut is still recognised.
const MAX_READ_BYTES: usize = 4096;
const MAX_NAMED_ARGUMENTS: usize = 3;
const MAX_LIST_ITEMS: usize = 20;

/// Arguments that say by themselves what a call is about, from the most telling.
const MAIN_ARGUMENTS: [&str; 13] = [
    "command",
    "cmd",
    "sql",
    "url",
    "uri",
    "path",
    "paths",
    "file_path",
    "filePath",
    "filename",
    "query",
    "q",
    "pattern",
];
/// Words in the names of arguments that hold what someone wrote, which only `call_log.payloads` records.
const CONTENT_WORDS: [&str; 14] = [
    "body",
    "code",
    "comment",
    "content",
    "data",
    "description",
    "html",
    "input",
    "message",
    "note",
    "prompt",
    "text",
    "thought",
    "value",
];

/// `tool` is `None` for a meta tool and for a name that stands for nothing.
pub(super) fn summarise(session: &Session, name: &str, tool: Option<&Tool>, arguments: &Json) -> Option<String> {
    let choose = || match tool {
        Some(tool) => first_of(&MAIN_ARGUMENTS, arguments).or_else(|| named_arguments(tool, arguments)),
        None if name == meta_tools::PIPELINE => first_of(&["flow"], arguments),
        None if [meta_tools::CALL, meta_tools::CALL_READ_ONLY].contains(&name) => first_of(&["name"], arguments),
        None => first_of(&MAIN_ARGUMENTS, arguments),
    };
    let text = run_blocking_if_large(arguments.as_bytes().len(), choose)?;
    Some(clean(session, &text))
}

/// A caller's text as the log may have it.
pub(super) fn clean(session: &Session, text: &str) -> String {
    let head = whole_words(text);
    let redacted = hide_credentials(&session.redactor().apply(head));

    let mut line = String::with_capacity(redacted.len());
    for c in redacted.trim().chars() {
        match c {
            // Padding must not push the rest of a command out of sight.
            ' ' if line.ends_with(' ') => {}
            // A line break in a command starts another, so it is spelt out.
            c if is_terminal_control(c) => line.extend(c.escape_default()),
            c => line.push(c),
        }
    }
    if line.chars().count() <= MAX_CHARS && head.len() == text.len() {
        return line;
    }
    line.chars().take(MAX_CHARS - 1).chain(['…']).collect()
}

/// As much as is read of a text. A short last word may be half of a secret, which nothing would recognise.
fn whole_words(text: &str) -> &str {
    if text.len() <= MAX_READ_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(MAX_READ_BYTES)];
    head.rsplit_once(' ').filter(|(_, last)| last.len() < MAX_READ_BYTES / 2).map_or(head, |(words, _)| words)
}

/// Of two arguments with one name the last counts, as it does for most servers.
fn first_of(names: &[&str], arguments: &Json) -> Option<String> {
    let mut best: Option<(usize, String)> = None;
    for (name, value) in arguments.members() {
        if let Some(rank) = names.iter().position(|wanted| wanted.eq_ignore_ascii_case(&name))
            && best.as_ref().is_none_or(|(best_rank, _)| rank <= *best_rank)
            && let Some(text) = text_of(&value)
        {
            best = Some((rank, text));
        }
    }
    best.map(|(_, text)| text)
}

/// As in `owner=acme repo=web`.
fn named_arguments(tool: &Tool, arguments: &Json) -> Option<String> {
    let is_content = |name: &str| {
        let name = name.to_ascii_lowercase();
        CONTENT_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("id")
    };
    let telling = tool.usual_arguments().iter().filter(|name| !is_content(name) && !is_credential_name(name));
    let pair = |name: &String| Some(format!("{name}={}", text_of(&arguments.get(name)?)?));
    let pairs: Vec<_> = telling.take(2 * MAX_NAMED_ARGUMENTS).filter_map(pair).take(MAX_NAMED_ARGUMENTS).collect();
    (!pairs.is_empty()).then(|| pairs.join(" "))
}

/// A text, a number, or a list of those.
fn text_of(value: &Json) -> Option<String> {
    let mut scanner = value.scanner();
    if !scanner.take(b'[') {
        return scalar_text(value.as_bytes());
    }
    let items = std::iter::from_fn(|| scanner.part()).take(MAX_LIST_ITEMS + 1);
    let mut words: Vec<_> = items.map(scalar_text).collect::<Option<_>>()?;
    if let Some(surplus) = words.get_mut(MAX_LIST_ITEMS) {
        *surplus = "…".into();
    }
    (!words.is_empty()).then(|| words.join(" "))
}

fn scalar_text(json: &[u8]) -> Option<String> {
    /// One character takes at most this much JSON: two escapes of six bytes.
    const LONGEST_ESCAPE: usize = 12;
    // Each escape of six bytes gives at least one, so a text that is cut here is longer than what is read of it.
    const MAX_JSON: usize = 6 * MAX_READ_BYTES + 2 * LONGEST_ESCAPE;
    let decode = |json: Vec<u8>| Json::parse(json).ok()?.as_str().map(Cow::into_owned);
    match json.first()? {
        b'-' | b'0'..=b'9' => Some(String::from_utf8_lossy(&json[..json.len().min(MAX_JSON)]).into_owned()),
        b'"' if json.len() <= MAX_JSON => serde_json::from_slice(json).ok().or_else(|| decode(json.to_vec())),
        b'"' => (0..LONGEST_ESCAPE).find_map(|back| decode([&json[..MAX_JSON - back], b"\""].concat())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn the_start_of_a_long_text_is_read_wherever_an_escape_falls(unit in r#"(a|é|😀|\\n|\\\\|\\"|\\u00e9|\\ud83d\\ude00){1,5}"#) {
            let json = format!("\"{}\"", unit.repeat(30_000));
            let whole: String = serde_json::from_str(&json).unwrap();
            let start = scalar_text(json.as_bytes()).unwrap();
            prop_assert!(start.len() > MAX_READ_BYTES && start.len() < whole.len());
            prop_assert_eq!(whole_words(&start), whole_words(&whole));
        }
    }
}
