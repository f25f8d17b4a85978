//! Python Clotho's top-level `sandbox`, whose `enabled` confines the built-in tools as `--sandbox` does.

use serde_json::Value;

use super::{as_boolean, is_vs_code_form};
use crate::text;

const KEYS: [&str; 6] =
    ["enabled", "memory_limit", "cpu_quota", "timeout_seconds", "network_enabled", "workspace_mode"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct BuiltinSandbox {
    pub(super) is_enabled: bool,
    pub(super) warnings: Vec<String>,
}

impl BuiltinSandbox {
    /// What cannot be read counts as on.
    pub(super) fn read(written: &Value) -> Self {
        let on_with = |warning: &str| Self { is_enabled: true, warnings: vec![warning.into()] };
        let Some(members) = written.as_object() else {
            if as_boolean(written) == Some(false) {
                return Self::default();
            }
            return on_with(
                r#"`sandbox` is taken as {"enabled": true}, for the built-in tools; for servers, set `mcp.sandbox`"#,
            );
        };
        if is_vs_code_form(written) {
            return Self {
                is_enabled: false,
                warnings: vec!["this `sandbox` is in VS Code's form, and is ignored".into()],
            };
        }

        let is_misspelt = |key: &String| !text::nearest(key, ["enabled"]).is_empty() && !KEYS.contains(&key.as_str());
        let misspelt = members.iter().find(|(key, _)| is_misspelt(key) && *key != "disabled").map(|(_, value)| value);
        let mut sandbox = match members.get("enabled").or(misspelt).map_or(Some(false), as_boolean) {
            Some(is_enabled) => Self { is_enabled, warnings: Vec::new() },
            None => on_with("`sandbox.enabled` must be true or false, and is taken as true"),
        };
        if let Some(key) = members.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let hint = text::did_you_mean(key, KEYS);
            sandbox.warnings.push(format!("the key `sandbox.{key}` is unknown{hint}; for servers, set `mcp.sandbox`"));
        }
        if sandbox.is_enabled {
            sandbox.warnings.extend(ignored_settings(written));
        }
        sandbox
    }
}

fn ignored_settings(written: &Value) -> Vec<String> {
    let mut warnings = Vec::new();
    let limits = ["memory_limit", "cpu_quota", "timeout_seconds"].into_iter().filter(|key| !written[key].is_null());
    let limits: Vec<_> = limits.map(|key| format!("`sandbox.{key}`")).collect();
    if !limits.is_empty() {
        warnings
            .push(format!("the built-in tools are confined, but without {}, which you can remove", limits.join(", ")));
    }

    if as_boolean(&written["network_enabled"]) == Some(true) {
        warnings.push("`sandbox.network_enabled` is ignored: confined built-in tools have no network".into());
    }
    if !written["workspace_mode"].is_null() && written["workspace_mode"] != "rw" {
        let remedy = r#"to refuse writes, set `permissions.mode` to "readonly""#;
        warnings.push(format!("`sandbox.workspace_mode` is ignored: the working folder stays writable; {remedy}"));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_clear_no_is_off_and_what_is_ignored_is_named() {
        for (written, is_enabled, warning) in [
            (json!({"enabled": false, "memory_limit": "512m", "workspace_mode": "ro"}), false, None),
            (json!(false), false, None),
            (json!({"enabled": "true", "network_enabled": false, "workspace_mode": "rw"}), true, None),
            (json!({"enabled": true, "cpu_quota": 1, "timeout_seconds": 30}), true, Some("`sandbox.cpu_quota`, `")),
            (json!({"enabled": true, "network_enabled": true}), true, Some("no network")),
            (json!({"enabled": true, "workspace_mode": "ro"}), true, Some("stays writable")),
            (json!({"enabled": "ture"}), true, Some("is taken as true")),
            (json!(true), true, Some("`mcp.sandbox`")),
            (json!({"enabeld": true}), true, Some("did you mean enabled")),
            (json!({"filesystem": {"denyRead": []}}), false, Some("VS Code")),
        ] {
            let read = BuiltinSandbox::read(&written);
            assert_eq!((read.is_enabled, read.warnings.len()), (is_enabled, warning.iter().len()), "{written}");
            assert!(read.warnings.concat().contains(warning.unwrap_or_default()), "{read:?}");
        }
    }
}
