//! Reading and editing the permissions in the user's config. All of it blocks.

use anyhow::Result;
use serde_json::json;

use crate::config::{Config, Editor, LastPermissions, Permissions, Rule};
use crate::{CallPattern, Home, UsageError};

const OVERRIDES: [&str; 2] = ["permissions", "tool_overrides"];

/// The permissions in force. While the config is broken those are its last good ones, and come with its error.
pub fn read(home: &Home) -> Result<(Permissions, Option<UsageError>)> {
    match Config::load(&home.config()) {
        Ok(config) => Ok((config.settings.permissions, None)),
        Err(error) => Ok((LastPermissions::read(home)?.of(&home.config()), Some(error))),
    }
}

/// Writes only what `edit` changes, and returns the new permissions.
pub fn change(home: &Home, edit: impl FnOnce(&mut Permissions) -> Result<()>) -> Result<Permissions> {
    let editor = Editor::config(&home.config())?;
    let before = editor.settings()?.permissions;
    let mut after = before.clone();
    edit(&mut after)?;

    if after.mode != before.mode {
        editor.set(&["permissions", "mode"], &json!(after.mode));
    }

    let written = editor.keys(&OVERRIDES);
    for pattern in before.tool_overrides.keys().chain(after.tool_overrides.keys()) {
        let rule = after.tool_overrides.get(pattern);
        if rule == before.tool_overrides.get(pattern) {
            continue;
        }

        // A key in the file may have spaces around it.
        let mut keys: Vec<_> =
            written.iter().map(String::as_str).filter(|key| key.trim() == pattern.as_str()).collect();
        if keys.is_empty() {
            keys.push(pattern.as_str());
        }
        for key in keys {
            let keys = [&OVERRIDES[..], &[key]].concat();
            match rule {
                Some(rule) => editor.set(&keys, &json!(rule)),
                None => _ = editor.remove(&keys),
            }
        }
    }
    editor.save()?;
    Ok(after)
}

/// Says that an override has no effect, since its whole tool is denied.
pub fn denied_anyway(permissions: &Permissions, pattern: &CallPattern, rule: Rule) -> Option<String> {
    let is_whole_tool = |other: &CallPattern| other.as_str() == pattern.selector().as_str();
    let mut denied = permissions.tool_overrides.iter().filter(|(_, rule)| **rule == Rule::Deny);
    let (whole, _) = denied.find(|(other, _)| is_whole_tool(other)).filter(|_| rule != Rule::Deny)?;
    Some(format!("the deny for `{whole}` comes first, so this has no effect; set `{whole}` to ask"))
}
