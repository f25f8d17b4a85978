//! Which of a call's arguments says what it is about. Only the start of that argument is decoded.

use std::borrow::Cow;

use clotho_shared::json::Json;
use clotho_shared::variables::is_credential_name;

const MAX_NAMED_ARGUMENTS: usize = 3;
/// Of the arguments that one call has under the names that are looked for, in any letter case.
const MAX_FOUND: usize = 16;
/// Main arguments in which any part may be the one that matters.
const COMMANDS: [&str; 3] = ["command", "cmd", "sql"];

/// Arguments that say by themselves what a call is about, from the most telling.
pub(crate) const MAIN_ARGUMENTS: [&str; 13] = [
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

/// Where one tool's main argument is looked for.
pub(crate) struct MainArgument {
    /// From the most telling.
    candidates: Vec<String>,
    /// What every call has, for a call that has no candidate.
    fallback: Vec<String>,
    /// A server in Go or .NET takes `COMMAND` for `command`.
    may_ignore_case: bool,
}

impl MainArgument {
    /// `fixed` names the arguments that have left the schema.
    pub(crate) fn of(schema: &Json, fixed: Vec<String>, may_ignore_case: bool) -> Self {
        let properties = schema.get("properties").unwrap_or(Json::NULL);
        let mut declared: Vec<_> = properties.members().map(|(name, _)| name.into_owned()).collect();
        if declared.is_empty() && fixed.is_empty() {
            declared = MAIN_ARGUMENTS.map(String::from).into();
        }
        // An argument that the tool ignores must not stand in for the one that it acts on.
        let find = |main: &str| declared.iter().chain(&fixed).find(|name| name.eq_ignore_ascii_case(main)).cloned();
        let candidates = MAIN_ARGUMENTS.into_iter().filter_map(find).collect();

        let required: Option<Vec<String>> = schema.get("required").and_then(|names| names.read().ok());
        let usual = fixed.into_iter().chain(required.into_iter().flatten());
        let telling = usual.filter(|name| !is_content(name) && !is_credential_name(name));
        Self { candidates, fallback: telling.take(MAX_NAMED_ARGUMENTS).collect(), may_ignore_case }
    }

    pub(crate) fn is_command(&self) -> bool {
        self.candidates.first().is_some_and(|name| COMMANDS.iter().any(|command| command.eq_ignore_ascii_case(name)))
    }

    /// Its text or, failing that, a few arguments as in `owner=acme repo=web`. Of each, at least `max_bytes` are read.
    pub(crate) fn text_in(&self, arguments: &Json, max_bytes: usize) -> Option<String> {
        let find = |names: &[String]| texts_under(names, arguments, self.may_ignore_case, max_bytes);
        describe(find(&self.candidates)).or_else(|| {
            let pairs: Vec<_> = find(&self.fallback).iter().map(|(name, text)| format!("{name}={text}")).collect();
            (!pairs.is_empty()).then(|| pairs.join(" "))
        })
    }
}

/// The same as [`MainArgument::text_in`], for a call that has no tool of the catalog.
pub(crate) fn text_under(names: &[&str], arguments: &Json, max_bytes: usize) -> Option<String> {
    describe(texts_under(names, arguments, false, max_bytes))
}

/// The first text, and then the others by name, since a caller can always send a harmless one that ranks higher.
fn describe(found: Vec<(Cow<str>, String)>) -> Option<String> {
    let mut found = found.into_iter();
    let (_, first) = found.next()?;
    Some(found.fold(first, |line, (name, text)| format!("{line} {name}={text}")))
}

/// In the order of `names`. Of two arguments with one name the last counts, as for most servers.
fn texts_under<'a>(
    names: &[impl AsRef<str>],
    arguments: &'a Json,
    ignores_case: bool,
    max_bytes: usize,
) -> Vec<(Cow<'a, str>, String)> {
    if names.is_empty() {
        return Vec::new();
    }
    let mut found: Vec<(usize, Cow<str>, Json)> = Vec::new();
    for (name, value) in arguments.members() {
        let is_it = |wanted: &str| if ignores_case { wanted.eq_ignore_ascii_case(&name) } else { wanted == name };
        let Some(rank) = names.iter().position(|wanted| is_it(wanted.as_ref())) else { continue };
        found.retain(|(_, earlier, _)| *earlier != name);
        if found.len() < MAX_FOUND || names[rank].as_ref() == name {
            found.push((rank, name, value));
        }
    }
    found.sort_by_key(|(rank, name, _)| (*rank, names[*rank].as_ref() != name));
    found.into_iter().filter_map(|(_, name, value)| Some((name, text_of(&value, max_bytes)?))).collect()
}

fn is_content(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("database", "").replace("dataset", "");
    CONTENT_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("id")
}

/// A text, a number, or a list of those.
fn text_of(value: &Json, max_bytes: usize) -> Option<String> {
    let mut scanner = value.scanner();
    if !scanner.take(b'[') {
        return scalar_text(value.as_bytes(), max_bytes);
    }
    let mut words = scalar_text(scanner.part()?, max_bytes)?;
    while words.len() <= max_bytes
        && let Some(item) = scanner.part()
    {
        words.push(' ');
        words += scalar_text(item, max_bytes).as_deref().unwrap_or("…");
    }
    Some(words)
}

fn scalar_text(json: &[u8], max_bytes: usize) -> Option<String> {
    /// One character takes at most this much JSON: two escapes of six bytes.
    const LONGEST_ESCAPE: usize = 12;
    // Each escape of six bytes gives at least one, so a text that is cut here is longer than what is read of it.
    let max_json = 6 * max_bytes + 2 * LONGEST_ESCAPE;
    let decode = |json: Vec<u8>| Json::parse(json).ok()?.as_str().map(Cow::into_owned);
    match json {
        [b'-' | b'0'..=b'9', ..] => Some(String::from_utf8_lossy(&json[..json.len().min(max_json)]).into_owned()),
        [b'"', ..] if json.len() > max_json => {
            (0..LONGEST_ESCAPE).find_map(|back| decode([&json[..max_json - back], b"\""].concat()))
        }
        [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => Some(String::from_utf8_lossy(plain).into_owned()),
        [b'"', ..] => decode(json.to_vec()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MAX_READ_BYTES: usize = 4096;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn the_start_of_a_long_text_is_read_wherever_an_escape_falls(unit in r#"(a|é|😀|\\n|\\\\|\\"|\\u0061|\\ud83d\\ude00){1,5}"#) {
            let json = format!("\"{}\"", unit.repeat(30_000));
            let whole: String = serde_json::from_str(&json).unwrap();
            let start = scalar_text(json.as_bytes(), MAX_READ_BYTES).unwrap();
            prop_assert!(start.len() > MAX_READ_BYTES && start.len() < whole.len());
            prop_assert!(whole.as_bytes().starts_with(&start.as_bytes()[..MAX_READ_BYTES]));
        }
    }
}
