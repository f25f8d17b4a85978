//! Keeps known secrets out of logs and messages.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use clotho_shared::json::{Json, string_length};
use clotho_shared::text::{one_line, printable};
use parking_lot::Mutex;

/// Shorter values would redact ordinary words.
const MIN_LENGTH: usize = 6;
/// Tokens rotate, and a server has no reason to repeat one from long ago.
const MAX_ROTATING: usize = 8;

static GENERATION: AtomicU64 = AtomicU64::new(0);

/// It grows whenever any redactor learns a secret, so a redactor that was joined from others can be kept until then.
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

/// Redacts known secrets in text from a server or an issuer, before it is logged or shown.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    fixed: HashSet<String>,
    rotating: VecDeque<String>,
}

impl Redactor {
    /// For text from elsewhere, such as a file. There, the password `postgres` is more likely a word.
    pub fn for_external_text<'a>(others: impl Iterator<Item = &'a Self>, more: impl Iterator<Item = &'a str>) -> Self {
        let joined = Self::default();
        for secret in more {
            joined.insert(secret);
        }
        for other in others {
            let known = other.0.lock();
            for secret in known.fixed.iter().chain(&known.rotating) {
                joined.insert(secret);
            }
        }
        joined.0.lock().fixed.retain(|secret| !could_be_ordinary(secret));
        joined
    }

    pub fn hide(&self, secret: &str) {
        if self.insert(secret) {
            GENERATION.fetch_add(1, Ordering::Release);
        }
    }

    /// Returns whether the secret is new.
    fn insert(&self, secret: &str) -> bool {
        // A secret of several lines is logged one line at a time.
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_LENGTH);
        let mut known = self.0.lock();
        let count = known.fixed.len();
        for line in lines {
            // Text is often JSON, where a quote or a backslash in the secret is escaped.
            let quoted = Json::of(line).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            known.fixed.insert(line.into());
            known.fixed.insert(escaped.into());
        }
        known.fixed.len() > count
    }

    /// Hides a token that will be replaced by others.
    pub fn hide_rotating(&self, secret: &str) {
        let mut known = self.0.lock();
        if secret.len() >= MIN_LENGTH && !known.rotating.iter().any(|old| old == secret) {
            known.rotating.push_front(secret.into());
            known.rotating.truncate(MAX_ROTATING);
            GENERATION.fetch_add(1, Ordering::Release);
        }
    }

    pub fn apply(&self, text: &str) -> String {
        let known = self.0.lock();
        let mut secrets: Vec<_> =
            known.fixed.iter().chain(&known.rotating).filter(|secret| text.contains(*secret)).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let mut redacted = text.to_owned();
        for secret in secrets {
            redacted = redacted.replace(secret, "[secret]");
        }
        redacted
    }

    pub fn apply_to_json(&self, json: &Json) -> Json {
        replace_text(json, |text| self.apply(text))
    }

    /// Foreign text as it may appear in an error: without secrets, and on one short line.
    pub fn quote(&self, text: &str) -> String {
        // Taking out colours or the NULs of UTF-16 can join the pieces of a secret.
        one_line(&self.apply(&printable(&self.apply(text))), 400)
    }
}

/// Passes each key, string and number through `replace`, however it is escaped. What that leaves alone stays as it
/// was written, and the result is still JSON.
pub fn replace_text(json: &Json, replace: impl Fn(&str) -> String) -> Json {
    let mut rest = json.as_bytes();
    let mut replaced = Vec::with_capacity(rest.len());
    while let Some(first) = rest.first() {
        let length = match first {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => rest.iter().position(|byte| !b"+-.eE0123456789".contains(byte)),
            _ => Some(1),
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
        rest = after;

        if token.len() >= MIN_LENGTH {
            let old = text_of(token);
            let new = replace(&old);
            if new != old {
                replaced.extend(Json::of(&new).as_bytes());
                continue;
            }
        }
        replaced.extend(token);
    }
    Json::parse(replaced).expect("only whole tokens were replaced, by strings")
}

fn text_of(token: &[u8]) -> String {
    let decoded = Json::parse(token.to_vec()).ok().and_then(|token| Some(token.as_str()?.into_owned()));
    decoded.unwrap_or_else(|| String::from_utf8_lossy(token).into_owned())
}

/// A few short words and numbers, such as `eu-west-1`, or a file's path.
fn could_be_ordinary(value: &str) -> bool {
    let parts = || value.split(|c: char| !c.is_alphanumeric());
    let is_plain =
        |part: &str| part.len() <= 12 && (part.chars().all(char::is_alphabetic) || part.chars().all(char::is_numeric));
    let is_short_phrase = parts().all(is_plain) && parts().map(str::len).sum::<usize>() <= 20;
    is_short_phrase || (value.starts_with('/') && Path::new(value).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_stays_json_wherever_and_however_a_secret_is_written() {
        let redactor = Redactor::default();
        redactor.hide("12345678");
        redactor.hide("pass\"word");
        let json =
            r#"{"n": 912345678, "a": "\u0031\u0032345678", "pass\"word": "{\"p\":\"pass\\\"word\"}", "k": 1.10}"#;
        assert_eq!(
            redactor.apply_to_json(&Json::parse(json).unwrap()).to_string(),
            r#"{"n": "9[secret]", "a": "[secret]", "[secret]": "{\"p\":\"[secret]\"}", "k": 1.10}"#
        );
    }

    #[test]
    fn a_quote_does_not_join_the_pieces_of_a_secret() {
        let redactor = Redactor::default();
        redactor.hide("hunter2");
        for text in ["h\0u\0n\0t\0e\0r\x002\0", "hun\x1b[1mter2"] {
            assert_eq!(redactor.quote(text), "[secret]");
        }
    }

    #[test]
    fn a_secret_that_could_be_ordinary_text_is_left_in_text_from_elsewhere() {
        let left = ["postgres", "eu-west-1", r#""type": "service_account","#, "/dev/null"];
        let hidden = ["hunter2", "/K7MDENG+bPx"];
        let redactor = Redactor::for_external_text([].into_iter(), left.into_iter().chain(hidden));
        assert_eq!(left.map(|text| redactor.apply(text)), left);
        assert_eq!(hidden.map(|text| redactor.apply(text)), ["[secret]"; 2]);
    }
}
