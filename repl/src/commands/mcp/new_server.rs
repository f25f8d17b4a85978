//! What became of a server that has just been added.

use std::path::Path;

use anyhow::Result;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListServers, SandboxMode, ServerState, ServerStatus};

use crate::app::App;
use crate::cli::LoginOptions;
use crate::{login, terminal};

/// A first start may download a package. One that takes longer goes on in the daemon.
const START_WAIT_SECONDS: f64 = 60.0;

/// `None` if this session has no server of that name.
pub(super) async fn await_start(app: &mut App, name: &str) -> Result<Option<ServerStatus>> {
    let request = ListServers { wait_seconds: START_WAIT_SECONDS, wait_for: Some(name.into()) };
    Ok(app.request(request).await?.servers.into_iter().find(|server| server.name == name))
}

/// Whether this session's server is the entry in `file`. Warns if another file's entry hides that one.
pub(super) fn check_source(server: &ServerStatus, file: &Path) -> bool {
    let is_from_file = Path::new(&server.source) == file;
    if !is_from_file {
        terminal::warning(&format!("here, the {} of {} is used instead", server.name, server.source));
    }
    is_from_file
}

/// Says whether the server started, and offers the login if it needs one. Returns whether it works.
pub(super) async fn report(app: &mut App, server: &ServerStatus) -> Result<bool> {
    print_start(app, server);
    if server.state != ServerState::NeedsAuth {
        return Ok(server.state.works());
    }

    if terminal::has_user() && app.input.confirm_by_default("Log in now?").await? {
        login::log_in(app, &server.name, LoginOptions { no_browser: false, device: false }).await?;
        return Ok(true);
    }
    terminal::note(&format!("To log in, run `{}mcp auth {}`.", app.command_prefix(), quoted(&server.name)));
    Ok(false)
}

/// One sentence about a server's state after an edit, and its warnings.
pub(super) fn print_start(app: &App, server: &ServerStatus) {
    let name = &server.name;
    let command = |words: &str| format!("{}{words} {}", app.command_prefix(), quoted(name));
    let place = match &server.sandbox {
        Some(sandbox) if sandbox.mode == SandboxMode::Unconfined => " unconfined",
        Some(sandbox) if sandbox.config.is_on() => " in the sandbox",
        _ => "",
    };

    match (server.state, &server.error) {
        (ServerState::Ready, _) => {
            let verb = if server.pid.is_some() { "started" } else { "is connected" };
            terminal::print(&format!("{name} {verb}{place}, with {}.", terminal::count(server.tools, "tool")));
        }
        (ServerState::Idle, _) => terminal::print(&format!("{name} starts{place} on its next use.")),
        (ServerState::NeedsAuth, _) => terminal::print(&format!("{name} needs a login.")),
        (ServerState::Disabled, None) => terminal::print(&format!("{name} is disabled, so it was not started.")),
        (ServerState::Disabled, Some(cause)) => terminal::warning(&format!("{name} was not started: {cause}")),
        (ServerState::Starting, _) => {
            terminal::warning(&format!("{name} is still starting; `{}` shows its state", command("mcp get")));
        }
        (ServerState::Failed, error) => {
            // Further lines are the server's last output, which its log has too.
            let error = one_line(error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default(), 1000);
            terminal::warning(&format!("{name} did not start{place}: {error} ({})", command("logs")));
        }
    }

    for warning in server.sandbox.iter().flat_map(|sandbox| &sandbox.warnings) {
        terminal::warning(&format!("{name}: {warning}"));
    }
}
