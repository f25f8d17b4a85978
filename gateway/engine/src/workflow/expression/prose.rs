//! `{{ inputs.KEY }}`, `{{ run.id }}` and `{{ run.date }}` in text for a model.
//!
//! Such text often has braces of its own, as when it is about a template, so all else in it stays as it is written.

use std::sync::LazyLock;

use clotho_shared::text::one_line;
use regex::{Captures, Regex};
use serde_json::Value;

use super::template::as_text;

pub(crate) const ONLY_PLAIN: &str = "text for a model takes only `inputs.KEY`, `run.id` and `run.date`";

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(inputs|run)\.([\w-]+)([^{}]*)\}\}").expect("the pattern is valid"));

pub(crate) struct Placeholder<'a> {
    pub(crate) written: &'a str,
    pub(crate) variable: &'a str,
    pub(crate) field: &'a str,
    /// Whether nothing follows the field. Only then is it filled.
    pub(crate) is_plain: bool,
    /// Whether it follows a `$`, as GitHub Actions' own `inputs` do.
    pub(crate) may_be_foreign: bool,
}

impl<'a> Placeholder<'a> {
    fn new(text: &'a str, found: &Captures<'a>) -> Self {
        let (written, [variable, field, rest]) = found.extract();
        let may_be_foreign = text[..found.get_match().start()].ends_with('$');
        Self { written, variable, field, is_plain: rest.trim().is_empty(), may_be_foreign }
    }
}

pub(crate) fn placeholders(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    PLACEHOLDER.captures_iter(text).map(|found| Placeholder::new(text, &found))
}

pub(crate) fn unfilled_warning(written: &str) -> String {
    format!("`{}` is not filled in, since {ONLY_PLAIN}", one_line(written, 80))
}

/// For a default, or a value in a job's `inputs`, that looks like a template.
pub(crate) fn input_warning(name: &str, value: &Value) -> Option<String> {
    let written = one_line(placeholders(value.as_str()?).next()?.written, 80);
    Some(format!("`{written}` in the input `{name}` is not filled in; write it where the input is used"))
}

/// The braces that are not placeholders, but look meant as such: `{{ item }}`, `{{ now() }}`, or an input's bare name.
pub(crate) fn near_misses(text: &str, is_input: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    const WORDS: [&str; 8] = ["input", "steps", "item", "index", "iteration", "now", "today", "date"];
    static BRACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$?\{\{\s*([\w-]+)[^{}]*\}\}").expect("the pattern is valid"));

    BRACES.captures_iter(text).filter_map(move |found| {
        let (written, [word]) = found.extract();
        let is_near = WORDS.contains(&word) || is_input(word);
        (is_near && !written.starts_with('$') && !PLACEHOLDER.is_match(written)).then_some(written)
    })
}

/// What it fills in is never expanded again.
pub(crate) fn fill(text: &str, value_of: impl Fn(&Placeholder) -> Option<Value>) -> String {
    let replace = |found: &Captures| {
        let placeholder = Placeholder::new(text, found);
        let value = value_of(&placeholder).filter(|_| placeholder.is_plain);
        value.map_or_else(|| placeholder.written.to_owned(), |value| as_text(&value))
    };
    PLACEHOLDER.replace_all(text, replace).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_a_known_placeholder_changes(around in r"([{} $é]|inputs\.b|run){0,8}", value in r"(\{\{ inputs\.a \}\}|\$1|x){0,3}") {
            let value_of = |placeholder: &Placeholder| (placeholder.field == "a").then(|| value.as_str().into());
            let filled = fill(&format!("{around}{{{{ inputs.a }}}}{around}"), value_of);
            prop_assert_eq!(filled, format!("{around}{value}{around}"));
        }
    }
}
