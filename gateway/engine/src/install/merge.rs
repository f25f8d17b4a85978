//! Bringing a publisher's changes into an entry that the user may have edited.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result};
use clotho_shared::wire::ServerLaunch;
use serde_json::{Map, Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};

#[derive(Default)]
pub(super) struct Changes {
    /// Nested keys of the entry, and their new value or `None` to remove them.
    pub(super) edits: Vec<(Vec<String>, Option<Value>)>,
    pub(super) warnings: Vec<String>,
}

/// The edits that take `entry` from `old` to `new`. Where the user has changed the same value, theirs stays.
pub(super) fn changes(old: &ServerLaunch, entry: &Value, new: &ServerLaunch) -> Result<Changes> {
    let mut changes = Changes::default();
    changes.add(Vec::new(), &json!(old), entry, &json!(new))?;
    Ok(changes)
}

impl Changes {
    fn add(&mut self, keys: Vec<String>, old: &Value, own: &Value, new: &Value) -> Result<()> {
        if new == old || new == own {
            return Ok(());
        }

        if old.is_object() || new.is_object() {
            let members: BTreeSet<_> =
                [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            for key in members {
                self.add([keys.as_slice(), std::slice::from_ref(key)].concat(), &old[key], &own[key], &new[key])?;
            }
        } else if own == old {
            self.edits.push((keys, Some(new.clone()).filter(|new| !new.is_null())));
        } else if old.is_array() || new.is_array() {
            // Keeping the user's would keep the old version, which is one of the arguments.
            let merged = merge_words(&words(old), &words(own), &words(new)).context(
                "you have edited the part of its `args` that the update changes; undo that, or remove the server and \
                 install it again",
            )?;
            self.edits.push((keys, Some(merged.into())));
        } else {
            self.warnings.push(format!("you have edited `{}`, so it stays as it is", keys.join(".")));
        }
        Ok(())
    }
}

fn words(list: &Value) -> Vec<String> {
    let as_text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
    list.as_array().into_iter().flatten().map(as_text).collect()
}

/// `None` if both have changed the same words.
fn merge_words(old: &[String], own: &[String], new: &[String]) -> Option<Vec<String>> {
    let mut replacements = [replacements(old, new), replacements(old, own)].concat();
    replacements.sort_by_key(|(range, _)| (range.start, range.end));
    replacements.dedup();

    let mut merged = Vec::new();
    let mut position = 0;
    for (range, words) in replacements {
        merged.extend_from_slice(old.get(position..range.start)?);
        merged.extend_from_slice(words);
        position = range.end;
    }
    merged.extend_from_slice(&old[position..]);
    Some(merged)
}

/// The ranges of `old` that differ, each with the words that take its place.
fn replacements<'a>(old: &[String], new: &'a [String]) -> Vec<(Range<usize>, &'a [String])> {
    let mut found = Vec::new();
    let (mut old_at, mut new_at) = (0, 0);
    for step in capture_diff_slices(Algorithm::Myers, old, new) {
        let (old_end, new_end) = (old_at + step.old_range().len(), new_at + step.new_range().len());
        if step.tag() != DiffTag::Equal {
            found.push((old_at..old_end, &new[new_at..new_end]));
        }
        (old_at, new_at) = (old_end, new_end);
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn merge(old: &str, own: &str, new: &str) -> Option<String> {
        let [old, own, new] = [old, own, new].map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>());
        merge_words(&old, &own, &new).map(|words| words.join(" "))
    }

    #[test]
    fn edits_beside_the_publishers_are_kept() {
        assert_eq!(merge("-y p@1", "-q -y p@1 --mine", "-y p@2 serve").unwrap(), "-q -y p@2 serve --mine");
        assert_eq!(merge("p@1 --port 1 -v", "p@1 --port 9", "p@2 --port 1 -v").unwrap(), "p@2 --port 9");
        assert_eq!(merge("p@1 a", "p@1 a -v", "p@2 a -v").unwrap(), "p@2 a -v");
    }

    #[test]
    fn two_edits_of_one_word_are_not_merged() {
        assert_eq!(merge("-y p@1", "-y p@0", "-y p@2"), None);
        assert_eq!(merge("p@1 a b", "p@1 a mine b", "p@2"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_change_on_one_side_is_taken_whole(old in "([abc] ){0,8}", changed in "([abc] ){0,8}") {
            prop_assert_eq!(merge(&old, &old, &changed).unwrap(), changed.trim());
            prop_assert_eq!(merge(&old, &changed, &old).unwrap(), changed.trim());
        }
    }
}
