//! What another client's entry would be in our config, and whether we have it already.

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
pub(super) struct Adoption {
    wishes: Vec<(String, Secret)>,
}

pub(super) struct Adopted {
    pub(super) name: String,
    /// With variables in place of its secrets.
    pub(super) written: Value,
    pub(super) secrets: Vec<(String, Secret)>,
    pub(super) denied_tools: Vec<String>,
    pub(super) entry: Result<ServerEntry, String>,
    pub(super) warnings: Vec<String>,
    /// With its secrets in place, as a person may have copied it.
    literal: Option<ServerEntry>,
}

impl Adoption {
    pub(super) async fn adopt(
        &mut self,
        app: &mut App,
        name: &str,
        original: &Value,
        client: Option<OtherClient>,
    ) -> Result<Adopted> {
        let name = name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
        let Translated { entry: mut written, denied_tools } = translate(original, client);
        let literal = read(&name, &written).0.ok();
        let secrets = self.take_secrets(app, &name, &mut written).await?;
        let (entry, warnings) = read(&name, &written);
        Ok(Adopted { name, written, secrets, denied_tools, entry, warnings, literal })
    }

    async fn take_secrets(&mut self, app: &mut App, server: &str, entry: &mut Value) -> Result<Vec<(String, Secret)>> {
        let (earlier, mut taken) = (self.wishes.len(), Vec::new());
        replace_literals(&mut entry.clone(), &mut |label, value| {
            self.wishes.push((secrets::name_for(server, label), Secret::new(value)));
            String::new()
        });
        if self.wishes.len() > earlier {
            let named = app.request(NameSecrets { wishes: self.wishes.clone() }).await?;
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

impl Adopted {
    /// Whether our entry reaches the same server with the same credentials. Its time-outs and the
    /// like may have been changed here since, and a login may have been set up.
    pub(super) fn is_same_as(&self, ours: &ServerEntry) -> bool {
        self.entry.iter().chain(&self.literal).any(|theirs| {
            (&theirs.command, &theirs.args, &theirs.env, &theirs.cwd)
                == (&ours.command, &ours.args, &ours.env, &ours.cwd)
                && (&theirs.url, &theirs.headers, &theirs.tool_filter) == (&ours.url, &ours.headers, &ours.tool_filter)
                && (theirs.auth.is_none() || theirs.auth == ours.auth)
        })
    }
}

/// The entry and its warnings, less their places in a file that does not exist.
fn read(name: &str, entry: &Value) -> (Result<ServerEntry, String>, Vec<String>) {
    let unplaced = |fault: String| fault.split_once(": ").map_or(fault.clone(), |(_, message)| message.into());
    match Config::parse(Path::new(""), &json!({"servers": {name: entry}}).to_string()) {
        Ok(mut config) => {
            (config.servers.remove(0).entry.map_err(unplaced), config.warnings.into_iter().map(unplaced).collect())
        }
        Err(fault) => (Err(unplaced(fault.0)), Vec::new()),
    }
}
