//! `mcp connect` and `mcp disconnect`: our one entry in another client's config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::config::{Config, Rule, ServerConfig, ServerEntry, replace_literals};
use clotho_shared::files::{self, Stored};
use clotho_shared::wire::{ListServers, ListTools, ServerStatus};
use clotho_shared::{ToolIdentity, bail_usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::convert::Converter;
use crate::app::App;
use crate::cli::ConnectArgs;
use crate::clients::{self, ClientFile, OtherClient};
use crate::terminal;

const NAME: &str = "clotho";

type Entries = Map<String, Value>;

/// The entries that were switched off, by file, so that `disconnect` can put them back.
#[derive(Default, Serialize, Deserialize)]
struct SwitchedOff {
    files: BTreeMap<PathBuf, Entries>,
}

impl Stored for SwitchedOff {
    const VERSION: u32 = 1;
}

pub(super) async fn connect(app: &mut App, args: ConnectArgs) -> Result<()> {
    let client = args.client;
    let entry = our_entry(app, &args)?;
    let path = client.user_files()?.remove(0);
    if args.print {
        terminal::note(&format!("{} reads {}", client.label(), path.display()));
        terminal::print(&client.snippet(NAME, &entry)?);
        return Ok(());
    }

    let document = clients::read(&path)?;
    let mut file = ClientFile::open(client, &path)?;
    let present = &document[client.section()];
    if present.get(NAME).is_some_and(|existing| !clients::is_clotho(existing)) {
        bail_usage!("{} has another server called {NAME}; rename that one first", path.display());
    }

    let (mut served, unserved) = partition_entries(app, &args, present).await?;
    if !served.is_empty() && !args.replace && !confirm_switch_off(app, &args, &served).await {
        terminal::note("They stay enabled; --replace disables them.");
        served.clear();
    }

    for name in served.keys() {
        file.remove(name);
    }

    file.set(NAME, &entry)?;
    if !confirm_change(app, &file, &document, args.yes).await {
        return Ok(());
    }

    let mut switched_off_entries = SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default();
    switched_off_entries.files.entry(path.clone()).or_default().extend(served);
    switched_off_entries.save(&app.home.switched_off())?;
    save(file, &path)?;
    terminal::print(&format!("Connected {}; restart it to get the tools.", client.label()));
    terminal::warning(&format!(
        "{}'s own permission rules name the old tools; each is now SERVER__TOOL of the server {NAME}",
        client.label()
    ));
    if !unserved.is_empty() {
        terminal::note(&format!("clotho does not serve {}; `clotho mcp import` imports them.", names(&unserved)));
    }
    Ok(())
}

/// Asks whether to switch off the client's own entries for servers that clotho also serves.
async fn confirm_switch_off(app: &mut App, args: &ConnectArgs, served: &Entries) -> bool {
    let client = args.client.label();
    terminal::note(&format!("clotho also serves these, so {client} would get their tools twice: {}", names(served)));
    let can_ask = terminal::has_user() && !args.yes;
    can_ask && app.input.confirm("Disable them there? `disconnect` restores them.").await
}

pub(super) async fn disconnect(app: &mut App, client: OtherClient, assume_yes: bool) -> Result<()> {
    let path = client.user_files()?.remove(0);
    let document = clients::read(&path)?;
    let present = &document[client.section()];
    let mut switched_off_entries = SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default();
    let restored = switched_off_entries.files.remove(&path).unwrap_or_default();
    if !clients::is_clotho(&present[NAME]) && restored.is_empty() {
        terminal::print(&format!("{} is not connected.", client.label()));
        return Ok(());
    }

    let mut file = ClientFile::open(client, &path)?;
    for (name, entry) in &restored {
        if present.get(name).is_none() {
            file.set(name, entry)?;
        }
    }

    if clients::is_clotho(&present[NAME]) {
        file.remove(NAME);
    }
    if confirm_change(app, &file, &json!([document, {"restored": restored}]), assume_yes).await {
        save(file, &path)?;
        switched_off_entries.save(&app.home.switched_off())?;
        terminal::print(&format!("Disconnected {}.", client.label()));
    }
    Ok(())
}

fn our_entry(app: &App, args: &ConnectArgs) -> Result<Value> {
    let mut words = vec!["mcp".to_owned(), "serve".into()];
    if let Some(name) = &args.serve_options.toolset {
        super::tokens::check_toolset(app, name)?;
        words.extend(["--toolset".into(), name.clone()]);
    }

    if args.serve_options.expose != Default::default()
        && let Some(value) = args.serve_options.expose.to_possible_value()
    {
        words.extend(["--expose".into(), value.get_name().into()]);
    }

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

/// Returns the client's entries that clotho can replace, and those that it does not have.
async fn partition_entries(app: &mut App, args: &ConnectArgs, present: &Value) -> Result<(Entries, Entries)> {
    let config = Config::load(&app.home.config())?;
    let mut converter = Converter::default();
    let mut served = Entries::new();
    let mut unserved = Entries::new();
    for (name, entry) in present.as_object().into_iter().flatten().filter(|(name, _)| *name != NAME) {
        let theirs = converter.convert(app, name, entry, Some(args.client)).await?;
        let is_same = |ours: &&ServerConfig| ours.entry.as_ref().is_ok_and(|ours| theirs.is_same_as(ours));
        let is_off = |ours: &&ServerConfig| !ours.entry.as_ref().is_ok_and(ServerEntry::is_enabled);
        let Some(ours) = config.servers.iter().filter(is_same).min_by_key(is_off) else {
            unserved.insert(name.clone(), entry.clone());
            continue;
        };
        if let Some(reason) = reason_to_keep(app, args, &config, &ours.name, &theirs.denied_tools).await? {
            terminal::note(&format!("{name} stays enabled there: {reason}."));
        } else {
            served.insert(name.clone(), entry.clone());
        }
    }
    Ok((served, unserved))
}

/// Why the client would lose tools if it reached this server only through clotho.
async fn reason_to_keep(
    app: &mut App,
    args: &ConnectArgs,
    config: &Config,
    name: &str,
    denied_tools: &[String],
) -> Result<Option<String>> {
    let listed = app.request(ListServers { wait_seconds: 10.0, wait_for: Some(name.into()) }).await?.servers;
    let is_match = |server: &&ServerStatus| server.name == name && Path::new(&server.source) == config.path;
    if !listed.iter().find(is_match).is_some_and(|server| server.state.works()) {
        return Ok(Some(format!("clotho's {name} is not ready; `clotho mcp` says why")));
    }

    let toolset = args.serve_options.toolset.as_ref().and_then(|toolset| config.settings.toolsets.get(toolset));
    let denials = || config.settings.permissions.tool_overrides.iter().filter(|(_, rule)| **rule == Rule::Deny);
    let is_withheld = |tool: &ToolIdentity| {
        toolset.is_some_and(|toolset| !toolset.covers(tool)) || denials().any(|(selector, _)| selector.matches(tool))
    };
    for tool in app.request(ListTools::default()).await?.tools {
        if tool.server.as_deref() != Some(name) || denied_tools.contains(&tool.tool) {
            continue;
        }
        let identity = ToolIdentity::new(tool.name, Some(name), &tool.tool);
        if is_withheld(&identity) {
            return Ok(Some(format!("the toolset or a rule here withholds {}", identity.exposed)));
        }
    }
    Ok(None)
}

/// Shows the change with the secrets in `values` redacted, and returns whether to make it.
async fn confirm_change(app: &mut App, file: &ClientFile, values: &Value, assume_yes: bool) -> bool {
    let mut old = file.original.clone();
    let mut new = file.text();
    for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
        replace_literals(&mut value.clone(), &mut |_, secret| {
            if secret.len() > 5 {
                old = old.replace(secret, "[secret]");
                new = new.replace(secret, "[secret]");
            }
            String::new()
        });
    }

    terminal::print(&file.path.display().to_string());
    terminal::write(terminal::diff(&old, &new));
    assume_yes || !terminal::has_user() || app.input.confirm("Make this change?").await
}

/// Saves the file, after making a backup that never replaces an earlier one.
fn save(file: ClientFile, path: &Path) -> Result<()> {
    if path.exists() && file.text() != file.original {
        let mut backups = (1..).map(|number| path.with_added_extension(format!("clotho-backup-{number}")));
        let backup = backups.find(|backup| !backup.exists()).unwrap_or_default();
        files::write_atomically(&backup, &std::fs::read(path)?)?;
        terminal::note(&format!("The old file is kept as {}.", backup.display()));
    }
    file.save()
}

fn names(entries: &Entries) -> String {
    entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}
