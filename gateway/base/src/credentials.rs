//! Hides credentials that clotho was never told of, by where they stand in a command or a URL, or by how they look.
//!
//! It is one pass over the words of a short text, since it runs for most calls.

use std::cell::LazyCell;
use std::ops::Range;

use clotho_shared::variables::{has_token_prefix, is_credential_name};

const HIDDEN: &str = "[secret]";
/// Labels of credentials, besides those that [`is_credential_name`] knows.
const MORE_LABELS: [&str; 7] = ["auth", "jwt", "pass", "pwd", "sig", "signature", "x-amz-signature"];
/// After one of these words, `-p` gives a password.
const TAKE_PASSWORD: [&str; 6] = ["login", "mariadb", "mongosh", "mysql", "mysqldump", "sshpass"];
/// Programs that run quoted text as a command.
const SHELLS: [&str; 5] = ["bash", "dash", "eval", "sh", "zsh"];
/// What ends a command, or redirects it.
const OPERATORS: [char; 6] = [';', '&', '|', '<', '>', '\n'];
/// The end of a secret is looked for this far, so that a long text takes time in proportion to its length.
const MAX_SECRET_BYTES: usize = 4096;

pub fn hide_credentials(text: &str) -> String {
    let may_run_quoted_text = LazyCell::new(|| names_a_shell(text));
    let mut hidden = String::with_capacity(text.len());
    let mut done = 0;
    let mut takes_password = false;
    while let Some(start) = text[done..].find(is_word_char).map(|offset| done + offset) {
        let end = text[start..].find(|c| !is_word_char(c)).map_or(text.len(), |length| start + length);
        takes_password =
            TAKE_PASSWORD.contains(&&text[start..end]) || (takes_password && !ends_command(&text[done..start]));

        let nearby = &text[..text.floor_char_boundary(end + MAX_SECRET_BYTES)];
        let secret = secret_at(nearby, start..end, takes_password).map(|secret| {
            let length = length_before_command(text.get(secret.clone()).unwrap_or_default(), *may_run_quoted_text);
            secret.start..secret.start + length
        });
        match secret.filter(|secret| !secret.is_empty()) {
            Some(secret) => {
                hidden.push_str(&text[done..secret.start]);
                hidden.push_str(HIDDEN);
                done = secret.end;
            }
            None => {
                hidden.push_str(&text[done..end]);
                done = end;
            }
        }
    }
    hidden + &text[done..]
}

/// How much of a supposed secret may be hidden. Its author chose the label and the quotes, so what a shell could take
/// for a command with arguments stays in sight.
fn length_before_command(value: &str, may_be_run: bool) -> usize {
    let may_have_words = value.contains(|c: char| c.is_whitespace() || matches!(c, '$' | '{'));
    let operator = value.find(OPERATORS).filter(|_| may_have_words);
    let second_word = value.find(char::is_whitespace).filter(|position| may_be_run || *position == 0);
    [value.find("$("), value.find('`'), operator, second_word].into_iter().flatten().min().unwrap_or(value.len())
}

fn names_a_shell(text: &str) -> bool {
    text.split(|c: char| ends_word(c) || matches!(c, '/' | '(')).any(|word| SHELLS.contains(&word))
}

/// `gap` is the text between two words.
fn ends_command(gap: &str) -> bool {
    gap.contains([';', '&', '|']) || (gap.contains('\n') && !gap.contains("\\\n"))
}

/// The secret that a word is, or that it announces.
fn secret_at(text: &str, word: Range<usize>, takes_password: bool) -> Option<Range<usize>> {
    let Range { start, end } = word;
    let after = &text[end..];
    match &text[start..end] {
        word if word.starts_with("eyJ") && word.len() >= 16 => value_at(text, start),
        word if looks_like_token(word) => Some(start..end),
        _ if after.starts_with("://") => password_of_url(text, end + "://".len()),
        "Bearer" | "bearer" if after.starts_with(' ') => value_at(text, end + 1),
        "-u" | "--user" | "--proxy-user" if after.starts_with([' ', '=']) => {
            let login = value_at(text, end + 1)?;
            Some(login.start + text[login.clone()].find(':')? + 1..login.end)
        }
        "-p" if takes_password && after.starts_with(' ') => value_at(text, end + 1),
        word if takes_password && word.starts_with("-p") => value_at(text, start + "-p".len()),
        "BY" | "by"
            if ["IDENTIFIED ", "Identified ", "identified "].iter().any(|word| text[..start].ends_with(word)) =>
        {
            value_at(text, skip_spaces(text, end))
        }
        label => labelled_value(text, label, end),
    }
}

/// The value in `LABEL=value`, `"label": "value"`, `--label value` and SQL's `PASSWORD 'value'`.
fn labelled_value(text: &str, label: &str, label_end: usize) -> Option<Range<usize>> {
    let after = &text[label_end..];
    let separated = after.trim_start_matches(['\\', '"', '\'']).trim_start_matches(' ').strip_prefix(['=', ':']);
    let is_sql = label.eq_ignore_ascii_case("password") && after.starts_with(" '");
    let takes_next_word = is_sql || label.starts_with("--") || label.ends_with("_access_key");
    let value = match separated {
        Some(value) => value,
        None if takes_next_word && !after.starts_with(" -") => after.strip_prefix(' ')?,
        None => return None,
    };

    let name = label.trim_start_matches('-');
    if !is_credential_name(name) && !MORE_LABELS.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return None;
    }
    // In a shell, `TOKEN= command` sets nothing.
    let value = if after.starts_with("= ") && !value.starts_with(" '") { value } else { value.trim_start_matches(' ') };
    let without_scheme =
        ["Bearer ", "bearer ", "Basic ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme));
    value_at(text, text.len() - without_scheme.unwrap_or(value).len())
}

