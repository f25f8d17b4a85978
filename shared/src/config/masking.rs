//! Taking the secrets out of an entry that may have defaults, as in `${NAME:-default}`, to store them or to show it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::replace_literals;

const HIDDEN: &str = "hidden";

/// `${NAME:-` and the default after it.
static DEFAULT: LazyLock<Regex> = LazyLock::new(|| compile(r"(\$\{[[:word:]:]+:-)([^}]+)"));
/// A URL's scheme and host, and all that follows them.
static URL: LazyLock<Regex> = LazyLock::new(|| compile(r"(://[^\s/?]*)(\S+)"));
/// A variable, or else a word that is long enough for a key.
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{[^}]*\}|([[:word:]+=-]{16,})"));

/// As [`replace_literals`], for an entry that has to go on working: a default cannot have a variable inside it.
pub fn replace_literals_outside_defaults(entry: &mut Value, name_for: &mut dyn FnMut(&str, &str) -> String) {
    let mut defaults = Vec::new();
    replace_defaults(entry, &mut |default| {
        defaults.push(default.to_owned());
        HIDDEN.into()
    });
    replace_literals(entry, name_for);

    let mut defaults = defaults.into_iter();
    replace_defaults(entry, &mut |_| defaults.next().unwrap_or_default());
}

/// Puts `${hidden}` in place of each secret, and of what only may be one, since the result is not for running.
pub fn hide_secrets(entry: &mut Value) {
    replace_literals_outside_defaults(entry, &mut |_, _| HIDDEN.into());
    if let Some(words) = entry.pointer_mut("/auth/token_command") {
        let mut as_entry = json!({"command": words.take()});
        hide_secrets(&mut as_entry);
        *words = as_entry["command"].take();
    }
    if let Some(headers) = entry.get_mut("headers") {
        replace_texts(headers, &mut hide_long_words);
    }
    let hide_in_url = |url: &Captures| format!("{}{}", &url[1], hide_long_words(&url[2]));
    replace_texts(entry, &mut |text| URL.replace_all(text, hide_in_url).into());
    replace_defaults(entry, &mut |_| HIDDEN.into());
}

/// Some services put the key in the URL's path, or in a header with a name of their own.
fn hide_long_words(text: &str) -> String {
    let hide = |found: &Captures| match found.get(1) {
        Some(word) if word.as_str().contains(char::is_numeric) => format!("${{{HIDDEN}}}"),
        _ => found[0].to_owned(),
    };
    LONG_WORD.replace_all(text, hide).into()
}

fn replace_defaults(entry: &mut Value, replace: &mut dyn FnMut(&str) -> String) {
    replace_texts(entry, &mut |text| {
        // Few values have one, and compiling the pattern costs time and memory.
        if !text.contains(":-") {
            return text.into();
        }
        DEFAULT.replace_all(text, |found: &Captures| format!("{}{}", &found[1], replace(&found[2]))).into()
    });
}

fn replace_texts(value: &mut Value, replace: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = replace(text),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_texts(item, replace)),
        Value::Object(members) => members.values_mut().for_each(|member| replace_texts(member, replace)),
        _ => {}
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
