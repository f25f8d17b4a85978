//! The `key: value` lines at the start of a `SKILL.md`.
//!
//! They are meant to be YAML, but Python Clotho reads them line by line, and other programs forgive an unquoted colon.
//! So each key is parsed by itself, and one that is not YAML is taken as it is written.

use std::path::Path;

use serde_json::Value;

use crate::yaml;

pub(super) struct Frontmatter<'a> {
    lines: Vec<&'a str>,
}

impl<'a> Frontmatter<'a> {
    /// It is empty if the text has none. `None` if it is never closed.
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut rest = text.trim_start().split(['\n', '\r']);
        let mut lines = Vec::new();
        if !rest.next().is_some_and(is_fence) {
            return Some(Self { lines });
        }
        for line in rest {
            if is_fence(line) {
                return Some(Self { lines });
            }
            lines.push(line);
        }
        None
    }

    /// A key's value on one line, unless it is blank. Of two equal keys, the last holds.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        let is_wanted = |line: &&str| split_key(line).is_some_and(|(found, _)| found.eq_ignore_ascii_case(key));
        let start = self.lines.iter().rposition(is_wanted)?;
        let (_, first) = split_key(self.lines[start])?;

        let following = self.lines[start + 1..].iter().take_while(|line| split_key(line).is_none());
        let following: Vec<_> = following.filter(|line| !line.starts_with('#')).map(|line| line.trim()).collect();
        let value = parse_value(first.trim(), &following).split_whitespace().collect::<Vec<_>>().join(" ");
        (!value.is_empty()).then_some(value)
    }

    /// Like [`Self::get`], for a value of one word, which a comment may follow.
    pub(super) fn word(&self, key: &str) -> Option<String> {
        self.get(key)?.split(" #").next().map(Into::into)
    }
}

fn split_key(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    is_key.then_some((key, value))
}

/// Only quotes and blocks need YAML. In plain text it would cut `Posts to #general` at the `#`.
fn parse_value(first: &str, following: &[&str]) -> String {
    let written = format!("{first}\n  {}\n", following.join("\n  "));
    if !written.trim_start().starts_with(['"', '\'', '|', '>']) {
        return written;
    }
    let parsed = yaml::parse::<Value>(Path::new(""), &format!("key: {written}"));
    parsed.ok().and_then(|entry| entry["key"].as_str().map(Into::into)).unwrap_or(written)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn description_in(lines: &str) -> Option<String> {
        Frontmatter::of(&format!("---\n{lines}\nlicense: [\n---\ndescription: body")).unwrap().get("description")
    }

    #[test]
    fn a_value_is_read_as_yaml_or_else_as_it_is_written() {
        for (lines, expected) in [
            ("description: Use when: asked", "Use when: asked"),
            ("Description\t:\tTabs\r", "Tabs"),
            ("name: a\rdescription:tight", "tight"),
            ("description: Posts to #general", "Posts to #general"),
            ("description: [beta] {x} *y", "[beta] {x} *y"),
            (r#"description: "Say \"hi\": now" # note"#, r#"Say "hi": now"#),
            (r#"description: "Quoted" and more"#, r#""Quoted" and more"#),
            ("description: 'it''s'", "it's"),
            ("description: >-\n  one\n\n  two: three", "one two: three"),
            ("description: |\r\n\tone\r\n\ttwo\r", "one two"),
            ("description:\n  \"one\n  two\"\n# note", "one two"),
            ("description: first\ndescription: last\nmetadata:\n  description: nested", "last"),
        ] {
            assert_eq!(description_in(lines).as_deref(), Some(expected), "{lines}");
        }
        assert_eq!(description_in("description:"), None);
        assert!(Frontmatter::of("---\nname: a\n").is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_comes_back_from_quotes_and_plain_text_as_it_is(text in "[a-zé][!-~é]{0,9}( [!-~é]{1,9}){0,5}") {
            let quoted = serde_json::to_string(&text).unwrap();
            prop_assert_eq!(description_in(&format!("description: {quoted}")), Some(text.clone()));
            prop_assert_eq!(description_in(&format!("description: {text}")), Some(text));
        }
    }
}
