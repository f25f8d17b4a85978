//! `mcp search`, `install` and `update`. The daemon plans and applies; this shows the plan and asks.

mod plan_text;
mod search;
mod settings;

use std::path::Path;

use anyhow::{Context, Result};
use clotho_shared::bail_usage;
use clotho_shared::wire::{
    ApplyInstall, InstallPlan, InstallSource, ListInstalled, Placement, PlanInstall, PlanUpdate, UpdateCheck,
};

pub(super) use self::search::search;
use super::new_server::report_start;
use crate::app::App;
use crate::cli::{InstallArgs, UpdateArgs};
use crate::{Exit, terminal};

pub(super) async fn install(app: &mut App, args: InstallArgs) -> Result<()> {
    let request = PlanInstall {
        source: source_of(&args.source)?,
        server: args.name,
        placement: args.remote.then_some(Placement::Remote).or(args.local.then_some(Placement::Local)),
        values: settings::given(&args.settings)?,
    };
    let plan = app.request(request).await?;

    plan_text::show(&plan);
    settings::warn_of_typed_secrets(&args.settings, &plan);
    accept(app, &plan, args.yes).await
}

pub(super) async fn update(app: &mut App, args: UpdateArgs) -> Result<()> {
    if let Some(name) = &args.name {
        return update_one(app, name, &args).await;
    }
    if !settings::given(&args.settings)?.is_empty() {
        bail_usage!("name the server that the settings are for: mcp update NAME --set KEY=VALUE");
    }

    let names = app.request(ListInstalled {}).await?.names;
    if names.is_empty() {
        terminal::note(&format!("No server was added by `{}mcp install`.", app.command_prefix()));
    }
    let mut outcome = Ok(());
    for name in names {
        if let Err(error) = update_one(app, &name, &args).await {
            if !error.is::<Exit>() {
                terminal::error(&format!("{error:#}"));
            }
            outcome = Err(Exit::FAILED.into());
        }
    }
    outcome
}

async fn update_one(app: &mut App, name: &str, args: &UpdateArgs) -> Result<()> {
    let request = PlanUpdate { server: name.into(), values: settings::given(&args.settings)? };
    match app.request(request).await.with_context(|| format!("cannot update {name}"))? {
        UpdateCheck::UpToDate { version, warnings } => {
            terminal::print(&format!("{name} is up to date ({version})."));
            plan_text::warn(&warnings);
            Ok(())
        }
        UpdateCheck::Available(plan) => {
            plan_text::show(&plan);
            settings::warn_of_typed_secrets(&args.settings, &plan);
            accept(app, &plan, args.yes).await
        }
    }
}

/// Asks for consent and for the missing settings, applies the plan, and waits for the server.
async fn accept(app: &mut App, plan: &InstallPlan, is_confirmed: bool) -> Result<()> {
    let InstallPlan { server, about, .. } = plan;
    let (question, done) = match &plan.replaces {
        None => (format!("Install it as {server}?"), format!("Installed {server} {}.", about.version)),
        Some(_) => (format!("Update {server}?"), format!("Updated {server} to {}.", about.version)),
    };

    if !terminal::has_user() {
        settings::ensure_none_missing(plan, is_confirmed)?;
        if !is_confirmed {
            bail_usage!("nothing was changed, since there is no terminal to confirm on; pass --yes");
        }
    }
    if !is_confirmed && !app.input.confirm(&question).await {
        terminal::note("Nothing was changed.");
        return Ok(());
    }

    let values = settings::ask(app, &plan.missing).await?;
    let applied = app.request(ApplyInstall { id: plan.id, values }).await?;
    terminal::print(&done);
    if !applied.secrets.is_empty() {
        terminal::print(&format!("Stored {} in the secret store.", applied.secrets.join(", ")));
    }

    report_start(app, server).await?;
    Ok(())
}

/// A registry's name has a slash in it too, so a file is known by its start or its ending.
fn source_of(typed: &Path) -> Result<InstallSource> {
    let text = typed.to_string_lossy();
    if text.contains("://") {
        bail_usage!("give a registry's name or a file; for a remote server, run `clotho mcp add NAME URL`");
    }
    if text.starts_with(['/', '.']) || text.ends_with(".json") || text.ends_with(".mcpb") {
        return Ok(InstallSource::File(std::path::absolute(typed)?));
    }
    Ok(InstallSource::Registry(text.into()))
}
