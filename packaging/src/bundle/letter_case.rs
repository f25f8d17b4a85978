//! Zil's keys are in lower case, and those that clotho does not know are passed over. So `Sandbox` needs a warning.

use std::path::Path;

use clotho_shared::yaml;
use serde_json::Value;

/// The mappings whose keys are names that the author chose.
const FREE_NAMES: [&str; 3] = ["env", "headers", "labels"];

/// A file that is not YAML is left to the typed parse, which says what is wrong with it.
pub(super) fn warnings(path: &Path, text: &str) -> Vec<String> {
    let file: Value = yaml::parse(path, text).unwrap_or_default();
    let mut keys = Vec::new();
    find_capitals(&file, &mut keys);
    keys.sort();
    keys.dedup();
    keys.iter().map(|key| format!("{}: `{key}` is not used; keys are in lower case here", path.display())).collect()
}

fn find_capitals<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    for item in value.as_array().into_iter().flatten() {
        find_capitals(item, found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        if key.contains(char::is_uppercase) && key != "apiVersion" {
            found.push(key);
        } else if !(member.is_object() && FREE_NAMES.contains(&key.as_str())) {
            find_capitals(member, found);
        }
    }
}
