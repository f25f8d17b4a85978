//! A server's `WWW-Authenticate` headers, which may offer several schemes.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

/// All of them, joined into one.
pub(crate) fn of(headers: &HeaderMap) -> Option<String> {
    let challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    challenges.map(String::from).reduce(|all, next| format!("{all}, {next}"))
}

pub(super) fn offers(header: &str, scheme: &str) -> bool {
    part(header, scheme).is_some()
}

/// The challenge of one scheme, with its parameters.
pub(super) fn part(header: &str, scheme: &str) -> Option<String> {
    let is_wanted = |item: &&str| scheme_of(item).is_some_and(|found| found.eq_ignore_ascii_case(scheme));
    let mut items = items(header).skip_while(|item| !is_wanted(item));
    let first = items.next()?;
    let params = items.take_while(|item| scheme_of(item).is_none());
    Some(params.fold(first.into(), |all, next| format!("{all}, {next}")))
}

/// Splits at the commas that are not in quotes.
fn items(header: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_separator = move |character| {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ => {}
        }
        character == ',' && !is_quoted
    };
    header.split(is_separator).map(str::trim)
}

/// An item starts a challenge unless its first word is a parameter's name.
fn scheme_of(item: &str) -> Option<&str> {
    let (word, rest) = item.split_once([' ', '\t']).unwrap_or((item, ""));
    let is_param = word.is_empty() || word.contains('=') || rest.trim_start().starts_with('=');
    (!is_param).then_some(word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_text_neither_starts_nor_ends_a_challenge(text in r#"(, DPoP |, Basic |["\\,= a]){0,8}"#) {
            let bearer = format!("Bearer realm={text:?}, scope = {text:?}");
            let dpop = format!("dpop error={text:?}, algs=ES256");
            prop_assert!(!offers(&bearer, "DPoP"));

            let header = format!("{bearer},{dpop}, Negotiate");
            prop_assert_eq!(part(&header, "Bearer"), Some(bearer));
            prop_assert_eq!(part(&header, "DPoP"), Some(dpop));
        }
    }
}
