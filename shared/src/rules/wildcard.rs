//! Patterns in which only `*` is special, since commands and URLs are full of `?`, `[` and `{`.

/// Whether `text` is `pattern` with any text in place of each `star`.
pub(super) fn matches(pattern: &str, star: char, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once(star) else { return pattern == text };
    let (middle, end) = rest.rsplit_once(star).unwrap_or(("", rest));
    let Some(between) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else { return false };
    middle.split(star).try_fold(between, |left, piece| Some(left.split_once(piece)?.1)).is_some()
}

/// Whether some text matches both `pattern` and `other`, in which `other_star` stands for any text.
pub(super) fn overlaps(pattern: &str, other: &str, other_star: char) -> bool {
    let (Some((start, end)), Some((other_start, other_end))) = (ends(pattern, '*'), ends(other, other_star)) else {
        return matches(pattern, '*', other) || matches(other, other_star, pattern);
    };
    // Whatever one needs between its ends fits into a star of the other.
    (start.starts_with(other_start) || other_start.starts_with(start))
        && (end.ends_with(other_end) || other_end.ends_with(end))
}

/// What comes before the first star and after the last.
fn ends(pattern: &str, star: char) -> Option<(&str, &str)> {
    Some((pattern.split_once(star)?.0, pattern.rsplit_once(star)?.1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

        #[test]
        fn it_agrees_with_a_regular_expression(pattern in "[ab*]{0,6}", text in "[ab]{0,6}") {
            let expression = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(matches(&pattern, '*', &text), expression.is_match(&text));
        }

        #[test]
        fn patterns_that_match_one_text_overlap(pattern in "[ab*]{0,5}", other in "[ab?]{0,5}", fill in "[ab]{0,3}") {
            if matches(&pattern, '*', &other.replace('?', &fill)) {
                prop_assert!(overlaps(&pattern, &other, '?'));
            }
        }
    }
}
