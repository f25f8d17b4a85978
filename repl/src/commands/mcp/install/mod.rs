//! `mcp search`, `install` and `update`. The daemon plans and applies; this shows the plan and asks.

mod outcome;
mod plan_text;
mod search;
mod settings;

use std::path::Path;

use anyhow::{Context, Result};
use clotho_shared::bail_usage;
use clotho_shared::wire::{
    ApplyInstall, InstallPlan, InstallSource, ListInstalled, Placement, PlanInstall, PlanUpdate, ServerState,
    ServerStatus, UpdateCheck,
};

use self::outcome::{Change, Outcome};
pub(super) use self::search::search;
use super::new_server;
use crate::app::App;
use crate::cli::{InstallArgs, SettingArgs, UpdateArgs};
use crate::{Exit, terminal};

pub(super) async fn install(app: &mut App, args: InstallArgs) -> Result<()> {
    let request = PlanInstall {
        source: source_of(&args.source)?,
        server: args.name,
        placement: args.remote.then_some(Placement::Remote).or(args.local.then_some(Placement::Local)),
        values: settings::given(&args.settings)?,
    };
    let plan = app.request(request).await?;

    let server = plan.server.clone();
    let result = accept(app, plan, &args.settings, args.yes).await?;
    if args.format.json {
        terminal::print_json(&Outcome { server, result });
    }
    Ok(())
}

pub(super) async fn update(app: &mut App, args: UpdateArgs) -> Result<()> {
    let Some(server) = args.name.clone() else { return update_all(app, &args).await };
    let result = update_one(app, &server, &args).await?;
    if args.format.json {
        terminal::print_json(&Outcome { server, result });
    }
    Ok(())
}

/// One failure stops no other update.
async fn update_all(app: &mut App, args: &UpdateArgs) -> Result<()> {
    if !settings::given(&args.settings)?.is_empty() {
        bail_usage!("name the server that the settings are for: mcp update NAME --set KEY=VALUE");
    }

    let names = app.request(ListInstalled {}).await?.names;
    if names.is_empty() {
        terminal::note(&format!("No server was added by `{}mcp install`.", app.command_prefix()));
    }
    let mut outcomes = Vec::new();
    for server in names {
        let result = match update_one(app, &server, args).await {
            Ok(change) => change,
            Err(error) if error.is::<Exit>() => return Err(error),
            Err(error) => {
                let error = format!("{error:#}");
                terminal::error(&error);
                Change::Failed { error }
            }
        };
        outcomes.push(Outcome { server, result });
    }

    if args.format.json {
        terminal::print_json(&outcomes);
    }
    let has_failed = outcomes.iter().any(|outcome| matches!(outcome.result, Change::Failed { .. }));
    if has_failed { Err(Exit::FAILED.into()) } else { Ok(()) }
}

async fn update_one(app: &mut App, name: &str, args: &UpdateArgs) -> Result<Change> {
    let request = PlanUpdate { server: name.into(), values: settings::given(&args.settings)? };
    match app.request(request).await.with_context(|| format!("cannot update {name}"))? {
        UpdateCheck::UpToDate { version, warnings } => {
            terminal::print(&format!("{name} is up to date ({version})."));
            plan_text::warn(&warnings);
            Ok(Change::UpToDate { version, warnings })
        }
        UpdateCheck::Available(plan) => accept(app, *plan, &args.settings, args.yes).await,
    }
}

/// Shows the plan, asks for consent and for the missing settings, applies it, and waits for the server.
async fn accept(app: &mut App, plan: InstallPlan, given: &SettingArgs, is_confirmed: bool) -> Result<Change> {
    plan_text::show(&plan);
    settings::warn_of_typed_secrets(given, &plan);

    let InstallPlan { server, about, .. } = &plan;
    let (question, done) = match &plan.replaces {
        None => (format!("Install it as {server}?"), format!("Installed {server} {}.", about.version)),
        Some(_) => (format!("Update {server}?"), format!("Updated {server} to {}.", about.version)),
    };

    if !terminal::has_user() {
        settings::ensure_none_missing(&plan, is_confirmed)?;
        if !is_confirmed {
            bail_usage!("nothing was changed, since there is no terminal to confirm on; pass --yes");
        }
    }
    if !is_confirmed && !app.input.confirm(&question).await {
        terminal::note("Nothing was changed.");
        return Ok(Change::Declined);
    }

    let values = settings::ask(app, &plan.missing).await?;
    let applied = app.request(ApplyInstall { id: plan.id, values }).await?;
    terminal::print(&done);
    if !applied.secrets.is_empty() {
        terminal::print(&format!("Stored {} in the secret store.", applied.secrets.join(", ")));
    }

    let status = report_start(app, server).await?;
    Ok(Change::saved(plan, applied.secrets, status))
}

async fn report_start(app: &mut App, name: &str) -> Result<Option<ServerStatus>> {
    let Some(status) = new_server::await_start(app, name).await? else { return Ok(None) };
    if !new_server::check_source(&status, &app.servers_file()) {
        return Ok(None);
    }

    let has_logged_in = new_server::report(app, &status).await? && status.state == ServerState::NeedsAuth;
    if has_logged_in { new_server::await_start(app, name).await } else { Ok(Some(status)) }
}

/// A registry's name has a slash in it too, so a file is known by its start or its ending.
fn source_of(typed: &Path) -> Result<InstallSource> {
    let text = typed.to_string_lossy();
    if text.contains("://") {
        bail_usage!("give a registry's name or a file; for a remote server, run `clotho mcp add NAME URL`");
    }
    let has_ending = |ending: &str| text.to_lowercase().ends_with(ending);
    if text.starts_with(['/', '.']) || has_ending(".json") || has_ending(".mcpb") {
        return Ok(InstallSource::File(std::path::absolute(typed)?));
    }
    Ok(InstallSource::Registry(text.into()))
}
