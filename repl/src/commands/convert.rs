//! Converts another client's server entry for our config, and tells whether we have it already.

use std::path::Path;

use anyhow::Result;
use clotho_shared::Secret;
use clotho_shared::config::{Config, Editor, Sandbox, ServerEntry, replace_literals_outside_defaults};
use clotho_shared::variables::secret_name;
use clotho_shared::wire::NameSecrets;
use serde_json::{Value, json};

use crate::app::App;
use crate::clients::TheirServer;

/// Remembers the secrets of earlier entries, which have names but are not stored yet.
#[derive(Default)]
pub(super) struct Converter {
    pending_secrets: Vec<(String, Secret)>,
}

pub(super) struct ConvertedServer {
    pub(super) name: String,
    /// The entry with variables in place of its secrets.
    pub(super) written: Value,
    pub(super) secrets: Vec<(String, Secret)>,
    pub(super) denied_tools: Vec<String>,
    pub(super) entry: Result<ServerEntry, String>,
    /// What is not carried over, and what the user has to do.
    pub(super) notes: Vec<String>,
    /// The entry with its secrets in place, as the user may have copied it.
    literal: Option<ServerEntry>,
}

impl Converter {
    pub(super) async fn convert(&mut self, app: &mut App, theirs: &TheirServer) -> Result<ConvertedServer> {
        let name = legal_name(&theirs.name);
        let translated = theirs.translated.clone();
        let mut written = Value::Object(translated.entry);
        let literal = parse_entry(&name, &written).0.ok();
        let secrets = self.take_secrets(app, &name, &mut written).await?;
        let (entry, warnings) = parse_entry(&name, &written);

        let mut notes = translated.notes;
        if !translated.dropped.is_empty() {
            notes.push(format!("not carried over: `{}`", translated.dropped.join("`, `")));
        }
        notes.extend(warnings);
        Ok(ConvertedServer { name, written, secrets, denied_tools: translated.denied_tools, entry, notes, literal })
    }

    /// Replaces the entry's literal secrets with variables, and returns each variable's name and value.
    async fn take_secrets(&mut self, app: &mut App, server: &str, entry: &mut Value) -> Result<Vec<(String, Secret)>> {
        let earlier = self.pending_secrets.len();
        let mut taken = Vec::new();
        replace_literals_outside_defaults(&mut entry.clone(), &mut |label, value| {
            self.pending_secrets.push((secret_name(server, label), Secret::new(value)));
            String::new()
        });

        if self.pending_secrets.len() > earlier {
            let named = app.request(NameSecrets { proposals: self.pending_secrets.clone() }).await?;
            let mut names = named.names.into_iter().skip(earlier);
            replace_literals_outside_defaults(entry, &mut |_, value| {
                let name = names.next().unwrap_or_default();
                taken.push((name.clone(), Secret::new(value)));
                name
            });
        }
        Ok(taken)
    }
}

impl ConvertedServer {
    /// An entry of our own making, which has no secrets.
    pub(super) fn plain(name: String, written: Value, entry: ServerEntry, note: String) -> Self {
        let notes = vec![note];
        Self { name, written, secrets: Vec::new(), denied_tools: Vec::new(), entry: Ok(entry), notes, literal: None }
    }

    pub(super) fn set_sandbox(&mut self, sandbox: Option<Sandbox>) {
        match (&sandbox, self.written.as_object_mut()) {
            (None, Some(members)) => members.retain(|key, _| key != "sandbox"),
            _ => self.written["sandbox"] = json!(sandbox),
        }
        if let Ok(entry) = &mut self.entry {
            entry.sandbox = sandbox;
        }
    }

    pub(super) fn deny_tools_in(&self, editor: &Editor) {
        for tool in &self.denied_tools {
            editor.set(&["permissions", "tool_overrides", &format!("{}__{tool}", self.name)], &"deny".into());
        }
    }

    /// Its sandbox, if that limits something that our entry leaves open.
    pub(super) fn sandbox_missing_from(&self, ours: &ServerEntry) -> Option<&Sandbox> {
        let own = ours.sandbox.clone().unwrap_or_default();
        self.entry.as_ref().ok()?.sandbox.as_ref().filter(|theirs| own.lacks_a_limit_of(theirs))
    }

    /// Whether our entry reaches the same server with the same credentials. Its time-outs and the
    /// like may have been changed here since, and a login may have been set up.
    pub(super) fn is_same_as(&self, ours: &ServerEntry) -> bool {
        self.entry.iter().chain(&self.literal).any(|theirs| {
            theirs.command == ours.command
                && theirs.args == ours.args
                && theirs.env == ours.env
                && theirs.env_file == ours.env_file
                && folder_of(theirs) == folder_of(ours)
                && theirs.url == ours.url
                && theirs.headers == ours.headers
                && theirs.tool_filter == ours.tool_filter
                && (theirs.tools.is_empty() || theirs.tools == ours.tools)
                && (theirs.auth.is_none() || theirs.auth == ours.auth)
        })
    }
}

/// The name without `__`, which joins a server's name to its tools'.
fn legal_name(name: &str) -> String {
    name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

/// The folder that an entry names, unless that is the project's own.
fn folder_of(entry: &ServerEntry) -> Option<&str> {
    entry.cwd.as_deref().filter(|cwd| !matches!(*cwd, "." | "${workspaceFolder}"))
}

/// Returns the parsed entry and its warnings. The messages lose their locations, since there is no file yet.
fn parse_entry(name: &str, entry: &Value) -> (Result<ServerEntry, String>, Vec<String>) {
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
