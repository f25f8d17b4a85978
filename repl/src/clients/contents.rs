//! What a client's file holds: its servers in our keys, and an account of everything else about them.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::switches::Switches;
use super::translate::{Origin, Translated, is_clotho, translate};
use super::{OtherClient, Place, Source, shape};

/// Members of `mcp`, and top-level keys, that are read though they hold no servers.
const READ_SETTINGS: [&str; 6] = ["$schema", "inputs", "allowed", "excluded", "allowMCPServers", "excludeMCPServers"];
const GOOSE_BUILT_INS: [&str; 3] = ["builtin", "platform", "frontend"];
const MAX_LISTED_KEYS: usize = 50;

pub(crate) struct Contents {
    /// With the client filled in, if only the file's shape gave it away.
    pub(crate) source: Source,
    pub(crate) sections: Vec<Section>,
    /// Why some servers, or all, could not be read.
    pub(crate) errors: Vec<String>,
    /// What was understood, and is left out all the same.
    pub(crate) warnings: Vec<String>,
    /// The entries that are in order for the client, but do not say what to run.
    pub(crate) left_out: Vec<String>,
    /// Whether the file has all of a client's settings, most of which are not about servers.
    has_other_settings: bool,
    /// goose lists its built-in tools among its servers.
    pub(crate) parts_of_client: Vec<String>,
}

/// The servers under one key.
pub(crate) struct Section {
    pub(crate) keys: Vec<String>,
    pub(crate) place: Place,
    pub(crate) servers: Vec<TheirServer>,
    /// Servers that are defined elsewhere, and switched off in this project.
    pub(crate) switched_off: Vec<String>,
}

pub(crate) struct TheirServer {
    pub(crate) name: String,
    pub(crate) original: Value,
    pub(crate) translated: Translated,
}

impl TheirServer {
    /// An entry in any client's keys that came without a file.
    pub(crate) fn pasted(name: &str, entry: Value, place: &Place) -> Self {
        let origin = Origin { client: None, file: Path::new(""), place, document: &Value::Null };
        Self { name: name.into(), translated: translate(name, &entry, &origin), original: entry }
    }

    pub(crate) fn in_our_keys(name: &str, entry: Map<String, Value>) -> Self {
        let original = Value::Object(entry);
        Self { name: name.into(), translated: Translated::of(&original), original }
    }
}

impl Contents {
    pub(crate) fn of(source: &Source, document: &Value) -> Result<Self> {
        let client = source.client.or_else(|| shape::client_of(document));
        let mut contents = Self {
            source: Source { client, ..source.clone() },
            sections: Vec::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            left_out: Vec::new(),
            has_other_settings: has_other_settings(source, client),
            parts_of_client: Vec::new(),
        };
        contents.read_part(document, &[], contents.source.place.clone())?;

        // Claude Code keeps each project's servers in the user's own file.
        let mut read = Vec::new();
        if contents.source.client == Some(OtherClient::ClaudeCode) && contents.source.place == Place::User {
            for (folder, part) in document["projects"].as_object().into_iter().flatten() {
                let keys = ["projects".to_owned(), folder.clone()];
                if Path::new(folder).is_dir() {
                    contents.read_part(document, &keys, Place::Project(folder.into()))?;
                } else if part["mcpServers"].as_object().is_some_and(|servers| !servers.is_empty()) {
                    contents.warnings.push(format!("the servers of {folder} are left out: that folder is gone"));
                    read.push(keys.into());
                }
            }
        }

        read.extend(contents.sections.iter().map(|section| section.keys.clone()));
        contents.report_unread_servers(document, &read);
        contents.report_unread_settings(document);
        Ok(contents)
    }

    fn read_part(&mut self, document: &Value, part_keys: &[String], place: Place) -> Result<()> {
        let part = shape::at(document, part_keys);
        let switches = Switches::of(&self.source, part, &place)?;
        let mut sections: Vec<_> = shape::sections_in(part).collect();
        let elsewhere = &switches.elsewhere;
        if sections.is_empty() && !elsewhere.is_empty() {
            sections.push(&["mcpServers"]);
        }

        for section_keys in sections {
            let keys = part_keys.iter().cloned().chain(section_keys.iter().map(|key| key.to_string())).collect();
            let mut section =
                Section { keys, place: place.clone(), servers: Vec::new(), switched_off: elsewhere.clone() };
            for (name, entry) in shape::at(part, section_keys).as_object().into_iter().flatten() {
                if section_keys != ["mcp"] || !is_mcp_setting(name, entry) {
                    self.read_entry(&mut section, name, entry, document, &switches);
                }
            }
            section.switched_off.retain(|name| section.servers.iter().all(|server| server.name != *name));
            self.sections.push(section);
        }
        Ok(())
    }

    fn read_entry(&mut self, section: &mut Section, name: &str, entry: &Value, document: &Value, switches: &Switches) {
        if is_clotho(entry) {
            return;
        }
        let is_off = entry["enabled"] == false || entry["disabled"] == true;
        if shape::is_only_switch(entry) && is_off && matches!(section.place, Place::Project(_)) {
            return section.switched_off.push(name.into());
        }
        if self.source.client == Some(OtherClient::Goose) && GOOSE_BUILT_INS.iter().any(|kind| entry["type"] == *kind) {
            return self.parts_of_client.push(name.into());
        }
        if let Some(reason) = reason_to_leave(self.source.client, entry) {
            return self.left_out.push(format!("{name} from {} is left out: {reason}", self.source.label()));
        }

        let origin = Origin { client: self.source.client, file: &self.source.file, place: &section.place, document };
        let mut translated = translate(name, entry, &origin);
        switches.apply(name, &mut translated);
        section.servers.push(TheirServer { name: name.into(), original: entry.clone(), translated });
    }

