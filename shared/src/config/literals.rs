//! Finding the secrets that are written out in an entry.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::variables::{has_token_prefix, is_credential_name, is_variable_name};

/// The patterns of a secret inside a longer value: in a URL, in JSON, in a connection string, in a shell's command.
/// The first group of each is the text before the secret, and the last group that matches is the secret.
static EMBEDDED: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    [
        r#"(://[^\s:/?"']*:)([^\s/?"]+)@"#,
        r#"([?&][[:word:]-]+=)([^\s&#"']+)"#,
        r"(Bearer )([[:word:].~+/=-]{8,})",
        r#"((?i-u:\b(?:password|pwd))=)(?:'([^']+)'|"([^"]+)"|\{([^}]+)\}|([^\s;"']+))"#,
        r"(://)([[:word:]-]{20,})@",
        r#"("[[:word:]-]{4,}": ?")(?:Basic )?([^\s"\\]{8,})""#,
        r#"( --[[:word:]-]+[ =]| [A-Z0-9_]+=)([[:word:]][[:word:].~+/=-]{7,})"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// Puts `${NAME}` in place of each secret. `name_for` is given a label and the value.
pub fn replace_literals(entry: &mut Value, name_for: &mut dyn FnMut(&str, &str) -> String) {
    let Some(entry) = entry.as_object_mut() else { return };
    for (key, value) in entry {
        match value {
            Value::String(text) if key == "command" => {
                let mut words: Vec<_> = text.split(' ').map(Value::from).collect();
                replace_in_words(&mut words, name_for);
                *text = words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
            }
            Value::String(text) => *text = replace_in_text(key, text, name_for),
            Value::Array(words) if key == "args" || key == "command" => replace_in_words(words, name_for),
            Value::Array(items) => items.iter_mut().for_each(|item| replace_literals(item, name_for)),
            Value::Object(_) => replace_literals(value, name_for),
            _ => {}
        }
    }
}

fn replace_in_words(words: &mut [Value], name_for: &mut dyn FnMut(&str, &str) -> String) {
    let mut flag = String::new();
    let mut is_script = false;
    for word in words {
        let Value::String(text) = word else { continue };
        let labelled = text
            .split_once('=')
            .or_else(|| text.split_once(':'))
            .filter(|(label, _)| !label.contains(['/', '{']) && is_credential_name(label));
        let new = match labelled {
            // In `sh -c "KEY=value srv"`, the command after the value is no part of the secret.
            Some(_) if is_script && text.contains(' ') => {
                replace_in_text("", &format!(" {text}"), name_for).split_off(1)
            }
            Some((label, value)) => format!("{}{}", &text[..=label.len()], replace_in_text(label, value, name_for)),
            None => replace_in_text(if text.starts_with('-') { "" } else { &flag }, text, name_for),
        };
        flag = if text.starts_with("--") && !text.contains('=') { text.clone() } else { String::new() };
        is_script = matches!(text.as_str(), "-c" | "-lc" | "-ic" | "-ec");
        *text = new;
    }
}

fn replace_in_text(label: &str, text: &str, name_for: &mut dyn FnMut(&str, &str) -> String) -> String {
    let label = label.trim_start_matches('-');
    let mut secret = text.trim_start();
    for scheme in ["Bearer ", "Basic ", "token "] {
        secret = secret.trim_start_matches(scheme);
    }
    if is_secret(label, secret) {
        let label = if label.is_empty() || label.eq_ignore_ascii_case("authorization") { "token" } else { label };
        return format!("{}{}", &text[..text.len() - secret.len()], reference(label, secret, name_for));
    }

    let mut text = text.to_owned();
    // Few values could match, and compiling the patterns costs time and memory.
    if !text.contains(['@', '=', '"']) && !text.contains("Bearer ") && !text.contains(" --") {
        return text;
    }
    for pattern in EMBEDDED.iter() {
        text = pattern.replace_all(&text, |found: &Captures| replace_embedded(found, name_for)).into_owned();
    }
    text
}

/// The text that replaces one match of an [`EMBEDDED`] pattern.
fn replace_embedded(found: &Captures, name_for: &mut dyn FnMut(&str, &str) -> String) -> String {
    let whole = found.get_match();
    let prefix = &found[1];
    let secret = found.iter().flatten().last().unwrap_or(whole);
    let label = match prefix.strip_prefix(['?', '&']).map(|key| key.trim_end_matches('=')) {
        Some(key) => is_credential_name(key).then_some(key),
        None if prefix == "Bearer " => (!secret.as_str().chars().all(char::is_lowercase)).then_some("token"),
        None if prefix == "://" => Some("token"),
        None if prefix.starts_with([' ', '"']) => {
            let name = prefix.trim_matches([' ', '"', ':', '=', '-']);
            is_secret(name, secret.as_str()).then_some(name)
        }
        None => Some("password"),
    };
    let Some(label) = label else { return whole.as_str().into() };

    let before = &whole.as_str()[..secret.start() - whole.start()];
    let after = &whole.as_str()[secret.end() - whole.start()..];
    format!("{before}{}{after}", reference(label, secret.as_str(), name_for))
}

/// Whether the whole of a value is a secret.
fn is_secret(label: &str, value: &str) -> bool {
    // A key may be pasted where its path or its variable's name belongs.
    if label.starts_with("private_key") && super::OAuth::check_key_path(value).is_err() {
        return true;
    }
    if value.contains("://") {
        // These addresses have their secret in the path, or for the user's name.
        let label = label.to_ascii_lowercase();
        let ends_in_a_key = value.rsplit('/').next().is_some_and(|last| last.len() >= 16);
        return label.ends_with("dsn") || (label.contains("webhook") && ends_in_a_key);
    }
    // `token_env` names a variable, and `KEY_FILE` a path.
    let points_elsewhere = (label.starts_with("token_") && label != "token_secret")
        || matches!(label, "private_key_file" | "key_id")
        || label.ends_with("_env")
        || is_path(value);
    // `AUTH` may also name a method, such as `oauth2`.
    let last_word = label.rsplit(['_', '-']).next().unwrap_or_default().to_ascii_lowercase();
    let is_auth = matches!(last_word.as_str(), "auth" | "authentication" | "jwt");
    let is_credential = is_credential_name(label) || (is_auth && value.len() >= 12 && value.contains(char::is_numeric));
    (is_credential && !points_elsewhere && !matches!(value, "true" | "false")) || has_token_prefix(value)
}

/// One Base64 key in 64 starts with a slash too.
fn is_path(value: &str) -> bool {
    let looks_random = |part: &str| {
        part.len() >= 12
            && [char::is_uppercase, char::is_lowercase, char::is_numeric].into_iter().all(|is| part.contains(is))
    };
    let is_base64 = value.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    let is_key = is_base64 && value.split('/').any(looks_random);
    (value.starts_with('/') && !is_key) || value.starts_with("~/") || value.starts_with("./")
}

fn reference(label: &str, secret: &str, name_for: &mut dyn FnMut(&str, &str) -> String) -> String {
    let is_variable = |name: &str| is_variable_name(name) && !name.contains(char::is_lowercase);
    let is_reference = secret.contains("${") || secret.strip_prefix('$').is_some_and(is_variable);
    if secret.is_empty() || is_reference {
        return secret.into();
    }
    format!("${{{}}}", name_for(label, secret))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_secret_is_found_and_nothing_else() {
        let mut entry = json!({
            "command": "srv --token s1 --verbose",
            "args": ["--api-key=s2", "postgres://me:s3@db/x?ssl=1&apikey=s4", "--header", "Authorization: Bearer s5", "--key-file", "/k"],
            "env": {"API_KEY": "s6", "OTHER": "ghp_0123456789abcdef", "DB_TOKEN": "${SET}", "REGION": "eu"},
            "auth": {"type": "token", "token_env": "NAME"},
        });
        replace_literals(&mut entry, &mut |label, value| format!("{label}:{}", &value[..2]));
        let expected = json!({
            "command": "srv --token ${token:s1} --verbose",
            "args": ["--api-key=${api-key:s2}", "postgres://me:${password:s3}@db/x?ssl=1&apikey=${apikey:s4}", "--header", "Authorization: Bearer ${token:s5}", "--key-file", "/k"],
            "env": {"API_KEY": "${API_KEY:s6}", "OTHER": "${OTHER:gh}", "DB_TOKEN": "${SET}", "REGION": "eu"},
            "auth": {"type": "token", "token_env": "NAME"},
        });
        assert_eq!(entry, expected);
    }

    #[test]
    fn a_secret_inside_a_longer_value_is_found() {
        for (name, value, expected) in [
            (
                "HEADERS",
                r#"{"Authorization": "Bearer ntn_12345", "A": "x://y"}"#,
                r#"{"Authorization": "Bearer ${token}", "A": "x://y"}"#,
            ),
            ("DB", "Server=tcp://h;User=me;Password=sé1;Ssl=1", "Server=tcp://h;User=me;Password=${password};Ssl=1"),
            ("DB", "host=h password=s2 user=me", "host=h password=${password} user=me"),
            ("DB", "jdbc:x://h;user=me;password=s3", "jdbc:x://h;user=me;password=${password}"),
            ("DB", "Password='a b';PWD={c;d};pwd=e&f", "Password='${password}';PWD={${password}};pwd=${password}"),
            (
                "RUN",
                "exec srv x://me:s;4@h/?a=b;c&api_key=s5&d",
                "exec srv x://me:${password}@h/?a=b;c&api_key=${api_key}&d",
            ),
            (
                "CONFIG",
                r#"{"apiKey":"12345678","region":"eu-west-1"}"#,
                r#"{"apiKey":"${apiKey}","region":"eu-west-1"}"#,
            ),
            (
                "RUN",
                "cd x; A_TOKEN=12345678 srv -v --api-key 12345678",
                "cd x; A_TOKEN=${A_TOKEN} srv -v --api-key ${api-key}",
            ),
            ("REPO", "https://0123456789abcdef0123@h/", "https://${token}@h/"),
            ("X_AUTH", "Basic bWU6c2VzYW1l", "Basic ${X_AUTH}"),
            ("X_JWT", "eyJhbGciOi.e30.c2ln", "${X_JWT}"),
            ("ACCESS_KEY", "/K7MDENG+bPxRfiCY/a", "${ACCESS_KEY}"),
            ("PASSWORD", "~sesame", "${PASSWORD}"),
            ("CHAT_WEBHOOK_URL", "https://h/T1/0123456789abcdef", "${CHAT_WEBHOOK_URL}"),
        ] {
            let mut entry = json!({"env": {name: value}});
            replace_literals(&mut entry, &mut |label, _| label.into());
            assert_eq!(entry["env"][name], expected);
        }
    }

    #[test]
    fn a_script_that_starts_with_a_secret_keeps_its_command() {
        let mut entry = json!({"args": ["-c", "API_KEY=12345678 srv --stdio", "-e", "API_KEY=two words"]});
        replace_literals(&mut entry, &mut |label, _| label.into());
        assert_eq!(entry["args"], json!(["-c", "API_KEY=${API_KEY} srv --stdio", "-e", "API_KEY=${API_KEY}"]));
    }

    #[test]
    fn references_and_ordinary_text_are_left() {
        let original = json!({"args": ["--pass-env", "HOME", "Use Bearer authentication", "http://h:80/a@b", "${API_KEY:-none}"], "env": {
            "RUN": "srv --token $(cat file) --key-file /etc/some.key", "AUTH": "oauth2",
            "A_KEY": "/Users/Me2/secrets/key", "B_KEY": "~/key",
            "DB": "Password=${SET};Pwd=$DB_PASS2", "USE_TOKEN": "true", "WEBHOOK_BASE_URL": "http://localhost:3000",
        }});
        let mut entry = original.clone();
        replace_literals(&mut entry, &mut |label, _| label.into());
        assert_eq!(entry, original);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn putting_the_secrets_back_gives_the_entry_again(word in "(a|é|:|=|@|/|&|\\?| |--|://|token|Bearer |pwd|;|'){0,12}") {
            let original = json!({"command": word, "args": [word, word], "env": {"TOKEN": word}});
            let mut entry = original.clone();
            let mut secrets = Vec::new();
            replace_literals(&mut entry, &mut |_, secret| {
                secrets.push(secret.to_owned());
                secrets.len().to_string()
            });
            let mut restored = entry.to_string();
            for (number, secret) in (1..).zip(&secrets) {
                restored = restored.replace(&format!("${{{number}}}"), secret);
            }
            prop_assert_eq!(restored, original.to_string());
        }
    }
}
