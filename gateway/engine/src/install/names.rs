//! Names that are made from a publisher's.

/// Words that say nothing about which server it is.
const GENERIC_WORDS: [&str; 3] = ["mcp", "server", "servers"];
const MAX_LENGTH: usize = 32;

/// `github` for `io.github.github/github-mcp-server`, and `notion` for `com.notion/mcp`.
pub(super) fn default_server_name(published: &str) -> String {
    let (namespace, name) = published.rsplit_once('/').unwrap_or(("", published));
    let mut candidates = [name].into_iter().chain(namespace.rsplit('.')).map(without_generic_words);
    candidates.find(|name| !name.is_empty()).unwrap_or_else(|| "server".into())
}

fn without_generic_words(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = words.filter(|word| !word.is_empty() && !GENERIC_WORDS.contains(word)).collect::<Vec<_>>().join("-");
    name.truncate(MAX_LENGTH);
    name.trim_end_matches('-').into()
}

#[cfg(test)]
mod tests {
    use clotho_shared::config::check_server_name;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_server_is_named_for_what_sets_it_apart() {
        for (published, expected) in [
            ("io.github.acme/weather-mcp-server", "weather"),
            ("io.github.acme/mcp_server_Big.Query", "big-query"),
            ("com.acme/mcp", "acme"),
            ("com.acme.mcp/server", "acme"),
            ("notes", "notes"),
        ] {
            assert_eq!(default_server_name(published), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_a_valid_name(text in "(mcp|_|-|/|\\.|é|\n|a|1){0,40}") {
            let server = default_server_name(&text);
            prop_assert!(check_server_name(&server).is_ok() && !server.starts_with('-'));
        }
    }
}
