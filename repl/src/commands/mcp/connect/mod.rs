//! `mcp connect` and `mcp disconnect`: our one entry in another client's config.

mod connections;
mod entry;
mod overlap;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::replace_literals;
use clotho_shared::files::{self, Stored};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use self::connections::{Connection, files_to_restore};
use crate::app::App;
use crate::cli::ConnectArgs;
use crate::clients::{self, ClientFile, Contents, OtherClient, Place, Source};
use crate::terminal;

const NAME: &str = "clotho";

type Entries = Map<String, Value>;

/// The entries that were switched off, by file, so that `disconnect` can put them back.
#[derive(Default, Serialize, Deserialize)]
struct SwitchedOff {
    files: BTreeMap<PathBuf, Entries>,
    /// Claude Code's entries for one project, by file and then by that project's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    projects: BTreeMap<PathBuf, BTreeMap<String, Entries>>,
}

impl Stored for SwitchedOff {
    const VERSION: u32 = 1;
}

pub(super) async fn connect(app: &mut App, args: ConnectArgs) -> Result<()> {
    let client = args.client;
    let entry = entry::our_entry(app, &args)?;
    let path = client.file_to_edit(NAME)?;
    if args.print {
        // The entry is of most use when the file cannot be read.
        let section = client.section(&clients::read(&path).unwrap_or_default());
        terminal::note(&format!("{} reads {}", client.label(), path.display()));
        terminal::print(&client.snippet(section, NAME, &entry)?);
        return Ok(());
    }

    let document = clients::read(&path)?;
    let section = client.section(&document);
    let mut file = ClientFile::open(&path)?;
    check_room(&path, &document, section)?;

    let sections = Contents::of(&Source::of_user(client, path.clone()), &document)?.sections;
    let had_servers = sections.iter().any(|theirs| !theirs.servers.is_empty());
    let mut served = Vec::new();
    let mut unserved = Vec::new();
    for theirs in sections {
        if theirs.keys == section || matches!(theirs.place, Place::Project(_)) {
            let overlap = overlap::overlap(app, &args, &theirs).await?;
            unserved.extend(overlap.unserved);
            served.extend(overlap.served.into_iter().map(|(name, entry)| (theirs.keys.clone(), name, entry)));
        }
    }
    let names: Vec<_> = served.iter().map(|(_, name, _)| name.as_str()).collect();
    if !served.is_empty() && !args.replace && !confirm_switch_off(app, &args, &names).await {
        terminal::note("They stay enabled; --replace disables them.");
        served.clear();
    }

    entry::warn_of_dropped_flags(&clients::at(&document, section)[NAME], &entry);
    file.set(section, NAME, &entry)?;
    for (keys, name, _) in &served {
        file.remove(&keys.iter().map(String::as_str).collect::<Vec<_>>(), name)?;
    }
    if !confirm_change(app, &file, &document, args.yes).await {
        return Ok(());
    }

    let mut switched_off = SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default();
    for (keys, name, entry) in served {
        let entries = match &keys[..] {
            [_, folder, _] => switched_off.projects.entry(path.clone()).or_default().entry(folder.clone()).or_default(),
            _ => switched_off.files.entry(path.clone()).or_default(),
        };
        entries.insert(name, entry);
    }
    switched_off.save(&app.home.switched_off())?;
    save(file, &path)?;
    terminal::print(&format!("Connected {}; restart it to get the tools.", client.label()));
    if had_servers {
        terminal::warning(&format!(
            "{}'s own permission rules name the old tools; each is now SERVER__TOOL of the server {NAME}",
            client.label()
        ));
    }
    if !unserved.is_empty() {
        terminal::note(&format!("clotho does not serve {}; `clotho mcp import` imports them.", unserved.join(", ")));
    }
    if client == OtherClient::Codex {
        terminal::note("Codex passes on only the variables in `env_vars`; connect again when a server needs another.");
    }
    Ok(())
}

/// Fails if our entry would take the place of something else.
fn check_room(path: &Path, document: &Value, section: &[&str]) -> Result<()> {
    let present = clients::at(document, section);
    if !present.is_object() && !present.is_null() {
        bail_usage!("`{}` in {} does not hold servers by name; fix that first", section.join("."), path.display());
    }
    if present.get(NAME).is_some_and(|existing| !clients::is_clotho(existing)) {
        bail_usage!("{} has another server called {NAME}; rename that one first", path.display());
    }
    Ok(())
}

/// Asks whether to switch off the client's own entries for servers that clotho also serves.
async fn confirm_switch_off(app: &mut App, args: &ConnectArgs, served: &[&str]) -> bool {
    let client = args.client.label();
    terminal::note(&format!(
        "clotho also serves these, so {client} would get their tools twice: {}",
        served.join(", ")
    ));
    let can_ask = terminal::has_user() && !args.yes;
    can_ask && app.input.confirm("Disable them there? `disconnect` restores them.").await
}

pub(super) async fn disconnect(app: &mut App, client: OtherClient, assume_yes: bool) -> Result<()> {
    undo_connection(app, client, client.file_to_edit(NAME)?, clients::is_clotho, assume_yes).await
}

/// Restores what was switched off in a client's file, and removes the entry under our name if it `is_ours`.
async fn undo_connection(
    app: &mut App,
    client: OtherClient,
    path: PathBuf,
    is_ours: impl Fn(&Value) -> bool,
    assume_yes: bool,
) -> Result<()> {
    let document = clients::read(&path)?;
    let section = client.section(&document);
    let is_connected = is_ours(&clients::at(&document, section)[NAME]);

    let mut switched_off = SwitchedOff::load(&app.home.switched_off())?.unwrap_or_default();
    let user_wide = switched_off.files.remove(&path).unwrap_or_default();
    let projects = switched_off.projects.remove(&path).unwrap_or_default();
    if !is_connected && user_wide.is_empty() && projects.is_empty() {
        terminal::print(&format!("{} is not connected.", client.label()));
        return Ok(());
    }

    let mut file = ClientFile::open(&path)?;
    let of_projects = projects.iter().map(|(folder, entries)| (vec!["projects", folder, "mcpServers"], entries));
    for (keys, entries) in of_projects.chain([(section.to_vec(), &user_wide)]) {
        for (name, entry) in entries {
            if clients::at(&document, &keys).get(name).is_none() {
                file.set(&keys, name, entry)?;
            }
        }
    }

    if is_connected {
        file.remove(section, NAME)?;
    }
    if confirm_change(app, &file, &json!([document, user_wide, projects]), assume_yes).await {
        save(file, &path)?;
        switched_off.save(&app.home.switched_off())?;
        terminal::print(&format!("Disconnected {}.", client.label()));
    }
    Ok(())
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
