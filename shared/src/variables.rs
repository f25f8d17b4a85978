//! Environments, and the expansion of `${VAR}` in config values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Secret;
use crate::text::first_free_name;

/// Variables by name. Any of them may be a credential.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, Secret>);

impl Environment {
    /// This process's variables, except any that are not Unicode.
    pub fn current() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(as_text).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose)
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), Secret::new(value));
    }

    /// Sets the preferred name, numbered if it holds another value, and returns that name.
    pub fn reserve(&mut self, preferred: &str, value: &str) -> String {
        let name = first_free_name(preferred, |name| self.get(name).is_none_or(|existing| existing == value));
        self.set(&name, value);
        name
    }

    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), Secret::new(value))).collect())
    }
}

/// Whether a variable's or a header's name suggests that its value is a credential.
pub fn is_credential_name(name: &str) -> bool {
    const ENDINGS: [&str; 8] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "KEY", "COOKIE", "DSN"];
    const WORDS: [&str; 4] = ["PAT", "CREDENTIAL", "CREDENTIALS", "AUTHORIZATION"];
    let name = name.to_ascii_uppercase().replace('-', "_");
    let is_credential_word = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    name.split('_').any(is_credential_word) || name.ends_with("_PASS") || name.ends_with("_PWD")
}

/// Whether a text begins as some widely used tokens do.
pub fn has_token_prefix(text: &str) -> bool {
    const PREFIXES: [&str; 8] = ["ghp_", "gho_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-"];
    text.len() >= 16 && PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

/// People paste the secret where its variable's name belongs, and a name is printed in errors.
pub fn check_names_a_variable(key: &str, given: &str) -> Result<(), String> {
    let looks_random = |part: &str| {
        part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit()) && part.contains(char::is_lowercase)
    };
    if is_variable_name(given) && !has_token_prefix(given) && !given.split('_').any(looks_random) {
        return Ok(());
    }
    Err(format!("`{key}` takes the name of a variable, not a value; store the value with `clotho secret set NAME`"))
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ExpandError {
    #[error("the variable {0} is not set; export it, or run `clotho secret set {0}`")]
    Unset(String),
    #[error(
        "${{input:{0}}} is a value that only an editor can ask for; write ${{NAME}} in its place, and run `clotho secret set NAME`"
    )]
    EditorInput(String),
}

/// Expands `${VAR}`, `$VAR`, `${VAR:-default}`, `${env:VAR}` and `${optional:VAR}`. An unset bare `$word` stays as
/// typed, because passwords contain dollars.
pub fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String, ExpandError> {
    let mut expanded = String::with_capacity(text.len());
    let last_brace = text.rfind('}').unwrap_or_default();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let is_closed = text.len() - after.len() < last_brace;
        let braced = after.strip_prefix('{').filter(|_| is_closed).and_then(|inner| inner.split_once('}'));
        if let Some((reference, tail)) = braced {
            expanded.push_str(&expand_reference(reference, &mut lookup)?);
            rest = tail;
            continue;
        }

        let word_length = after.find(|c: char| !is_name_char(c)).unwrap_or(after.len());
        let (word, tail) = after.split_at(word_length);
        let value = if is_variable_name(word) { lookup(word) } else { None };
        expanded.push_str(&value.unwrap_or_else(|| format!("${word}")));
        rest = tail;
    }
    Ok(expanded + rest)
}

fn expand_reference(reference: &str, lookup: &mut impl FnMut(&str) -> Option<String>) -> Result<String, ExpandError> {
    if let Some(input) = reference.strip_prefix("input:") {
        return Err(ExpandError::EditorInput(input.into()));
    }
    if let Some(name) = reference.strip_prefix("optional:").filter(|name| is_variable_name(name)) {
        return Ok(lookup(name).unwrap_or_default());
    }
    let reference = reference.strip_prefix("env:").filter(|name| !name.starts_with('-')).unwrap_or(reference);
    match reference.split_once(":-") {
        Some(("", text)) => Ok(text.into()),
        Some((name, default)) => Ok(lookup(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into())),
        None => lookup(reference).ok_or_else(|| ExpandError::Unset(reference.into())),
    }
}

/// Writes text so that it means itself in an entry, whatever is put before or after it. A variable with no name is
/// never set, so `${:-$}` is a dollar sign.
pub fn literal(text: &str) -> String {
    let text = text.replace('$', "${:-$}");
    match text.strip_prefix('~') {
        Some(rest) => format!("${{:-~}}{rest}"),
        None => text,
    }
}

