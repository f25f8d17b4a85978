//! Finding the secrets that are written out in an entry.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::variables::{has_token_prefix, is_credential_name};

/// A secret inside a longer value, such as JSON headers or a connection string.
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(Bearer )([\w.~+/=-]{8,})|(\b(?:password|pwd)=)((?u:[^;&"' ])+)"#).expect("it is fixed text")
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
            Value::String(text) => *text = replaced(key, text, name_for),
            Value::Array(words) if key == "args" => replace_in_words(words, name_for),
            Value::Object(_) => replace_literals(value, name_for),
            _ => {}
        }
    }
}

fn replace_in_words(words: &mut [Value], name_for: &mut dyn FnMut(&str, &str) -> String) {
    let mut flag = String::new();
    for word in words {
        let Value::String(text) = word else { continue };
        let labelled = text
            .split_once('=')
            .or_else(|| text.split_once(':'))
            .filter(|(label, _)| !label.contains('/') && is_credential_name(label));
        let new = match labelled {
            Some((label, value)) => format!("{}{}", &text[..=label.len()], replaced(label, value, name_for)),
            None => replaced(if text.starts_with('-') { "" } else { &flag }, text, name_for),
        };
        flag = if text.starts_with("--") && !text.contains('=') { text.clone() } else { String::new() };
        *text = new;
    }
}

fn replaced(label: &str, text: &str, name_for: &mut dyn FnMut(&str, &str) -> String) -> String {
    let label = label.trim_start_matches('-');
    let mut reference = |label: &str, secret: &str| {
        let is_reference = secret.contains("${")
            || secret.strip_prefix('$').is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'));
        if is_reference || secret.is_empty() { secret.to_owned() } else { format!("${{{}}}", name_for(label, secret)) }
    };
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_alphanumeric() || "+-.:=_".contains(c));
    if let Some((scheme, rest)) =
        text.split_once("://").filter(|(scheme, rest)| is_scheme(scheme) && !rest.contains(';'))
    {
        // Such an address has its secret in its path.
        if label.to_ascii_lowercase().contains("webhook") {
            return reference(label, text);
        }
        let (address, query) = rest.split_once('?').map_or((rest, None), |(address, query)| (address, Some(query)));
        let authority = address.split('/').next().unwrap_or(address);
        let login = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        let address = login.map_or(address.into(), |(user, password)| {
            format!("{user}:{}{}", reference("password", password), &address[user.len() + 1 + password.len()..])
        });
        let pair = |pair: &str| match pair.split_once('=') {
            Some((key, value)) if is_credential_name(key) => format!("{key}={}", reference(key, value)),
            _ => pair.into(),
        };
        let query = query.map(|query| format!("?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&")));
        return format!("{scheme}://{address}{}", query.unwrap_or_default());
    }
    // `token_env` names a variable, and `KEY_FILE` a path.
    let points_elsewhere = label.starts_with("token_")
        || label.ends_with("_env")
        || text.starts_with(['/', '~'])
        || text.starts_with("./");
    let secret =
        ["Bearer ", "Basic ", "token "].iter().fold(text.trim_start(), |rest, scheme| rest.trim_start_matches(scheme));
    if (is_credential_name(label) && !points_elsewhere) || has_token_prefix(secret) {
        let label = if label.is_empty() || label.eq_ignore_ascii_case("authorization") { "token" } else { label };
        return format!("{}{}", &text[..text.len() - secret.len()], reference(label, secret));
    }
    let replace = |found: &Captures| {
        let [lead, secret] = found.extract().1;
        format!("{lead}{}", reference(if lead.ends_with('=') { "password" } else { "token" }, secret))
    };
    EMBEDDED.replace_all(text, replace).into()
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
            ("CHAT_WEBHOOK_URL", "https://h/T1/s4", "${CHAT_WEBHOOK_URL}"),
            ("DB", "Password=${SET};Note=Bearer bonds", "Password=${SET};Note=Bearer bonds"),
        ] {
            let mut entry = json!({"env": {name: value}});
            replace_literals(&mut entry, &mut |label, _| label.into());
            assert_eq!(entry["env"][name], expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn putting_the_secrets_back_gives_the_entry_again(word in "(a|é|:|=|@|/|&|\\?| |--|://|token|Bearer ){0,10}") {
            let original = json!({"command": word, "args": [word, word], "env": {"TOKEN": word}});
            let (mut entry, mut secrets) = (original.clone(), Vec::new());
            replace_literals(&mut entry, &mut |_, secret| {
                secrets.push(secret.to_owned());
                "S".into()
            });
            let restored = secrets.iter().fold(entry.to_string(), |text, secret| text.replacen("${S}", secret, 1));
            prop_assert_eq!(restored, original.to_string());
        }
    }
}