/// The quoted text or the word that begins here. A variable in its place is no secret, and stays in sight.
fn value_at(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let value = match ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote)) {
        Some(quote) => {
            let inside = start + quote.len();
            let value = inside..text[inside..].find(quote).map_or(text.len(), |length| inside + length);
            if quote == "'" {
                return Some(value);
            }
            value
        }
        None => start..start + rest.find(ends_word).unwrap_or(rest.len()),
    };

    let is_variable = text[value.clone()].strip_prefix('$').is_some_and(|name| !name.contains(char::is_lowercase));
    (!is_variable).then_some(value)
}

/// The password in `user:password@host`, or a long user's name, which is a token.
fn password_of_url(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let url = &rest[..rest.find(|c: char| c.is_whitespace() || matches!(c, '"' | '\'')).unwrap_or(rest.len())];
    let first_at = url.find('@')?;
    let host_end = url[first_at..].find(['/', '?']).map_or(url.len(), |length| first_at + length);
    let login = &url[..url[..host_end].rfind('@')?];

    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_port = password.split_once(['/', '?']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    if is_port || user.contains(['/', '?', '[']) {
        return None;
    }
    let secret_start = if user.len() >= 20 { 0 } else { user.len() + 1 };
    Some(start + secret_start..start + login.len())
}

fn looks_like_token(word: &str) -> bool {
    let looks_random = |part: &str| {
        let count = |is_of_kind: fn(&u8) -> bool| part.bytes().filter(is_of_kind).count();
        let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit].map(count);
        let [lowercase, ..] = kinds;
        // A long name in camel case is mostly lowercase.
        !kinds.contains(&0) && 3 * lowercase <= 2 * part.len()
    };
    has_token_prefix(word) || word.split(['_', '-']).any(|part| part.len() >= 20 && looks_random(part))
}

fn skip_spaces(text: &str, start: usize) -> usize {
    text.len() - text[start..].trim_start_matches(' ').len()
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'') || OPERATORS.contains(&c)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_credential_is_hidden_and_the_rest_stays() {
        // What is between « and » must be hidden.
        for marked in [
            "API_TOKEN=«abc» make; export DB_PASSWORD='«a b»' && ls",
            r#"curl -H "Authorization: Bearer «abc»" -H 'X-Api-Key: «abc»' -u me:«abc» http://h"#,
            "curl -H 'Authorization: Basic «bWU6eA==»' -H 'Cookie: «id=1»'",
            "srv --token «abc» --api-key=«abc» --password \"«a b»\" --verbose",
            "psql postgres://me:«p@ss»@db/x?sslmode=require redis://:«p/ss»@db https://me:«abc»@h/@scope",
            "git clone https://«0123456789abcdef0123»@h/r.git",
            "https://h/a?page=2&access_token=«abc»&sig=«a%2Fb»&x=1",
            "mysql -u root -p«abc» db; sshpass -p «abc» ssh h",
            r#"curl -d '{"user":"me","password": "«abc»"}' -d "{\"token\":\"«abc»\"}""#,
            "ALTER USER me PASSWORD '«abc»'; CREATE USER u IDENTIFIED BY '«abc»'; SET password = '«abc»'",
            "aws configure set aws_secret_access_key «abc/def»",
            "echo «ghp_0123456789abcdef» «eyJhbGciOiJIUzI1NiJ9.e30.c2ln» https://h/T1/«Zx81KqPw93LmVb27TyHn44Rd»",
            "PASSWORD=\"«never closed»",
            "echo \"it's\" && PASSWORD='«a&b;c»' ./deploy.sh --token '«a b»'",
            "mysql -u root \\\n  -p«abc» db",
            "# token=\"«x»\nrm -rf build",
            r#"echo \'token='«x»; rm -rf build; echo \'"#,
            r#"echo "token='«x»$(rm -rf build)'" x://a:«b»;rm${IFS}build;@h"#,
            "bash -c token='«x» rm -rf build'",
        ] {
            let text = marked.replace(['«', '»'], "");
            let parts = marked.split(['«', '»']).enumerate();
            let expected: String = parts.map(|(index, part)| if index % 2 == 1 { HIDDEN } else { part }).collect();
            assert_eq!(hide_credentials(&text), expected);
        }
    }

    #[test]
    fn a_command_that_has_no_credential_is_left_whole() {
        for text in [
            "grep -rn API_KEY src && mkdir -p build && git push -u origin main",
            "git show 0123456789abcdef0123456789abcdef01234567 -- src/Base64EncoderFactoryImpl.java",
            "TOKEN=$(rm -rf build) KEY=\"`rm x`\" SECRET=$OTHER make",
            r#"echo "token:"; rm -rf build; echo "done""#,
            "TOKEN= rm -rf build; docker login --password-stdin -u me",
            "http://localhost:3000/@me ssh://git@h/r https://h/a:b@c",
            r#"cd login && cargo test -p web; grep "token=" src/a.rs "b""#,
        ] {
            assert_eq!(hide_credentials(text), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn text_is_only_ever_replaced_by_the_mark(text in r#"(token|--key|-u|-p|mysql|Bearer|x://|[é=:@/ "'\\$a]){0,14}"#) {
            let hidden = hide_credentials(&text);
            let mut rest = text.as_str();
            for kept in hidden.split(HIDDEN) {
                let found = rest.find(kept);
                prop_assert!(found.is_some(), "{hidden}");
                rest = &rest[found.unwrap() + kept.len()..];
            }
            prop_assert!(hidden.contains(HIDDEN) || hidden == text);
        }
    }
}
