use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

/// Shorter values would blank out ordinary words.
const MIN_LENGTH: usize = 6;
/// Tokens rotate, and a server has no reason to repeat one from long ago.
const MAX_ROTATING: usize = 8;

/// Blanks out known secrets in what a server or an issuer says, before it is logged or shown.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    fixed: HashSet<String>,
    rotating: VecDeque<String>,
}

impl Redactor {
    /// For text from elsewhere, such as a file. There, the password `postgres` is more likely a word.
    pub(crate) fn of_unmistakable<'a>(
        others: impl Iterator<Item = &'a Self>,
        more: impl Iterator<Item = &'a str>,
    ) -> Self {
        let joined = Self::default();
        more.for_each(|secret| joined.hide(secret));
        for other in others {
            let known = other.0.lock();
            known.fixed.iter().chain(&known.rotating).for_each(|secret| joined.hide(secret));
        }
        joined.0.lock().fixed.retain(|secret| !could_be_ordinary(secret));
        joined
    }

    pub(crate) fn hide(&self, secret: &str) {
        // A secret of several lines is logged one line at a time.
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_LENGTH);
        self.0.lock().fixed.extend(lines.map(Into::into));
    }

    /// Hides a token that will be replaced by others.
    pub(crate) fn hide_for_now(&self, secret: &str) {
        let mut known = self.0.lock();
        if secret.len() >= MIN_LENGTH && !known.rotating.iter().any(|old| old == secret) {
            known.rotating.push_front(secret.into());
            known.rotating.truncate(MAX_ROTATING);
        }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let known = self.0.lock();
        let mut secrets: Vec<_> = known.fixed.iter().chain(&known.rotating).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// Foreign text as it may appear in an error: without secrets, and on one short line.
    pub(crate) fn quote(&self, text: &str) -> String {
        clotho_shared::text::one_line(&self.apply(text), 400)
    }
}

/// A few short words and numbers, such as `eu-west-1`, or a file's path.
fn could_be_ordinary(value: &str) -> bool {
    let parts = || value.split(|c: char| !c.is_alphanumeric());
    let is_plain =
        |part: &str| part.len() <= 12 && (part.chars().all(char::is_alphabetic) || part.chars().all(char::is_numeric));
    (parts().all(is_plain) && parts().map(str::len).sum::<usize>() <= 20)
        || (value.starts_with('/') && Path::new(value).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_could_be_ordinary_text_is_left_in_text_from_elsewhere() {
        let (left, hidden) =
            (["postgres", "eu-west-1", r#""type": "service_account","#, "/dev/null"], ["hunter2", "/K7MDENG+bPx"]);
        let redactor = Redactor::of_unmistakable([].into_iter(), left.into_iter().chain(hidden));
        assert_eq!(left.map(|text| redactor.apply(text)), left);
        assert_eq!(hidden.map(|text| redactor.apply(text)), ["[secret]"; 2]);
    }
}
