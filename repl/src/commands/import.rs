//! `mcp import` and `mcp export`. Other clients' files are only read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::config::replace_literals;
use clotho_shared::config::{Config, Editor, ServerEntry, Trust};
use clotho_shared::wire::{ChangeSecrets, NameSecrets};
use clotho_shared::{Secret, bail_usage};
use serde_json::{Map, Value, json};

use super::secrets::as_variable;
use crate::Exit;
use crate::app::App;
use crate::clients::{self, OtherClient, Translated, translate};
use crate::terminal::{self, visible};

struct Candidate {
    name: String,
    /// The client, or the file, that it was found in.
    source: String,
    /// The config file that it belongs in.
    target: PathBuf,
    /// A file in a project may have come with a clone, so its servers still need trust.
    is_persons_own: bool,
    translated: Translated,
    secrets: Vec<(String, Secret)>,
}

pub(super) async fn import(app: &mut App, file: Option<PathBuf>, is_dry_run: bool, is_agreed: bool) -> Result<()> {
    Config::load(&app.servers_file())?;
    let mut has_skipped = false;
    let found = match file {
        Some(path) if !path.exists() => bail_usage!("{}: no such file", path.display()),
        Some(path) => candidates_in(&path, None, &app.servers_file(), true)?,
        None => discover(app, &mut has_skipped)?,
    };
    let new = select_new(app, found, &mut has_skipped).await?;
    for Candidate { name, source, target, translated, secrets, .. } in &new {
        let place = if *target == app.servers_file() { String::new() } else { format!(", to {}", target.display()) };
        terminal::print(&visible(&format!("+ {name} (from {source}{place})")));
        terminal::print(&visible(&format!("    {}", translated.entry)));
        secrets.iter().for_each(|(secret, _)| terminal::print(&format!("    {secret} goes to the secret store")));
        translated.denied_tools.iter().for_each(|tool| terminal::print(&format!("    its tool {tool} is denied")));
    }
    if new.is_empty() {
        terminal::note("There is nothing new to import.");
    } else if !is_dry_run && (is_agreed || !terminal::has_person() || app.input.confirm("Add these?").await) {
        add(app, &new).await?;
        terminal::print(&format!(
            "Imported {}. The other clients' files are as they were.",
            terminal::count(new.len(), "server")
        ));
    }
    if has_skipped { Err(Exit::FAILED.into()) } else { Ok(()) }
}

fn discover(app: &App, has_skipped: &mut bool) -> Result<Vec<Candidate>> {
    let (folder, mut found) = (std::env::current_dir()?, Vec::new());
    for client in OtherClient::value_variants() {
        let own = client.user_files()?;
        let in_project = client.project_file().map(|file| folder.join(file)).filter(|file| !own.contains(file));
        let in_project = in_project.map(|file| (file, project_config(&folder), false));
        for (file, target, is_persons_own) in
            own.into_iter().map(|file| (file, app.servers_file(), true)).chain(in_project)
        {
            match candidates_in(&file, Some(*client), &target, is_persons_own) {
                Ok(candidates) => found.extend(candidates),
                Err(error) => skip(&format!("{}'s servers are skipped: {error:#}", client.label()), has_skipped),
            }
        }
    }
    Ok(found)
}

fn candidates_in(
    file: &Path,
    client: Option<OtherClient>,
    target: &Path,
    is_persons_own: bool,
) -> Result<Vec<Candidate>> {
    let document = clients::read(file)?;
    // Claude Code keeps each project's servers in the person's own file.
    let projects = document["projects"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(folder, _)| is_persons_own && Path::new(folder).is_dir());
    let parts = [(target.to_owned(), &document)]
        .into_iter()
        .chain(projects.map(|(folder, part)| (project_config(Path::new(folder)), part)));
    let source = client.map_or_else(|| file.display().to_string(), |client| client.label().into());
    let mut candidates = Vec::new();
    for (target, part) in parts {
        for (name, entry) in clients::servers_in(part).filter(|(_, entry)| !clients::is_clotho(entry)) {
            let name = name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
            let translated = translate(entry, client);
            candidates.push(Candidate {
                name,
                source: source.clone(),
                target: target.clone(),
                is_persons_own,
                translated,
                secrets: Vec::new(),
            });
        }
    }
    Ok(candidates)
}

