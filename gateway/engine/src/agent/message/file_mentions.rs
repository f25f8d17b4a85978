//! Finding `@file` in a typed message. Only the file system can tell `@Makefile` from `@decorator`, so a mention
//! has several readings, and the first that exists is meant.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// How many marks may follow a name, as in `(see @a.txt).`
const MAX_TRAILING_MARKS: usize = 4;

/// Code is matched too, so that the decorators in it are passed over. Chinese and Japanese have no spaces.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    let code = r"```(?s:.*?)```|`[^`\n]*`";
    let before = r"^|[\s(\[\u{2E80}-\u{FFEF}]";
    let quoted = r#""(?<double>[^"\n]+)"|'(?<single>[^'\n]+)'"#;
    let bare = r"(?:\\ |[^\s，。、；：？！（）])+";
    let pattern = format!(r"{code}|(?:{before})@(?:(?:{quoted})(?<after>[#:][L0-9:-]+)?|(?<bare>{bare}))");
    Regex::new(&pattern).expect("the pattern is valid")
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FileReference {
    pub(super) path: String,
    pub(super) lines: Option<Lines>,
}

/// Both ends count from 1, and are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Lines {
    pub(super) first: usize,
    pub(super) last: usize,
}

pub(super) struct Mention {
    /// The longest first, and never empty.
    pub(super) readings: Vec<FileReference>,
    is_quoted: bool,
}

pub(super) fn find_mentions(typed: &str) -> impl Iterator<Item = Mention> {
    MENTION.captures_iter(typed).filter_map(|found| {
        if let Some(path) = found.name("double").or(found.name("single")) {
            let lines = found.name("after").and_then(|after| Lines::parse(after.as_str()[1..].trim_end_matches(':')));
            return Some(Mention {
                readings: vec![FileReference { path: path.as_str().into(), lines }],
                is_quoted: true,
            });
        }
        let readings = readings_of(&found.name("bare")?.as_str().replace("\\ ", " "));
        (!readings.is_empty()).then_some(Mention { readings, is_quoted: false })
    })
}

fn readings_of(word: &str) -> Vec<FileReference> {
    let shortened = std::iter::successors(Some(word), |word| {
        word.strip_suffix("'s").or_else(|| word.strip_suffix([',', '.', ';', ':', '?', '!', ')', ']', '"', '\'']))
    });

    let mut readings = Vec::new();
    for word in shortened.take(MAX_TRAILING_MARKS + 1) {
        // `@.` is the end of a sentence; the working folder is `@./`.
        if word.contains(char::is_alphanumeric) || word.ends_with("./") || word == "~/" {
            readings.push(FileReference { path: word.into(), lines: None });
            readings.extend(with_lines(word));
        }
    }
    readings
}

fn with_lines(word: &str) -> Option<FileReference> {
    let (path, lines) = word.rsplit_once('#').or_else(|| word.rsplit_once(':'))?;
    (!path.is_empty()).then_some(FileReference { path: path.into(), lines: Some(Lines::parse(lines)?) })
}

impl Lines {
    /// Reads `7`, `7-9`, `L7-9` and `L7-L9`, and an editor's `L7:9`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.strip_prefix('L').unwrap_or(text).parse().ok().filter(|number| *number > 0);
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (number(first)?, number(last)?);
        Some(Self { first: usize::min(first, last), last: usize::max(first, last) })
    }

    pub(super) fn count(self) -> usize {
        self.last - self.first + 1
    }
}

impl Mention {
    /// The path that the user must have meant, if this cannot be a name such as `@alice` or `@types/node`.
    pub(super) fn intended_path(&self, is_folder: impl Fn(&str) -> bool) -> Option<&str> {
        let path = &self.readings.last()?.path;
        let is_extension = |text: &str| text.len() <= 4 && text.chars().all(char::is_alphanumeric);
        let looks_like_path = match path.split_once('/') {
            Some((first, _)) => first.is_empty() || is_folder(first),
            None => Path::new(path).extension().and_then(|text| text.to_str()).is_some_and(is_extension),
        };
        (self.is_quoted || looks_like_path).then_some(path)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The shortest reading of each mention.
    fn mentioned(typed: &str) -> Vec<String> {
        let describe = |FileReference { path, lines }| match lines {
            Some(Lines { first, last }) => format!("{path} {first}..{last}"),
            None => path,
        };
        find_mentions(typed).filter_map(|mut mention| mention.readings.pop()).map(describe).collect()
    }

    #[test]
    fn a_mention_is_told_from_the_text_around_it() {
        for (typed, expected) in [
            ("@a.txt and (see @b/c.rs). Is @d's right?", &["a.txt", "b/c.rs", "d"][..]),
            (r#"@"my file" @'her file'#L2, @his\ file"#, &["my file", "her file 2..2", "his file"]),
            ("@a:7 @a:7-9, @a#L7-L9 @a#L9:7 @a:0", &["a 7..7", "a 7..9", "a 7..9", "a 7..9", "a:0"]),
            ("看看@a.txt，好吗", &["a.txt"]),
            ("ada@example.com, 3 @ 5, an @. and @/", &[]),
            ("`x @a` and\n```\n@test\n```\n@./", &["./"]),
        ] {
            assert_eq!(mentioned(typed), expected, "{typed}");
        }
    }

    #[test]
    fn only_what_looks_like_a_path_is_missed() {
        let typed = r#"@alice @types/node @app.route("/") @src/mian.rs, @notes.tx @/tmp/x @"a b""#;
        let intended = |mention: Mention| mention.intended_path(|folder| folder == "src").map(String::from);
        let missed: Vec<_> = find_mentions(typed).filter_map(intended).collect();
        assert_eq!(missed, ["src/mian.rs", "notes.tx", "/tmp/x", "a b"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_can_be_mentioned_in_quotes(name in "[^\"\n]{1,20}", after in "\\PC{0,20}") {
            let first = find_mentions(&format!("see @\"{name}\" {after}")).next().unwrap();
            prop_assert_eq!(first.readings, [FileReference { path: name, lines: None }]);
        }
    }
}
