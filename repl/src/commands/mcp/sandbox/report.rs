//! What became of the servers after `mcp sandbox` has edited them.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use clotho_shared::config::Sandbox;
use clotho_shared::text::quoted;
use clotho_shared::wire::{ListServers, ServerState, ServerStatus};

use super::{Edited, command_for};
use crate::app::App;
use crate::cli::SandboxArgs;
use crate::commands::mcp::new_server;
use crate::commands::mcp::servers::STARTUP_WAIT_SECONDS;
use crate::terminal;

/// The daemon polls the files of a session that is open already.
const APPLY_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn report(app: &mut App, args: &SandboxArgs, edited: &[Edited]) -> Result<()> {
    // A session would run a named file's servers without trust, which is too much for an edit to do.
    if let Some(file) = app.options.mcp_config.as_ref().filter(|_| !app.is_repl) {
        if app.project_files()?.contains(file) {
            terminal::note("A project's entry that has changed takes effect after `clotho trust`.");
        }
        return Ok(());
    }

    let statuses = await_statuses(app, args, edited).await?;
    let is_edited = |status: &ServerStatus| Path::new(&status.source) == app.servers_file();
    for Edited { name, sandbox } in edited {
        if let Some(status) = statuses.iter().find(|status| status.name == *name)
            && new_server::check_source(status, &app.servers_file())
        {
            print_start(app, status, sandbox);
        }
    }

    if args.target.all && !args.off {
        let is_unconfined = |status: &&ServerStatus| status.sandbox.as_ref().is_some_and(|own| !own.config.is_on());
        for status in statuses.iter().filter(is_unconfined).filter(|status| !is_edited(status)) {
            let command = command_for(app, &quoted(&status.name), status.source.as_ref());
            terminal::warning(&format!("{} is in another file, and has no sandbox; run `{command}`", status.name));
        }
    }
    Ok(())
}

async fn await_statuses(app: &mut App, args: &SandboxArgs, edited: &[Edited]) -> Result<Vec<ServerStatus>> {
    let file = app.servers_file();
    let is_waiting = |status: &ServerStatus| {
        let edit = edited.iter().find(|edit| edit.name == status.name && Path::new(&status.source) == file);
        edit.is_some_and(|edit| is_outdated(status, &edit.sandbox))
    };

    let deadline = Instant::now() + APPLY_TIMEOUT;
    loop {
        let request = ListServers { wait_seconds: STARTUP_WAIT_SECONDS, wait_for: args.target.name.clone() };
        let statuses = app.request(request).await?.servers;
        if !statuses.iter().any(is_waiting) || Instant::now() > deadline {
            return Ok(statuses);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn is_outdated(server: &ServerStatus, sandbox: &Sandbox) -> bool {
    server.state != ServerState::Disabled && server.sandbox.as_ref().is_some_and(|status| status.config != *sandbox)
}

fn print_start(app: &App, server: &ServerStatus, sandbox: &Sandbox) {
    let name = &server.name;
    if is_outdated(server, sandbox) {
        terminal::warning(&format!("{name} still runs as it did before; start clotho again to apply the edit"));
    } else if server.state.works() && server.sandbox.is_none() && sandbox.is_on() {
        terminal::warning(&format!("{name} is not confined, because the daemon is too old; run `clotho restart`"));
    } else {
        new_server::print_start(app, server);
    }
}
