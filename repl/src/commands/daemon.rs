//! `status`, `stop`, `restart` and `reload`.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::wire::{GetStatus, ListServers, Reload, Status, Stop};
use serde_json::json;

use crate::app::{App, await_close};
use crate::cli::Format;
use crate::link::Link;
use crate::{Exit, socket, terminal};

pub(super) async fn status(app: &App, format: Format) -> Result<()> {
    let status = current_status(app).await?;
    match &status {
        _ if format.json => {
            let mut fields =
                status.as_ref().map_or_else(|| json!({"pid": null, "version": null}), |status| json!(status));
            fields["running"] = status.is_some().into();
            terminal::print_json(&fields);
        }
        Some(status) => terminal::print(&format!(
            "clotho {} is running as process {}, up {}, with {} of {} working and {}.{}",
            status.version,
            status.pid,
            terminal::duration(Duration::from_secs(status.uptime_seconds.max(1))),
            status.servers_working,
            terminal::count(status.servers, "server"),
            terminal::count(status.sessions, "session"),
            status.http.as_ref().map(|url| format!("\nIt serves MCP at {url}")).unwrap_or_default(),
        )),
        None => terminal::print("The daemon is not running. Any command that needs it starts it."),
    }
    if status.is_some() { Ok(()) } else { Err(Exit::FAILED.into()) }
}

pub(super) async fn current_status(app: &App) -> Result<Option<Status>> {
    match running(app).await? {
        Some(link) => link.request(GetStatus {}).await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn stop(app: &App) -> Result<()> {
    terminal::print(if stop_if_running(app).await? { "Stopped." } else { "The daemon is not running." });
    Ok(())
}

pub(super) async fn restart(app: &mut App) -> Result<()> {
    let mut served = None;
    if !app.is_private {
        served = current_status(app).await.ok().flatten().and_then(|status| status.http);
        stop_if_running(app).await?;
    }
    app.disconnect().await;
    let status = app.request(GetStatus {}).await?;
    terminal::print(&format!("Restarted as process {}.", status.pid));
    if let (Some(url), None) = (served, status.http) {
        terminal::warning(&format!("it no longer serves {url}; to keep that, set `http.listen` in the config"));
    }
    app.check_config().unwrap_or_else(|fault| terminal::warning(&fault.to_string()));
    Ok(())
}

pub(super) async fn reload(app: &mut App) -> Result<()> {
    app.request(Reload {}).await?;
    app.check_config()?;
    let mut servers = app.request(ListServers::default()).await?;
    let config = Config::load(&app.servers_file())?;
    let is_broken = |name: &str| config.server(name).is_some_and(|server| server.entry.is_err());
    for server in servers.servers.iter_mut().filter(|server| is_broken(&server.name)) {
        server.warnings.extend(server.error.take());
    }
    super::servers::print_warnings(&servers);
    terminal::print("The config is in force.");
    Ok(())
}

async fn stop_if_running(app: &App) -> Result<bool> {
    let Some(link) = running(app).await? else { return Ok(false) };
    // The daemon may be gone before its reply is out.
    _ = link.request(Stop { only_if_idle: false }).await;
    await_close(link, &app.home).await.map(|()| true)
}

pub(super) async fn running(app: &App) -> Result<Option<Link>> {
    match socket::find(&app.home).await? {
        Some(stream) => Link::open(stream, &Default::default(), false).await.map(Some),
        None => Ok(None),
    }
}
