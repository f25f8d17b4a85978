//! Converts another client's server entry for our config, and tells whether we have it already.

use std::path::Path;

use anyhow::Result;
use clotho_shared::Secret;
use clotho_shared::config::{Config, ServerEntry, replace_literals};
use clotho_shared::wire::NameSecrets;
use serde_json::{Value, json};

use super::secrets;
use crate::app::App;
use crate::clients::{OtherClient, Translated, translate};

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
    pub(super) warnings: Vec<String>,
    /// The entry with its secrets in place, as the user may have copied it.
    literal: Option<ServerEntry>,
}

impl Converter {
    pub(super) async fn convert(
        &mut self,
        app: &mut App,
        name: &str,
        original: &Value,
        client: Option<OtherClient>,
    ) -> Result<ConvertedServer> {
        let name = name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
        let Translated { entry: mut written, denied_tools } = translate(original, client);
        let literal = parse_entry(&name, &written).0.ok();
        let secrets = self.take_secrets(app, &name, &mut written).await?;
        let (entry, warnings) = parse_entry(&name, &written);
        Ok(ConvertedServer { name, written, secrets, denied_tools, entry, warnings, literal })
    }

    /// Replaces the entry's literal secrets with variables, and returns each variable's name and value.
    async fn take_secrets(&mut self, app: &mut App, server: &str, entry: &mut Value) -> Result<Vec<(String, Secret)>> {
        let earlier = self.pending_secrets.len();
        let mut taken = Vec::new();
        replace_literals(&mut entry.clone(), &mut |label, value| {
            self.pending_secrets.push((secrets::name_for(server, label), Secret::new(value)));
            String::new()
        });

        if self.pending_secrets.len() > earlier {
            let named = app.request(NameSecrets { proposals: self.pending_secrets.clone() }).await?;
            let mut names = named.names.into_iter().skip(earlier);
            replace_literals(entry, &mut |_, value| {
                let name = names.next().unwrap_or_default();
                taken.push((name.clone(), Secret::new(value)));
                name
            });
        }
        Ok(taken)
    }
}

impl ConvertedServer {
    /// Whether our entry reaches the same server with the same credentials. Its time-outs and the
    /// like may have been changed here since, and a login may have been set up.
    pub(super) fn is_same_as(&self, ours: &ServerEntry) -> bool {
        self.entry.iter().chain(&self.literal).any(|theirs| {
            theirs.command == ours.command
                && theirs.args == ours.args
                && theirs.env == ours.env
                && theirs.cwd == ours.cwd
                && theirs.url == ours.url
                && theirs.headers == ours.headers
                && theirs.tool_filter == ours.tool_filter
                && (theirs.auth.is_none() || theirs.auth == ours.auth)
        })
    }
}

/// Returns the parsed entry and its warnings. The messages lose their locations, since there is no file yet.
fn parse_entry(name: &str, entry: &Value) -> (Result<ServerEntry, String>, Vec<String>) {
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