/// The variable, if the whole text is `${optional:VAR}`. Such a member of `env` is left out while that is unset,
/// since many programs do not take an empty variable for an unset one.
pub fn as_optional(text: &str) -> Option<&str> {
    text.strip_prefix("${optional:")?.strip_suffix('}').filter(|name| is_variable_name(name))
}

/// The names of the variables that a text refers to.
pub fn referenced_by(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    _ = expand(text, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names
}

/// Whether clotho fills this variable in, so that it comes from no environment or store.
pub fn is_built_in(name: &str) -> bool {
    matches!(name, "workspaceFolder" | "userHome")
}

/// Whether a text cannot be expanded without this variable.
pub fn is_required_by(text: &str, variable: &str) -> bool {
    let expanded = expand(text, |name| (name != variable).then(String::new));
    matches!(expanded, Err(ExpandError::Unset(_)))
}

/// The variable for a secret that has this label in a server's entry.
pub fn secret_name(server: &str, label: &str) -> String {
    as_variable_name(&format!("MCP_{server}_{label}"))
}

/// Any text, in capitals and with `_` for what a variable's name cannot have.
pub fn as_variable_name(text: &str) -> String {
    text.to_ascii_uppercase().replace(|c| !is_name_char(c), "_")
}

pub fn is_variable_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn with_word(text: &str) -> Result<String, ExpandError> {
        expand(text, |name| match name {
            "WORD" => Some("$EMPTY hello".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        })
    }

    #[test]
    fn every_spelling_expands_once() {
        for text in ["$WORD", "${WORD}", "${env:WORD}", "${WORD:-other}", "${env:WORD:-other}", "${optional:WORD}"] {
            assert_eq!(with_word(&format!("<{text}>")).unwrap(), "<$EMPTY hello>");
        }
        assert_eq!(with_word("${EMPTY:-a}${MISSING:-b}${EMPTY}").unwrap(), "ab");
    }

    #[test]
    fn only_a_braced_variable_must_be_set() {
        assert_eq!(with_word("pa$$word $1 ${ $").unwrap(), "pa$$word $1 ${ $");
        assert_eq!(with_word("${MISSING}"), Err(ExpandError::Unset("MISSING".into())));
    }

    #[test]
    fn a_credential_is_recognised_by_its_name() {
        assert!(["DB_PASS", "MYSQL_PWD", "x-api-key", "SSH_PASSPHRASE"].into_iter().all(is_credential_name));
        assert!(!["PWD", "OLDPWD", "BYPASS", "PASS_THROUGH"].into_iter().any(is_credential_name));
    }

    #[test]
    fn a_pasted_value_is_not_taken_for_a_name() {
        let is_name = |given| check_names_a_variable("k", given).is_ok();
        assert!(["GITHUB_TOKEN", "my_key_2", "S3_ACCESS_KEY_FOR_EU_WEST_1"].into_iter().all(is_name));
        assert!(!["sk-1", "ghp_abcdefghijklmnop", "gsk_4fT9a0b1c2d3e4f5g6", "${KEY}", ""].into_iter().any(is_name));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_without_a_closed_brace_or_a_set_variable_is_unchanged(text in "[a-zé${:\\- ]{0,30}") {
            prop_assert_eq!(with_word(&text).unwrap(), text);
        }

        #[test]
        fn literal_pieces_name_no_variable(pieces in prop::collection::vec("(\\$|\\{|\\}|~|:-|WORD|env:|é){0,6}", 0..4)) {
            let written: String = pieces.iter().map(|piece| literal(piece)).collect();
            prop_assert!(referenced_by(&written).is_empty() && !written.starts_with('~'));
            prop_assert_eq!(with_word(&written).unwrap(), pieces.concat());
        }

        #[test]
        fn any_text_gives_a_secret_a_valid_name(server in "\\PC{0,9}", label in "\\PC{0,9}") {
            prop_assert!(is_variable_name(&secret_name(&server, &label)));
        }

        #[test]
        fn a_value_is_inserted_as_it_is(before in "[^$]{0,9}", value in "\\PC{0,20}", after in "[^$]{0,9}") {
            let expanded = expand(&format!("{before}${{X}}{after}"), |_| Some(value.clone()));
            prop_assert_eq!(expanded.unwrap(), format!("{before}{value}{after}"));
        }
    }
}
