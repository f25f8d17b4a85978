//! `mcp connect` and `mcp disconnect`: our one entry in another client's config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::bail_usage;
use clotho_shared::config::Config;
use clotho_shared::config::replace_literals;
use clotho_shared::files::{self, Stored};
use clotho_shared::variables::expand;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::cli::ConnectArgs;
use crate::clients::{self, ClientFile, OtherClient, translate};
use crate::terminal;

const NAME: &str = "clotho";

/// The entries that were switched off, by file, so that `disconnect` can put them back.
#[derive(Default, Serialize, Deserialize)]
struct SwitchedOff {
    files: BTreeMap<PathBuf, Map<String, Value>>,
}

impl Stored for SwitchedOff {
    const VERSION: u32 = 1;
}

pub(super) async fn connect(app: &mut App, args: ConnectArgs) -> Result<()> {
    let (client, entry) = (args.client, our_entry(app, &args)?);
    let path = client.user_files()?.remove(0);
    if args.print {
        terminal::note(&format!("{} reads {}", client.label(), path.display()));
        terminal::print(&client.snippet(NAME, &entry)?);
        return Ok(());
    }
    let (document, mut file) = (clients::read(&path)?, ClientFile::open(client, &path)?);
    let present = &document[client.section()];
    if present.get(NAME).is_some_and(|existing| !clients::is_clotho(existing)) {
        bail_usage!("{} has another server called {NAME}; rename that one first", path.display());
    }
    let ours: Vec<_> = Config::load(&app.home.config())?
        .servers
        .into_iter()
        .flat_map(|server| server.entry)
        .filter(|entry| entry.is_enabled())
        .map(|entry| essence(entry.to_json()))
        .collect();
    let others = present.as_object().into_iter().flatten().filter(|(name, _)| *name != NAME);
    let (mut served, unserved): (Map<_, _>, Map<_, _>) = others
        .map(|(name, entry)| (name.clone(), entry.clone()))
        .partition(|(_, entry)| ours.contains(&essence(translate(entry, Some(client)).entry)));
    if !served.is_empty() && !args.replace {
        terminal::note(&format!(
            "clotho also serves these, so {} would get their tools twice: {}",
            client.label(),
            names(&served)
        ));
        if !terminal::has_person()
            || args.yes
            || !app.input.confirm("Switch them off there? `disconnect` puts them back.").await
        {
            terminal::note("They stay on; --replace switches them off.");
            served.clear();
        }
    }
    served.keys().for_each(|name| file.remove(name));
    file.set(NAME, &entry)?;
    if !agree(app, &file, &document, args.yes).await {
        return Ok(());
    }
    let mut off = SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default();
    off.files.entry(path.clone()).or_default().extend(served);
    off.save(&app.home.switched_off())?;
    save(file, &path)?;
    terminal::print(&format!("Connected {}; restart it to get the tools.", client.label()));
    terminal::warning(&format!(
        "{}'s own permission rules name the old tools; each is now SERVER__TOOL of the server {NAME}",
        client.label()
    ));
    if !unserved.is_empty() {
        terminal::note(&format!("clotho does not serve {}; `clotho mcp import` brings them in.", names(&unserved)));
    }
    Ok(())
}

pub(super) async fn disconnect(app: &mut App, client: OtherClient, is_agreed: bool) -> Result<()> {
    let path = client.user_files()?.remove(0);
    let (document, mut off) = (clients::read(&path)?, SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default());
    let (present, restored) = (&document[client.section()], off.files.remove(&path).unwrap_or_default());
    if !clients::is_clotho(&present[NAME]) && restored.is_empty() {
        terminal::print(&format!("{} is not connected.", client.label()));
        return Ok(());
    }
    let mut file = ClientFile::open(client, &path)?;
    restored
        .iter()
        .filter(|(name, _)| present.get(name).is_none())
        .try_for_each(|(name, entry)| file.set(name, entry))?;
    if clients::is_clotho(&present[NAME]) {
        file.remove(NAME);
    }
    if agree(app, &file, &json!([document, {"restored": restored}]), is_agreed).await {
        save(file, &path)?;
        off.save(&app.home.switched_off())?;
        terminal::print(&format!("Disconnected {}.", client.label()));
    }
    Ok(())
}

fn our_entry(app: &App, args: &ConnectArgs) -> Result<Value> {
    let mut words = vec!["mcp".to_owned(), "serve".into()];
    if let Some(name) = &args.serving.toolset {
        super::tokens::check_toolset(app, name)?;
        words.extend(["--toolset".into(), name.clone()]);
    }
    let exposure = args.serving.expose.to_possible_value().filter(|_| args.serving.expose != Default::default());
    words.extend(exposure.into_iter().flat_map(|value| ["--expose".into(), value.get_name().into()]));
    if args.client == OtherClient::ClaudeCode {
        words.extend(["--skip".into(), ".mcp.json".into()]);
    }
    let mut entry = json!({"command": files::stable_executable()?, "args": words});
    if matches!(args.client, OtherClient::ClaudeCode | OtherClient::Vscode) {
        entry["type"] = "stdio".into();
    }
    if !app.home.is_default() {
        entry["env"] = json!({"CLOTHO_HOME": app.home.path()});
    }
    Ok(entry)
}

/// What an entry connects to, however its secrets are written.
fn essence(entry: Value) -> String {
    let mut essence: Value =
        ["command", "args", "env", "url", "headers"].into_iter().map(|key| (key, entry[key].clone())).collect();
    replace_literals(&mut essence, &mut |_, _| "SECRET".into());
    essence.sort_all_objects();
    expand(&essence.to_string(), |_| Some(String::new())).unwrap_or_else(|_| essence.to_string())
}

/// Shows the change, less the secrets that `values` has, and says whether to make it.
async fn agree(app: &mut App, file: &ClientFile, values: &Value, is_agreed: bool) -> bool {
    let (mut old, mut new) = (file.original.clone(), file.text());
    for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
        replace_literals(&mut value.clone(), &mut |_, secret| {
            [old, new] =
                [&old, &new].map(|text| if secret.len() > 5 { text.replace(secret, "[secret]") } else { text.clone() });
            String::new()
        });
    }
    terminal::print(&file.path.display().to_string());
    terminal::write(terminal::diff(&old, &new));
    is_agreed || !terminal::has_person() || app.input.confirm("Make this change?").await
}

/// No backup replaces an earlier one.
fn save(file: ClientFile, path: &Path) -> Result<()> {
    if path.exists() && file.text() != file.original {
        let backups = (1..).map(|number| path.with_added_extension(format!("clotho-backup-{number}")));
        let backup = backups.into_iter().find(|backup| !backup.exists()).unwrap_or_default();
        files::write_atomically(&backup, &std::fs::read(path)?)?;
        terminal::note(&format!("The old file is kept as {}.", backup.display()));
    }
    file.save()
}

fn names(entries: &Map<String, Value>) -> String {
    entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}