    fn report_unread_servers(&mut self, document: &Value, read: &[Vec<String>]) {
        let has_content = match document.as_object() {
            Some(members) => {
                members.iter().any(|(key, value)| !is_empty(value) && !["$schema", "imports"].contains(&&**key))
            }
            None => !is_empty(document),
        };
        let is_unknown_file = read.is_empty() && !self.has_other_settings && has_content;
        let mut unread = shape::unread_servers(document, read);
        // A hook or a language server has a command too. Beside a section that was read, and in a file that the
        // client's settings share, only a key that says so makes such an object a server.
        if !read.is_empty() || self.has_other_settings {
            unread.retain(|path| path.iter().any(|key| shape::names_servers(key)));
        }

        let show = |path: &Vec<String>| if path.is_empty() { "the top level".into() } else { quote(&path.join(".")) };
        let mut places: Vec<_> = unread.iter().map(show).collect();
        for key in ["mcpServers", "mcp_servers", "context_servers"] {
            if places.is_empty() && !document[key].is_object() && !is_empty(&document[key]) {
                places.push(quote(key));
            }
        }

        let file = self.source.file.display();
        let remedy = r#"put them in a file as {"mcpServers": {"NAME": {…}}}, or use `clotho mcp add`"#;
        if !places.is_empty() {
            let places = listed(places);
            self.errors.push(format!("{file} has servers in a shape that clotho does not know, at {places}; {remedy}"));
        } else if is_unknown_file {
            self.errors.push(format!("{file} has no servers in a shape that clotho knows; {remedy}"));
        }
    }

    /// Names the keys outside the entries that may bear on the servers.
    fn report_unread_settings(&mut self, document: &Value) {
        // Claude Code's file is mostly its own state.
        let is_shared = self.has_other_settings;
        let is_state = self.source.client == Some(OtherClient::ClaudeCode) && is_shared;
        if self.sections.is_empty() || is_state {
            return;
        }

        let is_read =
            |key: &str| READ_SETTINGS.contains(&key) || self.sections.iter().any(|section| section.keys[0] == key);
        let is_about_servers = |key: &str| key.to_lowercase().contains("mcp") || key.starts_with("context_server");
        let mut unread = Vec::new();
        for (key, value) in document.as_object().into_iter().flatten() {
            if key == "mcp" && value.is_object() {
                let members = value.as_object().into_iter().flatten();
                let settings = members.filter(|(name, member)| is_mcp_setting(name, member) && *name != "servers");
                let settings = settings.filter(|(name, _)| !READ_SETTINGS.contains(&name.as_str()));
                unread.extend(settings.map(|(name, _)| quote(&format!("mcp.{name}"))));
            } else if !is_read(key) && !is_empty(value) && (!is_shared || is_about_servers(key)) {
                unread.push(quote(key));
            }
        }
        if !unread.is_empty() {
            self.warnings.push(format!("not carried over from {}: {}", self.source.file.display(), listed(unread)));
        }
    }
}

fn has_other_settings(source: &Source, client: Option<OtherClient>) -> bool {
    use OtherClient::*;
    match client {
        Some(Codex | Opencode | Zed | Goose) => true,
        // The others share their shape with files that have nothing but servers, so only the path can tell.
        _ if source.client.is_none() => false,
        Some(ClaudeDesktop | Gemini) => true,
        Some(ClaudeCode) => !source.file.ends_with(".mcp.json"),
        Some(Vscode) => source.file.ends_with("settings.json"),
        Some(Cursor | Windsurf | Cline | Mcporter) | None => false,
    }
}

/// Whether a member of `mcp` is something other than a server.
fn is_mcp_setting(name: &str, member: &Value) -> bool {
    !member.is_object() || (matches!(name, "servers" | "sandbox" | "timeout") && !shape::looks_like_server(member))
}

/// Why an entry that is in order for its client is no server that clotho could run.
fn reason_to_leave(client: Option<OtherClient>, entry: &Value) -> Option<&'static str> {
    if shape::looks_like_server(entry) {
        return None;
    }
    match client {
        Some(OtherClient::Zed) if entry.is_object() => {
            Some("a Zed extension supplies its command; add it with `clotho mcp add`")
        }
        Some(OtherClient::Goose) if entry["type"] == "inline_python" => {
            Some("its code is in goose's config; save it as a script, and add that with `clotho mcp add`")
        }
        _ if shape::is_only_switch(entry) => Some("it only switches a server that is defined elsewhere"),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

fn listed(mut keys: Vec<String>) -> String {
    if keys.len() > MAX_LISTED_KEYS {
        let rest = keys.split_off(MAX_LISTED_KEYS);
        keys.push(format!("and {} more", rest.len()));
    }
    keys.join(", ")
}

fn quote(key: &str) -> String {
    format!("`{key}`")
}
