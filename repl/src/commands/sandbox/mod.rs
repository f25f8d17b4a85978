//! `mcp sandbox`, and what other commands ask and say about sandboxes.

mod change;
mod offer;
mod wording;

use std::path::Path;

use anyhow::Result;
use clotho_shared::config::{Config, Editor, ProjectFile, Sandbox, ServerConfig, Transport, is_vs_code_form};
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListServers, SandboxMode, ServerState, ServerStatus};
use clotho_shared::{UsageError, bail_usage};
use serde_json::json;

pub(super) use self::offer::{Offer, take_choice};
pub(super) use self::wording::summary;
use super::edit_servers::ensure_not_in_project;
use super::servers::STARTUP_WAIT_SECONDS;
use crate::app::App;
use crate::cli::SandboxArgs;
use crate::terminal;

/// A server of the file, with the sandbox that it is to have.
struct Edited {
    name: String,
    sandbox: Sandbox,
}

pub(super) async fn run(app: &mut App, args: &SandboxArgs) -> Result<()> {
    if let Some(name) = &args.target.name {
        ensure_not_in_project(app, name)?;
    }
    let edited = edit(app, args)?;
    if edited.is_empty() {
        terminal::note(&format!("There is no local server in {}.", app.servers_file().display()));
        return Ok(());
    }

    for Edited { name, sandbox } in &edited {
        terminal::print(&wording::describe(name, sandbox));
    }
    // The edit is saved, so what follows cannot fail the command.
    if let Err(error) = report_start(app, args, &edited).await {
        terminal::warning(&format!("it is saved, but could not be tried: {error:#}"));
    }
    Ok(())
}

fn edit(app: &App, args: &SandboxArgs) -> Result<Vec<Edited>> {
    let path = app.servers_file();
    let editor = Editor::config(&path)?;
    let config = Config::parse(&path, &editor.text())?;
    let users_default = match app.options.mcp_config {
        Some(_) => Config::load(&app.home.config())?.default_sandbox,
        None => Default::default(),
    };

    let mut edited = Vec::new();
    let mut previous = Vec::new();
    for server in chosen_servers(&config, &editor, args)? {
        let name = &server.name;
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

async fn report_start(app: &mut App, args: &SandboxArgs, edited: &[Edited]) -> Result<()> {
    // A session would run a named file's servers without trust, which is too much for an edit to do.
    if let Some(file) = app.options.mcp_config.as_ref().filter(|_| !app.is_repl) {
        let project_files = ProjectFile::around(&std::env::current_dir()?, &app.home);
        if project_files.iter().any(|project| project.path == *file) {
            terminal::note("A project's entry that has changed takes effect after `clotho trust`.");
        }
        return Ok(());
    }

    let request = ListServers { wait_seconds: STARTUP_WAIT_SECONDS, wait_for: args.target.name.clone() };
    let statuses = app.request(request).await?.servers;
    for Edited { name, sandbox } in edited {
        match statuses.iter().find(|status| status.name == *name) {
            Some(status) if Path::new(&status.source) == app.servers_file() => print_start(app, status, sandbox),
            Some(status) => terminal::warning(&format!("here, the {name} of {} is used instead", status.source)),
            None => {}
        }
    }
    Ok(())
}

fn print_start(app: &App, server: &ServerStatus, sandbox: &Sandbox) {
    let name = &server.name;
    let place = if sandbox.is_on() { " in the sandbox" } else { "" };
    let mode = server.sandbox.as_ref().map(|status| status.mode);
    match (server.state, mode) {
        (ServerState::Disabled, _) => terminal::print(&format!("{name} is disabled, so it was not started.")),
        (ServerState::Ready | ServerState::Idle, None) if sandbox.is_on() => {
            terminal::warning(&format!("{name} is not confined, because the daemon is too old; run `clotho restart`"));
        }
        (ServerState::Ready, Some(SandboxMode::Unconfined)) => terminal::print(&format!("{name} started unconfined.")),
        (ServerState::Ready, _) => {
            terminal::print(&format!("{name} started{place}, with {}.", terminal::count(server.tools, "tool")));
        }
        (ServerState::Idle, _) => terminal::print(&format!("{name} starts{place} on its next use.")),
        (ServerState::Starting | ServerState::NeedsAuth | ServerState::Failed, _) => {
            let error = one_line(server.error.as_deref().unwrap_or("it has not answered yet"), 1000);
            let log = format!("{}logs {}", app.command_prefix(), quoted(name));
            terminal::warning(&format!("{name} did not start{place}: {error} ({log})"));
        }
    }

    for warning in server.sandbox.iter().flat_map(|status| &status.warnings) {
        terminal::warning(&format!("{name}: {warning}"));
    }
}
