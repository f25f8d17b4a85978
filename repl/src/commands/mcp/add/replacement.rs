//! The entry that `--replace` replaces.

use std::path::Path;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, ServerEntry, Trust};
use serde_json::{Map, Value};

use crate::app::App;
use crate::terminal::{self, visible};

/// Dropping one of these without a word would let the server, or its callers, do more than before.
/// `tool_prefix` is one, since permission rules may name a tool by it.
const LIMITING_KEYS: [&str; 6] = ["sandbox", "inherit_env", "tool_filter", "tool_prefix", "tools", "pin"];

pub(super) struct Replaced {
    /// `None` if it does not load.
    pub(super) entry: Option<ServerEntry>,
    /// As it is written, unless it came with a project and the user has not trusted it.
    trusted: Value,
}

impl Replaced {
    /// Fails, before anything is asked or stored, if the file could not take a server of this name.
    pub(super) fn find(app: &App, file: &Path, name: &str, is_project: bool, is_allowed: bool) -> Result<Option<Self>> {
        let editor = Editor::config(file)?;
        let config = Config::parse(file, &editor.text())?;
        let Some(old) = config.server(name) else {
            editor.add_server(name, &Value::Null)?;
            return Ok(None);
        };

        let entry = old.entry.clone().ok();
        if entry.as_ref().is_some_and(|entry| entry.plugin.is_some()) {
            bail_usage!("there is already a plugin `{name}`; pick another name");
        }
        if !is_allowed {
            bail_usage!("there is already a server `{name}`; pick another name, or pass --replace");
        }

        let trust = if is_project { Some(Trust::read(&app.home)?) } else { None };
        let is_trusted = trust.is_none_or(|trust| entry.as_ref().is_some_and(|entry| trust.covers(file, name, entry)));
        let trusted = editor.entry(name).ok().filter(|_| is_trusted).unwrap_or_default();
        Ok(Some(Self { entry, trusted }))
    }

    /// Copies its limits to the new entry, where that has none of its own.
    pub(super) fn copy_limits_to(&self, new: &mut Map<String, Value>) {
        for key in LIMITING_KEYS {
            let applies = !matches!(key, "sandbox" | "inherit_env") || new.contains_key("command");
            if let Some(value) = self.trusted.get(key).filter(|_| applies) {
                new.entry(key).or_insert(value.clone());
            }
        }
    }

    /// Says which of its limits the new entry has kept or changed, and which of its keys that lacks.
    pub(super) fn print_notes(&self, new: &Value) {
        let old = self.trusted.as_object().into_iter().flatten();
        let (dropped, present): (Vec<_>, Vec<_>) = old.partition(|(key, _)| new.get(key).is_none());
        let limits = present.into_iter().filter(|(key, _)| LIMITING_KEYS.contains(&key.as_str()));
        let (kept, changed) = limits.partition(|(key, value)| new[key] == **value);

        for (verb, members) in [("Kept", kept), ("Changed", changed), ("Dropped", dropped)] {
            let keys: Vec<_> = members.iter().map(|(key, _)| key.as_str()).collect();
            if !keys.is_empty() {
                terminal::note(&visible(&format!("{verb} from the old entry: `{}`.", keys.join("`, `"))));
            }
        }
    }
}
