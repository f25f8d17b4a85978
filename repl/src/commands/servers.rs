//! `mcp`: the table of servers, and edits to their entries.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::config::{Config, Editor, ProjectFile, check_server_name};
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ListServers, LoginStatus, RestartServers, ServerState, ServerStatus, Servers};
use console::Style;
use serde_json::{Map, Value, json};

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

fn print_warnings(servers: &Servers) {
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
    let transport = server.transport.and_then(|transport| json!(transport).as_str().map(String::from));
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

pub(super) fn add(
    app: &App,
    name: &str,
    url: Option<String>,
    command: &[String],
    env: &[String],
    headers: &[String],
) -> Result<()> {
    check_server_name(name).map_err(clotho_shared::UsageError)?;
    let mut entry = match (url, command) {
        (Some(url), _)
            if url.contains('$') || url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) =>
        {
            json!({"url": url, "headers": pairs(headers, &[':', '='], "a header as 'Name: value'")?})
        }
        (None, [program, args @ ..]) => {
            json!({"command": anchored(program), "args": args.iter().map(|word| anchored(word)).collect::<Vec<_>>(), "env": pairs(env, &['='], "a variable as KEY=VALUE")?})
        }
        _ => bail_usage!(
            "give a URL that starts with https://, or a command after `--`: mcp add {} -- COMMAND",
            quoted(name)
        ),
    };
    entry
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|_, value| *value != json!([]) && *value != json!({})));
    edit(app, |editor| editor.add_server(name, &entry))?;
    let place = app.options.mcp_config.as_ref().map(|path| format!(" to {}", path.display())).unwrap_or_default();
    terminal::print(&format!("Added {name}{place}. `{}mcp` shows its state.", app.lead()));
    Ok(())
}

pub(super) fn remove(app: &App, name: &str) -> Result<()> {
    check_is_not_a_projects(app, name)?;
    edit(app, |editor| editor.remove_server(name))?;
    terminal::print(&format!("Removed {name}."));
    Ok(())
}

pub(super) fn set_enabled(app: &App, name: &str, enabled: bool) -> Result<()> {
    check_is_not_a_projects(app, name)?;
    edit(app, |editor| editor.set_enabled(name, enabled))?;
    terminal::print(&format!("{} {name}.", if enabled { "Enabled" } else { "Disabled" }));
    Ok(())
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

/// A project's file is shared with others, so it is edited only when it is named.
fn check_is_not_a_projects(app: &App, name: &str) -> Result<()> {
    let has_it = |path: &Path| Config::load(path).is_ok_and(|config| config.server(name).is_some());
    let files = ProjectFile::around(&std::env::current_dir()?, &app.home);
    match files.iter().rfind(|file| has_it(&file.path)).filter(|_| !has_it(&app.servers_file())) {
        Some(file) => bail_usage!(
            "{name} is this project's; to edit that file, add --mcp-config {}",
            quoted(&file.path.display().to_string())
        ),
        None => Ok(()),
    }
}

fn edit(app: &App, change: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
    let editor = Editor::config(&app.servers_file())?;
    change(&editor)?;
    editor.save()
}

fn pairs(words: &[String], joints: &[char], form: &str) -> Result<Map<String, Value>> {
    let split = |word: &String| match word.split_once(joints).filter(|(key, _)| !key.trim().is_empty()) {
        Some((key, value)) => Ok((key.trim().into(), if joints.len() > 1 { value.trim() } else { value }.into())),
        None => bail_usage!("write {form}"),
    };
    words.iter().map(split).collect()
}

/// A shared server runs in `~`, so `./server.js` must be told where it was typed.
fn anchored(word: &str) -> String {
    let is_relative = matches!(word, "." | "..") || word.starts_with("./") || word.starts_with("../");
    let is_local_file = word.contains(['/', '.']) && !word.starts_with('/') && Path::new(word).is_file();
    let absolute = (is_relative || is_local_file).then(|| std::path::absolute(word).ok()).flatten();
    absolute.map_or_else(|| word.into(), |path| path.display().to_string())
}
