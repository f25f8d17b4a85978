//! `status`, `stop`, `restart` and `reload`.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::wire::{EmbeddingStatus, GetStatus, ListServers, Reload, Status, Stop};
use serde_json::json;

use super::job_problems;
use super::resume_hint::{indirect_resume_hint, rerun_hint};
use super::traces::{self, TraceFinding};
use crate::app::{App, await_close};
use crate::cli::Format;
use crate::link::Link;
use crate::{Exit, socket, terminal};

pub(super) async fn status(app: &App, format: Format) -> Result<()> {
    let link = connect_if_running(app).await?;
    let status = match &link {
        Some(link) => Some(link.request(GetStatus {}).await?),
        None => None,
    };
    if format.json {
        let mut fields = match &status {
            Some(status) => json!(status),
            None => json!({"pid": null, "version": null}),
        };
        fields["running"] = status.is_some().into();
        if let Some(link) = &link {
            // An older daemon knows no jobs, so this is null.
            fields["job_problems"] = json!(job_problems::find(app, link).await.ok());
        }
        terminal::print_json(&fields);
    } else if let Some((status, link)) = status.as_ref().zip(link) {
        print_status(status);
        match traces::finding(&status.traces, &app.home) {
            Some(TraceFinding::Fine(text)) => terminal::print(&text),
            Some(TraceFinding::Warning { cause, remedy }) => terminal::warning(&format!("{cause}; {remedy}")),
            Some(TraceFinding::Note(_)) | None => {}
        }
        match &status.embeddings {
            Some(EmbeddingStatus { problem: Some(problem), .. }) => terminal::warning(&problem.to_string()),
            Some(embeddings) => terminal::print(&embeddings.summary()),
            None => {}
        }
        job_problems::print(app, &link).await;
    } else {
        terminal::print("The daemon is not running. Any command that needs it starts it.");
        job_problems::warn_that_none_runs(&app.home);
    }
    if status.is_some() { Ok(()) } else { Err(Exit::FAILED.into()) }
}

fn print_status(status: &Status) {
    let uptime = terminal::duration(Duration::from_secs(status.uptime_seconds.max(1)));
    let servers = terminal::count(status.servers, "server");
    let sessions = terminal::count(status.sessions, "session");
    terminal::print(&format!(
        "clotho {} is running as process {}, up {uptime}, with {} of {servers} working and {sessions}.",
        status.version, status.pid, status.servers_working,
    ));
    if let Some(url) = &status.http {
        terminal::print(&format!("It serves MCP at {url}"));
    }
    if let Some(url) = &status.dashboard {
        terminal::print(&format!("It serves the dashboard at {url}"));
    }
    for run in &status.runs {
        let work = run.job.as_ref().map_or_else(|| run.workflow.clone(), |job| format!("the job {job}"));
        terminal::print(&format!("It is running {work}, as the run {}", run.id));
    }
    for problem in &status.config_problems {
        terminal::warning(problem);
    }
    if let Some(problem) = &status.http_problem {
        terminal::warning(&problem.to_string());
    }
    for warning in &status.sandbox_warnings {
        terminal::warning(warning);
    }
}

async fn current_status(app: &App) -> Result<Option<Status>> {
    match connect_if_running(app).await? {
        Some(link) => link.request(GetStatus {}).await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn stop(app: &App) -> Result<()> {
    let was_running = stop_if_running(app).await?;
    terminal::print(if was_running { "Stopped." } else { "The daemon is not running." });
    Ok(())
}

pub(super) async fn restart(app: &mut App) -> Result<()> {
    let mut previous_url = None;
    if !app.is_private {
        previous_url = current_status(app).await.ok().flatten().and_then(|status| status.http);
        stop_if_running(app).await?;
    }

    app.disconnect().await;
    let status = app.request(GetStatus {}).await?;
    terminal::print(&format!("Restarted as process {}.", status.pid));
    if let Some(url) = previous_url
        && status.http.is_none()
    {
        terminal::warning(&format!("it no longer serves {url}; to keep that, set `http.listen` in the config"));
    }

    if let Err(error) = app.check_config() {
        terminal::warning(&error.to_string());
    }
    Ok(())
}

pub(super) async fn reload(app: &mut App) -> Result<()> {
    // An older daemon is not replaced here: systemd cannot start the service while it waits for this command.
    if !app.is_private
        && app.link.is_none()
        && let Some(stream) = socket::find(&app.home).await?
    {
        app.link = Link::open(stream, &app.home, &app.options, terminal::has_user()).await.ok();
    }

    app.request(Reload {}).await?;
    app.check_config()?;
    let mut servers = app.request(ListServers::default()).await?;
    let config = Config::load(&app.servers_file())?;
    let is_broken = |name: &str| config.server(name).is_some_and(|server| server.entry.is_err());
    for server in servers.servers.iter_mut().filter(|server| is_broken(&server.name)) {
        if let Some(error) = server.error.take() {
            server.warnings.push(error);
        }
    }

    super::mcp::servers::print_warnings(&servers);
    terminal::print("The config is in effect.");
    Ok(())
}

/// For an edit that takes a right away, which must hold once the command returns, whatever else is wrong with the config.
pub(super) async fn reload_if_running(app: &App) -> Result<()> {
    if let Some(link) = connect_if_running(app).await? {
        _ = link.request(Reload {}).await;
    }
    Ok(())
}

async fn stop_if_running(app: &App) -> Result<bool> {
    let Some(link) = connect_if_running(app).await? else { return Ok(false) };
    // A daemon that refuses this client can still be stopped.
    let runs = link.request(GetStatus {}).await.map(|status| status.runs).unwrap_or_default();
    // The daemon may be gone before its reply is out.
    _ = link.request(Stop { only_if_idle: false }).await;
    await_close(link, &app.home).await?;

    for run in runs {
        let hint = run.job.map_or_else(|| indirect_resume_hint(app, &run.id), |job| rerun_hint(app, &job));
        terminal::warning(&format!("this interrupted the run {} of {}; {hint}", run.id, run.workflow));
    }
    Ok(true)
}

/// Connects to the daemon if it is running, and never starts it.
pub(super) async fn connect_if_running(app: &App) -> Result<Option<Link>> {
    match socket::find(&app.home).await? {
        Some(stream) => Link::open(stream, &app.home, &Default::default(), false).await.map(Some),
        None => Ok(None),
    }
}
