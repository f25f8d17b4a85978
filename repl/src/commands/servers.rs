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
const UNTIL_SETTLED: f64 = 1e9;

pub(super) async fn list(app: &mut App, wait: bool, check: bool, json: bool) -> Result<()> {
    let wait_seconds = if wait || check { UNTIL_SETTLED } else { 0.0 };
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

pub(crate) async fn note_loaded(app: &mut App) -> Result<()> {
    let mut servers = app.request(ListServers { wait_seconds: 10.0, wait_for: None }).await?.servers;
    servers.retain(|server| server.state.works());
    let tools: usize = servers.iter().map(|server| server.tools).sum();
    let names: Vec<_> = servers.iter().map(|server| &*server.name).collect();
    terminal::note(&format!("MCP loaded {tools} tool(s) from server(s) [{}]", names.join(", ")));
    Ok(())
}

pub(crate) fn print_table(app: &App, servers: &Servers) {
    let mut table = Table::new(&["SERVER", "STATE", ">TOOLS", "DETAIL"]);
    for server in &servers.servers {
        let tools = if server.state.works() { server.tools.to_string() } else { "-".into() };
        table.row(&[&server.name, server.state.label(), &tools, &detail(app, server)]);
        table.paint(
            1,
            &match server.state {
                ServerState::Ready => Style::new().green(),
                ServerState::Failed => Style::new().red(),
                ServerState::NeedsAuth | ServerState::Starting => Style::new().yellow(),
                ServerState::Idle | ServerState::Disabled => Style::new().dim(),
            },
        );
    }
    match servers.servers.is_empty() {
        true if app.options.no_mcp => terminal::note("No servers, because of --no-mcp."),
        true if app.check_config().is_err() => {}
        true => terminal::note(&format!(
            "No servers yet. Add one with `{0}mcp add NAME URL` or `{0}mcp add NAME -- COMMAND`.",
            app.lead()
        )),
        false => table.print(),
    }
    print_warnings(servers);
}

pub(super) fn print_warnings(servers: &Servers) {
    const MAX_PER_SERVER: usize = 5;
    servers.warnings.iter().for_each(|warning| terminal::warning(warning));
    for ServerStatus { name, warnings, .. } in &servers.servers {
        warnings.iter().take(MAX_PER_SERVER).for_each(|warning| terminal::warning(&format!("{name}: {warning}")));
        if warnings.len() > MAX_PER_SERVER {
            terminal::warning(&format!(
                "{name}: and {} more, which `clotho mcp --json` lists",
                warnings.len() - MAX_PER_SERVER
            ));
        }
    }
}

fn detail(app: &App, server: &ServerStatus) -> String {
    let name = quoted(&server.name);
    if let Some(error) = &server.error {
        let error = error.trim_start_matches("it needs a login; ").replace('\n', " | ");
        let has_log = server.state == ServerState::Failed && server.transport.is_some() && !error.contains("`clotho ");
        return format!(
            "{}{}",
            one_line(&error, 1000),
            if has_log { format!(" ({}logs {name})", app.lead()) } else { String::new() }
        );
    }
    let transport = server.transport.map(terminal::word);
    let prefix = match server.prefix.as_str() {
        "" => Some("no prefix".into()),
        prefix => (prefix != server.name).then(|| format!("prefix {prefix}")),
    };
    transport
        .into_iter()
        .chain(prefix)
        .chain(server.login.iter().flat_map(|login| describe_login(login, &name)))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn describe_login(login: &LoginStatus, server: &str) -> Vec<String> {
    let left = login.expires_at.and_then(|end| {
        (SystemTime::UNIX_EPOCH + Duration::from_secs(end.min(u32::MAX.into()))).duration_since(SystemTime::now()).ok()
    });
    let expiry = match (login.expires_at, left) {
        (None, _) => "no expiry".into(),
        (_, Some(left)) => {
            format!("expires in {}{}", terminal::duration(left), if login.renews { " (renews)" } else { "" })
        }
        (_, None) => if login.renews { "renewing" } else { "expired" }.into(),
    };
    let scopes =
        if login.scopes.is_empty() { "logged in".into() } else { format!("scopes {}", login.scopes.join(" ")) };
    let lacking = (!login.missing_scopes.is_empty())
        .then(|| format!("lacks {}: run /mcp auth {server}", login.missing_scopes.join(" ")));
    [scopes, expiry].into_iter().chain(lacking).collect()
}

pub(super) async fn restart(app: &mut App, name: Option<String>) -> Result<()> {
    app.request(RestartServers { name: name.clone() }).await?;
    let mut servers = app.request(ListServers { wait_seconds: UNTIL_SETTLED, wait_for: name.clone() }).await?;
    servers
        .servers
        .retain(|server| name.as_ref().map_or(server.state != ServerState::Disabled, |name| *name == server.name));
    print_table(app, &servers);
    if servers.servers.iter().all(|server| server.state.works()) { Ok(()) } else { Err(Exit::FAILED.into()) }
}
