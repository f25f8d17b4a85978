//! The entry of a server that the user adds: from their words to what is written, with its secrets taken out.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::masking::replace_literals_outside_defaults;
use super::{Config, ServerEntry};
use crate::variables::{is_variable_name, secret_name};
use crate::{Secret, http_url};

/// `folder` is where the words were typed. `project` is given if the entry is for that project's own file.
pub fn local(words: &[&str], env: Map<String, Value>, folder: &Path, project: Option<&Path>) -> Map<String, Value> {
    let mut words = words.iter().map(|word| anchored_if_path(word, folder, project));
    let command = words.next();
    without_empty(json!({"command": command, "args": Vec::from_iter(words), "env": env}))
}

/// `kind` is the entry's `type`.
pub fn remote(url: &str, kind: Option<&str>, headers: Map<String, Value>) -> Map<String, Value> {
    without_empty(json!({"type": kind, "url": url, "headers": headers}))
}

fn without_empty(entry: Value) -> Map<String, Value> {
    let mut entry = entry.as_object().cloned().unwrap_or_default();
    entry.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    entry
}

/// A word such as `KEY=value`, which sets a variable if it comes before the command, as in a shell.
pub fn as_assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_variable_name(name))
}

/// A URL with a variable in it cannot be checked until that is expanded.
pub fn may_be_http_url(word: &str) -> bool {
    let has_variable = word.starts_with('$') || (word.starts_with("http") && word.contains('$'));
    has_variable || http_url::parse(word).is_some()
}

/// A server does not run in `folder`, so a path such as `./server.js` has to say where it starts. In a project's
/// file, which others clone elsewhere, that is `${workspaceFolder}`.
fn anchored_if_path(word: &str, folder: &Path, project: Option<&Path>) -> String {
    let is_relative = matches!(word, "." | "..") || word.starts_with("./") || word.starts_with("../");
    let is_local_file = word.contains(['/', '.']) && !word.starts_with('/') && folder.join(word).is_file();
    let Some(path) = std::path::absolute(folder.join(word)).ok().filter(|_| is_relative || is_local_file) else {
        return word.into();
    };

    let anchored = match project.and_then(|project| path.strip_prefix(project).ok()) {
        Some(inside) => Path::new("${workspaceFolder}").iter().chain(inside).collect(),
        None => path,
    };
    anchored.display().to_string()
}

/// The secrets that are written out in an entry, each with the name that is preferred for it.
pub fn find_secrets(server: &str, entry: &Value) -> Vec<(String, Secret)> {
    let mut found = Vec::new();
    replace_literals_outside_defaults(&mut entry.clone(), &mut |label, value| {
        found.push((secret_name(server, label), Secret::new(value)));
        String::new()
    });
    found
}

/// Replaces what [`find_secrets`] found with variables of these names, and returns each one's name and value.
pub fn take_secrets(entry: &mut Value, names: impl IntoIterator<Item = String>) -> Vec<(String, Secret)> {
    let mut names = names.into_iter();
    let mut taken = Vec::new();
    replace_literals_outside_defaults(entry, &mut |_, value| {
        let name = names.next().unwrap_or_default();
        taken.push((name.clone(), Secret::new(value)));
        name
    });
    taken
}

/// Returns the parsed entry and its warnings. The messages lose their locations, since there is no file yet.
pub fn parse(name: &str, entry: &Value) -> (Result<ServerEntry, String>, Vec<String>) {
    let (parsed, warnings) = parse_as_written(name, entry);
    // The loader excuses an entry that is switched off, but this one is there to be switched on one day.
    if parsed.as_ref().is_ok_and(|parsed| parsed.command.is_none() && parsed.url.is_none()) {
        let mut entry = entry.as_object().cloned().unwrap_or_default();
        entry.retain(|key, _| key != "enabled" && key != "disabled");
        return parse_as_written(name, &entry.into());
    }
    (parsed, warnings)
}

fn parse_as_written(name: &str, entry: &Value) -> (Result<ServerEntry, String>, Vec<String>) {
    let text = json!({"servers": {name: entry}}).to_string();
    match Config::parse(Path::new(""), &text) {
        Ok(mut config) => {
            let entry = config.servers.remove(0).entry.map_err(without_location);
            (entry, config.warnings.into_iter().map(without_location).collect())
        }
        Err(error) => (Err(without_location(error.0)), Vec::new()),
    }
}

fn without_location(message: String) -> String {
    match message.split_once(": ") {
        Some((_, rest)) => rest.into(),
        None => message,
    }
}
