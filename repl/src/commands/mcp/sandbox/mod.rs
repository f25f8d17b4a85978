//! `mcp sandbox`, and what other commands ask and say about sandboxes.

mod change;
mod offer;
mod report;
mod wording;

use std::path::Path;

use anyhow::Result;
use clotho_shared::config::{Config, DefaultSandbox, Editor, Sandbox, ServerConfig, Transport, is_vs_code_form};
use clotho_shared::text::quoted;
use clotho_shared::{UsageError, bail_usage};
use serde_json::json;

pub(super) use self::offer::{Offer, ensure_daemon_confines, take_choice};
pub(crate) use self::wording::summary;
use super::edit_servers::ensure_not_in_project;
use crate::app::App;
use crate::cli::SandboxArgs;
use crate::terminal;

/// A server of the file, with the sandbox that it is to have.
struct Edited {
    name: String,
    sandbox: Sandbox,
}

/// The command that gives a sandbox to `target` of this file.
pub(crate) fn command_for(app: &App, target: &str, file: &Path) -> String {
    if file == app.home.config() {
        return format!("clotho mcp sandbox {target}");
    }
    format!("clotho mcp sandbox {target} --mcp-config {}", quoted(&file.display().to_string()))
}

pub(super) async fn run(app: &mut App, args: &SandboxArgs) -> Result<()> {
    if let Some(name) = &args.target.name {
        ensure_not_in_project(app, name)?;
    }
    let edited = edit(app, args)?;
    if edited.is_empty() {
        terminal::note(&format!("No local server was changed in {}.", app.servers_file().display()));
    }

    for Edited { name, sandbox } in &edited {
        terminal::print(&wording::describe(name, sandbox));
    }
    // The edit is saved, so what follows cannot fail the command.
    if let Err(error) = report::report(app, args, &edited).await {
        terminal::warning(&format!("it is saved, but could not be tried: {error:#}"));
    }
    Ok(())
}

fn edit(app: &App, args: &SandboxArgs) -> Result<Vec<Edited>> {
    let path = app.servers_file();
    let editor = Editor::config(&path)?;
    let config = Config::parse(&path, &editor.text())?;
    let users = if path == app.home.config() { Config::default() } else { Config::load(&app.home.config())? };

    let mut edited = Vec::new();
    let mut previous = Vec::new();
    for server in chosen_servers(&config, &editor, args)? {
        let name = &server.name;
        let users_default = users.default_sandbox_for(name);
        let current = match current_sandbox(&editor, &users_default.applied_to(server)) {
            Ok(current) => current,
            Err(_) if args.reset || args.off => Sandbox::Off,
            Err(error) if args.target.all => {
                terminal::warning(&format!("{name} is left as it is: {error}"));
                continue;
            }
            Err(error) => bail_usage!("{name} is left as it is: {error}; --reset replaces its sandbox"),
        };

        let sandbox = change::apply(args, &current);
        sandbox.check().map_err(UsageError)?;
        // An entry that gets this sandbox from `mcp.sandbox` goes on following that.
        if !server.entry.as_ref().is_ok_and(|entry| entry.sandbox.as_ref() == Some(&sandbox)) {
            editor.update_in_entry(name, "sandbox", &json!(sandbox))?;
        }
        let sandbox = match users_default.meaning_of_true() {
            DefaultSandbox::Known(meant) if sandbox == Sandbox::On => meant,
            _ => sandbox,
        };
        edited.push(Edited { name: name.clone(), sandbox });
        previous.push(current);
    }

    if let Some(item) = args.remove.iter().find(|item| !previous.iter().any(|sandbox| change::lists(sandbox, item))) {
        bail_usage!("{item} is on no list of the sandbox, so nothing was changed");
    }
    if !edited.is_empty() {
        editor.save()?;
    }
    Ok(edited)
}

fn chosen_servers<'a>(config: &'a Config, editor: &Editor, args: &SandboxArgs) -> Result<Vec<&'a ServerConfig>> {
    // An entry that does not load is judged by its keys.
    let is_local = |server: &&ServerConfig| match &server.entry {
        Ok(entry) if entry.is_enabled() => entry.first_transport() == Transport::Stdio,
        _ => editor.entry(&server.name).is_ok_and(|entry| !entry["command"].is_null() || !entry["module"].is_null()),
    };
    let Some(name) = &args.target.name else { return Ok(config.servers.iter().filter(is_local).collect()) };

    editor.entry(name)?;
    match config.server(name).filter(is_local) {
        Some(server) => Ok(vec![server]),
        None => bail_usage!("{name} has no `command`; only a server that runs on this machine can have a sandbox"),
    }
}

fn current_sandbox(editor: &Editor, server: &ServerConfig) -> Result<Sandbox, String> {
    let written = editor.entry(&server.name).map_err(|error| error.to_string())?["sandbox"].take();
    if is_vs_code_form(&written) {
        return Err("its `sandbox` is in VS Code's form".into());
    }

    match server.entry.clone()?.sandbox {
        Some(sandbox) => Ok(sandbox),
        None if written.is_null() => Ok(Sandbox::Off),
        // The loader excuses whatever is wrong with an entry that is switched off.
        None => Err("it is disabled, and has an error".into()),
    }
}