/// Drops what is there already, moves secrets out, and gives a second definition a name of its own.
async fn select_new(app: &mut App, found: Vec<Candidate>, has_skipped: &mut bool) -> Result<Vec<Candidate>> {
    let (mut new, mut wishes) = (Vec::new(), Vec::new());
    let mut present: BTreeMap<PathBuf, Vec<(String, Option<ServerEntry>)>> = BTreeMap::new();
    for mut candidate in found {
        if !present.contains_key(&candidate.target) {
            let servers =
                Config::load(&candidate.target)?.servers.into_iter().map(|server| (server.name, server.entry.ok()));
            present.insert(candidate.target.clone(), servers.collect());
        }
        let (entry, name) = (&mut candidate.translated.entry, &candidate.name);
        let as_written = parse(name, entry).ok();
        let earlier = wishes.len();
        replace_literals(&mut entry.clone(), &mut |label, value| {
            wishes.push((as_variable(&format!("MCP_{name}_{label}")), Secret::new(value)));
            String::new()
        });
        if wishes.len() > earlier {
            // Earlier wishes are asked about too, since they are not stored yet.
            let mut names = app.request(NameSecrets { wishes: wishes.clone() }).await?.names.into_iter().skip(earlier);
            replace_literals(entry, &mut |_, value| {
                let name = names.next().unwrap_or_default();
                candidate.secrets.push((name.clone(), Secret::new(value)));
                name
            });
        }
        let parsed = match parse(name, entry) {
            Ok(parsed) => Some(parsed),
            Err(fault) => {
                skip(&format!("{name} from {} is skipped: {fault}", candidate.source), has_skipped);
                continue;
            }
        };
        let present = present.entry(candidate.target.clone()).or_default();
        let is_same = |other: &Option<ServerEntry>| {
            other.is_some() && [&parsed, &as_written].into_iter().any(|ours| essence(ours) == essence(other))
        };
        if present.iter().any(|(other, entry)| other.starts_with(name.as_str()) && is_same(entry)) {
            continue;
        }
        let tag = if candidate.source.contains('.') {
            "imported".into()
        } else {
            candidate.source.to_lowercase().replace(' ', "-")
        };
        let names = [name.clone(), format!("{name}-{tag}")]
            .into_iter()
            .chain((2..).map(|number| format!("{name}-{tag}-{number}")));
        candidate.name =
            names.into_iter().find(|name| present.iter().all(|(other, _)| other != name)).unwrap_or_default();
        present.push((candidate.name.clone(), parsed));
        new.push(candidate);
    }
    Ok(new)
}

/// An entry without what clients spell differently, or what a person may have changed here since.
fn essence(entry: &Option<ServerEntry>) -> Option<ServerEntry> {
    entry.clone().map(|entry| ServerEntry { transport: None, enabled: None, tool_prefix: None, ..entry })
}

/// Secrets go first, so that no entry ever names one that is missing.
async fn add(app: &mut App, new: &[Candidate]) -> Result<()> {
    for (name, value) in new.iter().flat_map(|candidate| candidate.secrets.clone()) {
        app.request(ChangeSecrets::Set { name, value }).await?;
    }
    for Candidate { name, target, translated, is_persons_own, .. } in new {
        let editor = Editor::config(target)?;
        editor.add_server(name, &translated.entry)?;
        for tool in &translated.denied_tools {
            editor.set(&["permissions", "tool_overrides", &format!("{name}__{tool}")], &"deny".into());
        }
        editor.save()?;
        if *target != app.servers_file() && *is_persons_own {
            Trust::grant(&app.home, parse(name, &translated.entry).iter().map(|entry| (&**target, &**name, entry)))?;
        }
    }
    Ok(())
}

pub(super) fn export(app: &App) -> Result<()> {
    let (mut servers, mut withheld) = (Map::new(), Vec::new());
    for server in Config::load(&app.servers_file())?.servers {
        let Ok(entry) =
            server.entry.map_err(|fault| terminal::warning(&format!("{} is left out: {fault}", server.name)))
        else {
            continue;
        };
        if entry.plugin.is_some() {
            terminal::warning(&format!("{} is left out: it is a plugin", server.name));
            continue;
        }
        let mut written = entry.to_json();
        replace_literals(&mut written, &mut |label, _| {
            withheld.push(as_variable(&format!("MCP_{}_{label}", server.name)));
            withheld[withheld.len() - 1].clone()
        });
        servers.insert(server.name, portable(written, &entry));
    }
    terminal::print_json(&json!({"mcpServers": servers}));
    if !withheld.is_empty() {
        terminal::note(&format!(
            "Secrets are not printed. Set these variables for the other client: {}",
            withheld.join(", ")
        ));
    }
    Ok(())
}

/// Respells the keys that other clients know by another name.
fn portable(mut written: Value, entry: &ServerEntry) -> Value {
    if let Some(variable) = written["auth"]["token_env"].as_str().map(String::from) {
        written["headers"]["Authorization"] = format!("Bearer ${{{variable}}}").into();
        written["auth"].take();
    }
    if entry.url.is_some() {
        written["type"] = if written["transport"] == "sse" { "sse" } else { "http" }.into();
    }
    written["disabled"] = json!((!entry.is_enabled()).then_some(true));
    written
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|key, value| !value.is_null() && key != "transport" && key != "enabled"));
    written
}

fn parse(name: &str, entry: &Value) -> Result<ServerEntry, String> {
    let config =
        Config::parse(Path::new(""), &json!({"servers": {name: entry}}).to_string()).map_err(|fault| fault.0)?;
    let entry = config.servers.into_iter().next().map_or(Err(String::new()), |server| server.entry);
    entry.map_err(|fault| fault.split_once(": ").map_or(fault.clone(), |(_, message)| message.into()))
}

fn project_config(folder: &Path) -> PathBuf {
    folder.join(".clotho/config.json")
}

fn skip(why: &str, has_skipped: &mut bool) {
    terminal::warning(why);
    *has_skipped = true;
}
