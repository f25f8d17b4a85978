//! Converts another client's server entry for our config, and tells whether we have it already.

use anyhow::Result;
use clotho_shared::Secret;
use clotho_shared::config::{Editor, Sandbox, ServerEntry, new_entry};
use clotho_shared::variables::as_optional;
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
        let literal = new_entry::parse(&name, &written).0.ok();
        let secrets = self.take_secrets(app, &name, &mut written).await?;
        let (entry, warnings) = new_entry::parse(&name, &written);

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
        self.pending_secrets.extend(new_entry::find_secrets(server, entry));
        if self.pending_secrets.len() == earlier {
            return Ok(Vec::new());
        }

        let named = app.request(NameSecrets { proposals: self.pending_secrets.clone() }).await?;
        Ok(new_entry::take_secrets(entry, named.names.into_iter().skip(earlier)))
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
                && portable_env(theirs).eq(portable_env(ours))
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

/// The nearest that other clients have to `${optional:VAR}`, if that is the text.
pub(super) fn portable_optional(text: &str) -> Option<String> {
    as_optional(text).map(|variable| format!("${{{variable}:-}}"))
}

/// An entry's `env` as an export has it, so that importing one's own export adds nothing.
fn portable_env(entry: &ServerEntry) -> impl Iterator<Item = (&String, String)> {
    let portable = |value: &str| portable_optional(value).unwrap_or_else(|| value.into());
    entry.env.iter().map(move |(name, value)| (name, portable(value.expose())))
}

/// The name without `__`, which joins a server's name to its tools'.
fn legal_name(name: &str) -> String {
    name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

/// The folder that an entry names, unless that is the project's own.
fn folder_of(entry: &ServerEntry) -> Option<&str> {
    entry.cwd.as_deref().filter(|cwd| !matches!(*cwd, "." | "${workspaceFolder}"))
}
