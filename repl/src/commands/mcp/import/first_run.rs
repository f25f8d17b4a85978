//! What a user with no servers is offered.

use anyhow::Result;
use clotho_shared::config::Editor;
use clotho_shared::json_output;
use serde_json::json;

use crate::app::App;
use crate::cli::{ImportArgs, SandboxChoice};
use crate::clients::{Place, Source};
use crate::{report, terminal};

/// Asks whether to import, if there is no config yet and a person to ask.
pub(crate) async fn offer(app: &mut App) -> Result<()> {
    let has_chosen_servers = app.options.mcp_config.is_some() || app.options.no_mcp;
    let is_watched = terminal::has_user() && terminal::width().is_some() && !json_output::is_on();
    if has_chosen_servers || !is_watched || app.home.config().symlink_metadata().is_ok() {
        return Ok(());
    }
    let Some(clients) = clients_with_servers(app) else { return Ok(()) };

    terminal::note(&format!("Found MCP servers in {clients}."));
    if !app.input.confirm_by_default("Import them? You will see them first.").await? {
        return remember_refusal(app);
    }

    let args = ImportArgs { file: None, dry_run: false, yes: false, sandbox: SandboxChoice::default() };
    // The user came for something else, which a server that cannot be imported does not stop.
    if let Err(error) = Box::pin(super::import(app, args)).await {
        report(&error);
    }
    Ok(())
}

/// An empty config is the record. One that was written while the question waited is kept.
fn remember_refusal(app: &App) -> Result<()> {
    let editor = Editor::config(&app.home.config())?;
    if !editor.text().is_empty() {
        return Ok(());
    }
    editor.set(&["mcp", "servers"], &json!({}));
    editor.save()
}

/// What a listing of no servers says.
pub(crate) fn next_steps(app: &App) -> String {
    let prefix = app.command_prefix();
    let advice = format!("No servers yet. Find one with `{prefix}mcp search`, or add your own with `{prefix}mcp add`.");
    match app.options.mcp_config.is_none().then(|| clients_with_servers(app)).flatten() {
        Some(clients) => format!("{advice} `{prefix}mcp import` adds those of {clients}."),
        None => advice,
    }
}

/// Their names, as in a sentence. A project's files are not read, since they may have come with a clone.
fn clients_with_servers(app: &App) -> Option<String> {
    let has_servers = |source: &&Source| {
        source.place == Place::User
            && super::read(source).is_ok_and(|found| found.sections.iter().any(|section| !section.servers.is_empty()))
    };
    let mut names: Vec<_> = Source::find_all(&app.home).ok()?.iter().filter(has_servers).map(Source::label).collect();
    names.dedup();

    let last = names.pop()?;
    Some(if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) })
}
