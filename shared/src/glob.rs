//! A glob for names and other text that is not a path.

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

/// globset's own matcher first takes each text apart as a path, which costs more than the match.
#[derive(Debug, Clone)]
pub(crate) struct Glob(Regex);

impl Glob {
    pub(crate) fn compile(builder: &GlobBuilder) -> Result<Self, String> {
        let glob = builder.build().map_err(|error| error.to_string())?;
        let regex = RegexBuilder::new(glob.regex()).dot_matches_new_line(true).build();
        regex.map(Self).map_err(|_| "the glob is too long or too deeply nested; use several short ones".into())
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_glob_that_is_too_deep_to_compile_is_an_error() {
        let compile = |depth: usize| {
            let text = format!("{}a{}", "{b,c".repeat(depth), "}".repeat(depth));
            Glob::compile(&GlobBuilder::new(&text))
        };

        assert!(compile(50).unwrap().is_match("cccb"));
        // The first is past regex's limit, and the second past globset's.
        assert!(compile(99).unwrap_err().contains("too deeply nested"));
        assert!(compile(300).unwrap_err().contains("nested too deeply"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn it_matches_what_globset_does(
            pattern in r"([aé/.*?]|\*\*|\[!a\]|\{a,é\}|\\\*){0,4}",
            text in "[aé/.*\n]{0,4}",
        ) {
            let builder = GlobBuilder::new(&pattern);
            let expected = builder.build().ok().map(|glob| glob.compile_matcher().is_match(&text));
            prop_assert_eq!(Glob::compile(&builder).ok().map(|glob| glob.is_match(&text)), expected);
        }
    }
}
