//! `mcp`: the table of servers, and restarting them.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListServers, LoginStatus, RestartServers, ServerState, ServerStatus, Servers};
use console::Style;

use crate::Exit;
use crate::app::App;
use crate::terminal::{self, Table};

/// Longer than any server's own `timeout` is likely to be.
pub(crate) const STARTUP_WAIT_SECONDS: f64 = 1e9;
/// A command that does not exist or exits at once fails within this, so it is not shown as `starting`.
const BRIEF_WAIT_SECONDS: f64 = 0.5;

pub(super) async fn list(app: &mut App, wait: bool, check: bool, json: bool) -> Result<()> {
    let wait_seconds = if wait || check { STARTUP_WAIT_SECONDS } else { BRIEF_WAIT_SECONDS };
    let servers = app.request(ListServers { wait_seconds, wait_for: None }).await?;
    if json {
        terminal::print_json(&servers.servers);
        print_warnings(&servers);
    } else {
        print_table(app, &servers);
    }

    // A project's server that waits for trust is off, but not by choice.
    let is_fine = |server: &ServerStatus| {
        server.state.works() || (server.state == ServerState::Disabled && server.error.is_none())
    };
    let passes = || servers.servers.iter().all(is_fine) && app.check_config().is_ok();
    if check && !passes() { Err(Exit::FAILED.into()) } else { Ok(()) }
}

pub(crate) async fn print_loaded(app: &mut App) -> Result<()> {
    let mut servers = app.request(ListServers { wait_seconds: 10.0, wait_for: None }).await?.servers;
    servers.retain(|server| server.state.works());
    let tools: usize = servers.iter().map(|server| server.tools).sum();
    let names: Vec<_> = servers.iter().map(|server| &*server.name).collect();
    terminal::note(&format!("MCP loaded {tools} tool(s) from server(s) [{}]", names.join(", ")));
    Ok(())
}

pub(crate) fn print_table(app: &App, servers: &Servers) {
    let mut table = Table::new(&["SERVER", "STATE", ">TOOLS", "DETAIL"]).wrap_to_fit();
    for server in &servers.servers {
        let tools = if server.state.works() { server.tools.to_string() } else { "-".into() };
        table.row(&[&server.name, server.state.label(), &tools, &detail(app, server)]);
        table.paint(1, &state_style(server));
    }

    if !servers.servers.is_empty() {
        table.print();
    } else if app.options.no_mcp {
        terminal::note("No servers, because of --no-mcp.");
    } else if app.check_config().is_ok() {
        terminal::advice(&super::import::first_run::next_steps(app));
    }
    print_warnings(servers);
}

fn state_style(server: &ServerStatus) -> Style {
    match server.state {
        ServerState::Ready => Style::new().green(),
        ServerState::Failed => Style::new().red(),
        ServerState::NeedsAuth | ServerState::Starting => Style::new().yellow(),
        ServerState::Idle | ServerState::Disabled => Style::new().dim(),
    }
}

pub(crate) fn print_warnings(servers: &Servers) {
    const MAX_PER_SERVER: usize = 5;
    for warning in &servers.warnings {
        terminal::warning(warning);
    }

    for ServerStatus { name, warnings, .. } in &servers.servers {
        for warning in warnings.iter().take(MAX_PER_SERVER) {
            terminal::warning(&format!("{name}: {warning}"));
        }
        if warnings.len() > MAX_PER_SERVER {
            let more = warnings.len() - MAX_PER_SERVER;
            terminal::warning(&format!("{name}: and {more} more, which `clotho mcp --json` lists"));
        }
    }
}

pub(crate) fn detail(app: &App, server: &ServerStatus) -> String {
    let name = quoted(&server.name);
    if let Some(error) = &server.error {
        let error = error.trim_start_matches("it needs a login; ").lines().next().unwrap_or_default();
        let has_log = server.state == ServerState::Failed && server.transport.is_some() && !error.contains("`clotho ");
        let hint = if has_log { format!(" ({}logs {name})", app.command_prefix()) } else { String::new() };
        return format!("{}{hint}", one_line(error, 1000));
    }

    let mut details = Vec::new();
    if let Some(transport) = server.transport {
        details.push(terminal::word(transport));
    }
    details.extend(server.sandbox.as_ref().and_then(super::sandbox::summary));
    if server.prefix.is_empty() {
        details.push("no prefix".into());
    } else if server.prefix != server.name {
        details.push(format!("prefix {}", server.prefix));
    }

    if let Some(login) = &server.login {
        details.extend(describe_login(login, &name, app.command_prefix()));
    }
    details.join(", ")
}

pub(crate) fn describe_login(login: &LoginStatus, server: &str, command_prefix: &str) -> Vec<String> {
    let scopes =
        if login.scopes.is_empty() { "logged in".into() } else { format!("scopes {}", login.scopes.join(" ")) };
    let mut details = vec![scopes, describe_expiry(login)];
    if login.dpop {
        details.push("bound to a key (DPoP)".into());
    }
    if !login.missing_scopes.is_empty() {
        details.push(format!("lacks {}: run {command_prefix}mcp auth {server}", login.missing_scopes.join(" ")));
    }
    details
}

fn describe_expiry(login: &LoginStatus) -> String {
    let Some(expires_at) = login.expires_at else { return "no expiry".into() };
    let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs(expires_at.min(u32::MAX.into()));
    match expiry.duration_since(SystemTime::now()) {
        Ok(left) if login.renews => format!("expires in {} (renews)", terminal::duration(left)),
        Ok(left) => format!("expires in {}", terminal::duration(left)),
        Err(_) if login.renews => "renewing".into(),
        Err(_) => "expired".into(),
    }
}

pub(super) async fn restart(app: &mut App, name: Option<String>) -> Result<()> {
    app.request(RestartServers { name: name.clone() }).await?;
    let mut servers = app.request(ListServers { wait_seconds: STARTUP_WAIT_SECONDS, wait_for: name.clone() }).await?;
    servers.servers.retain(|server| match &name {
        Some(name) => server.name == *name,
        None => server.state != ServerState::Disabled,
    });

    print_table(app, &servers);
    for server in servers.servers.iter().filter(|server| !server.state.works()) {
        clotho_shared::json_output::add_error(&format!("{}: {}", server.name, detail(app, server)));
    }
    if servers.servers.iter().all(|server| server.state.works()) { Ok(()) } else { Err(Exit::FAILED.into()) }
}
