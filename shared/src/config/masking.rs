//! Taking the secrets out of an entry that may have defaults, as in `${NAME:-default}`, to store them or to show it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::replace_literals;

const HIDDEN: &str = "hidden";

/// `${NAME:-` and the default after it.
static DEFAULT: LazyLock<Regex> = LazyLock::new(|| compile(r"(\$\{[[:word:]:]+:-)([^}]+)"));
/// The same up to its closing brace, as the name and the default.
static WITH_DEFAULT: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{([[:word:]:]+):-([^}]+)\}"));
/// A URL's scheme and host, and all that follows them.
static URL: LazyLock<Regex> = LazyLock::new(|| compile(r"(://[^\s/?]*)(\S+)"));
/// A variable, or else a word that is long enough for a key.
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{[^}]*\}|([[:word:]+=-]{16,})"));

/// As [`replace_literals`], for an entry that has to go on working: a default cannot have a variable inside it.
pub(super) fn replace_literals_outside_defaults(entry: &mut Value, name_for: &mut dyn FnMut(&str, &str) -> String) {
    let mut defaults = Vec::new();
    replace_defaults(entry, &mut |default| {
        defaults.push(default.to_owned());
        HIDDEN.into()
    });
    replace_literals(entry, name_for);

    let mut defaults = defaults.into_iter();
    replace_defaults(entry, &mut |_| defaults.next().unwrap_or_default());
}

/// As [`replace_literals`], for an entry that is shared. It also drops each default that holds a secret, and returns
/// the names of their variables.
pub fn withhold_secrets(entry: &mut Value, name_for: &mut dyn FnMut(&str, &str) -> String) -> Vec<String> {
    let mut with_defaults = entry.clone();
    replace_texts(&mut with_defaults, &mut |text| WITH_DEFAULT.replace_all(text, "$2").into());
    let mut secrets = Vec::new();
    replace_literals(&mut with_defaults, &mut |_, secret| {
        secrets.push(secret.to_owned());
        HIDDEN.into()
    });

    let mut variables = Vec::new();
    let mut without_secret = |found: &Captures| {
        if !secrets.iter().any(|secret| found[2].contains(secret.as_str())) {
            return found[0].to_owned();
        }
        variables.push(found[1].trim_start_matches("env:").to_owned());
        format!("${{{}}}", &found[1])
    };
    replace_texts(entry, &mut |text| WITH_DEFAULT.replace_all(text, &mut without_secret).into());
    replace_literals_outside_defaults(entry, name_for);
    variables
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
    if let Some(Value::String(url)) = entry.get_mut("url") {
        *url = hide_password(url);
    }
    replace_texts(entry, &mut |text| URL.replace_all(text, |url: &Captures| hide_password(&url[0])).into());

    let hide_in_url = |url: &Captures| format!("{}{}", &url[1], hide_long_words(&url[2]));
    replace_texts(entry, &mut |text| URL.replace_all(text, hide_in_url).into());
    replace_defaults(entry, &mut |_| HIDDEN.into());
}

/// A password with a `/` or a `?` in it, or a typo in the scheme, makes a URL that no parser finds the password of.
fn hide_password(url: &str) -> String {
    let Some((before, host)) = url.rsplit_once('@') else { return url.into() };
    let login = match before.split_once('/') {
        Some((scheme, rest)) if scheme.ends_with(':') || !scheme.contains(':') => rest.trim_start_matches('/'),
        _ => before,
    };
    let Some((user, password)) = login.split_once(':') else { return url.into() };

    // In `host:8080/@scope` and `${HOST:-host}/@scope`, the `@` is in the path.
    let is_port =
        password.split_once(['/', '?']).is_some_and(|(port, _)| port.is_empty() || port.parse::<u16>().is_ok());
    let is_in_variable = user.rfind('{') > user.rfind('}');
    if is_port || is_in_variable || password.starts_with("${") || user.contains(['/', '?', '[']) {
        return url.into();
    }
    format!("{}${{{HIDDEN}}}@{host}", &before[..before.len() - password.len()])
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(key: &str, text: &str) -> Value {
        let mut entry = json!({key: text});
        hide_secrets(&mut entry);
        entry[key].take()
    }

    #[test]
    fn the_password_of_a_malformed_url_is_hidden() {
        for start in ["https://", "https:/", "https//", ""] {
            for password in ["hunter2", "hunter/2", "hunter?2", "hunter#2", "hunter 2"] {
                let url = format!("{start}me:{password}@host/mcp");
                assert_eq!(shown("url", &url), format!("{start}me:${{hidden}}@host/mcp"), "{url}");
            }
        }
        assert_eq!(shown("command", "srv postgres://me:hunter/2@db/x"), "srv postgres://me:${hidden}@db/x");
    }

    #[test]
    fn an_at_sign_in_a_path_stays() {
        for url in [
            "https://host/@scope/mcp",
            "https://host:8080/@scope/mcp",
            "https://host:/@other.invalid/mcp",
            "https://[::1]/@scope",
            "https://host/a:b@c",
            "https://${env:HOST}/@scope",
            "https://host:${PORT}/@scope",
            "https://me:${PASSWORD}@host",
        ] {
            assert_eq!(shown("url", url), url);
        }
    }
}
