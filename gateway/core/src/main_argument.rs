//! Which of a call's arguments says what it is about. Only the start of that argument is decoded.

use std::borrow::Cow;
use std::cmp::Reverse;

use clotho_shared::json::Json;
use clotho_shared::variables::is_credential_name;

/// At least this much of a text is decoded.
pub(crate) const MAX_READ_BYTES: usize = 4096;
const MAX_NAMED_ARGUMENTS: usize = 3;
const MAX_LIST_ITEMS: usize = 20;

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
}

impl MainArgument {
    /// `fixed` names the arguments that have left the schema.
    pub(crate) fn of(schema: &Json, fixed: Vec<String>) -> Self {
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
        Self { candidates, fallback: telling.take(MAX_NAMED_ARGUMENTS).collect() }
    }

    /// Its text or, failing that, a few arguments as in `owner=acme repo=web`.
    pub(crate) fn text_in(&self, arguments: &Json) -> Option<String> {
        first_of(&self.candidates, arguments).or_else(|| {
            let pair = |name: &String| Some(format!("{name}={}", text_of(&arguments.get(name)?)?));
            let pairs: Vec<_> = self.fallback.iter().filter_map(pair).collect();
            (!pairs.is_empty()).then(|| pairs.join(" "))
        })
    }
}

/// The text of the first of these names that is given. Of two with one name the last counts, as for most servers.
pub(crate) fn first_of(names: &[impl AsRef<str>], arguments: &Json) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let ranked = arguments.members().filter(|(_, value)| *value != Json::NULL).filter_map(|(name, value)| {
        let rank = names.iter().position(|wanted| wanted.as_ref() == name)?;
        Some((Reverse(rank), value))
    });
    let (_, value) = ranked.max_by_key(|(rank, _)| *rank)?;
    text_of(&value)
}

fn is_content(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CONTENT_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("id")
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
        b'"' if json.len() <= MAX_JSON => decode(json.to_vec()),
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
        fn the_start_of_a_long_text_is_read_wherever_an_escape_falls(unit in r#"(a|é|😀|\\n|\\\\|\\"|\\u0061|\\ud83d\\ude00){1,5}"#) {
            let json = format!("\"{}\"", unit.repeat(30_000));
            let whole: String = serde_json::from_str(&json).unwrap();
            let start = scalar_text(json.as_bytes()).unwrap();
            prop_assert!(start.len() > MAX_READ_BYTES && start.len() < whole.len());
            prop_assert!(whole.as_bytes().starts_with(&start.as_bytes()[..MAX_READ_BYTES]));
        }
    }
}
