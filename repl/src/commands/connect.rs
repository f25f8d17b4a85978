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

use super::adoption::Adoption;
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
    let (mut served, unserved) = sort(app, &args, present).await?;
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

/// The client's entries that clotho can stand in for, and those that it does not have.
async fn sort(app: &mut App, args: &ConnectArgs, present: &Value) -> Result<(Entries, Entries)> {
    let (config, mut adoption) = (Config::load(&app.home.config())?, Adoption::default());
    let (mut served, mut unserved) = (Entries::new(), Entries::new());
    for (name, entry) in present.as_object().into_iter().flatten().filter(|(name, _)| *name != NAME) {
        let theirs = adoption.adopt(app, name, entry, Some(args.client)).await?;
        let is_same = |ours: &&ServerConfig| ours.entry.as_ref().is_ok_and(|ours| theirs.is_same_as(ours));
        let is_off = |ours: &&ServerConfig| !ours.entry.as_ref().is_ok_and(ServerEntry::is_enabled);
        match config.servers.iter().filter(is_same).min_by_key(is_off) {
            None => _ = unserved.insert(name.clone(), entry.clone()),
            Some(ours) => match obstacle(app, args, &config, &ours.name, &theirs.denied_tools).await? {
                None => _ = served.insert(name.clone(), entry.clone()),
                Some(why) => terminal::note(&format!("{name} stays on there: {why}.")),
            },
        }
    }
    Ok((served, unserved))
}

/// Why the client would lose tools if it had only ours of this server.
async fn obstacle(
    app: &mut App,
    args: &ConnectArgs,
    config: &Config,
    name: &str,
    unwanted: &[String],
) -> Result<Option<String>> {
    let listed = app.request(ListServers { wait_seconds: 10.0, wait_for: Some(name.into()) }).await?.servers;
    let is_it = |server: &&ServerStatus| server.name == name && Path::new(&server.source) == config.path;
    if !listed.iter().find(is_it).is_some_and(|server| server.state.works()) {
        return Ok(Some(format!("clotho's {name} is not ready; `clotho mcp` says why")));
    }
    let toolset = args.serving.toolset.as_ref().and_then(|toolset| config.settings.toolsets.get(toolset));
    let denials = || config.settings.permissions.tool_overrides.iter().filter(|(_, rule)| **rule == Rule::Deny);
    let is_withheld = |tool: &ToolIdentity| {
        toolset.is_some_and(|toolset| !toolset.covers(tool)) || denials().any(|(selector, _)| selector.matches(tool))
    };
    let tools = app.request(ListTools::default()).await?.tools.into_iter();
    let wanted = tools.filter(|tool| tool.server.as_deref() == Some(name) && !unwanted.contains(&tool.tool));
    let lost = wanted.map(|tool| ToolIdentity::new(tool.name, Some(name), &tool.tool)).find(is_withheld);
    Ok(lost.map(|tool| format!("the toolset or a rule here withholds {}", tool.exposed)))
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

fn names(entries: &Entries) -> String {
    entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}
