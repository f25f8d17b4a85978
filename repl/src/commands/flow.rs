//! `flow` and `goal`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clotho_shared::wire::{CheckWorkflow, EventKind, IfUnknown, PlanGoal, RunEvent, RunReply, RunWorkflow};
use serde_json::json;

use crate::app::App;
use crate::chat::Progress;
use crate::cli::{FlowArgs, Reporting};
use crate::{Exit, terminal};

pub(super) async fn flow(app: &mut App, args: FlowArgs) -> Result<()> {
    let FlowArgs { file, check, resume, if_unknown, reporting } = args;
    match file {
        Some(path) if check => check_alone(app, path, reporting).await,
        path => run(app, RunWorkflow { path, resume, if_unknown }, reporting).await,
    }
}

pub(super) async fn goal(app: &mut App, goal: String, dry_run: bool, reporting: Reporting) -> Result<()> {
    app.screen.progress = Progress::new(reporting);
    app.screen.begin_turn();
    let plan = app.request(PlanGoal { goal }).await?;
    match (reporting.json, dry_run) {
        (true, _) => terminal::print_event(&RunEvent::new(
            EventKind::PlanReady,
            json!({"workflow": plan.workflow, "path": plan.path}),
        )),
        (false, true) => terminal::print(&plan.text),
        (false, false) => terminal::note(&plan.text),
    }
    terminal::note(&format!("Saved as {}.", plan.path.display()));
    if dry_run {
        return Ok(());
    }
    run(app, RunWorkflow { path: Some(plan.path), resume: None, if_unknown: None }, reporting).await
}

async fn check_alone(app: &mut App, path: PathBuf, reporting: Reporting) -> Result<()> {
    // A private gateway starts no server for this, and leaves no daemon behind.
    app.is_private |= !app.is_repl;
    let checked = app.request(CheckWorkflow { path }).await?;
    checked.warnings.iter().for_each(|warning| terminal::warning(warning));
    match reporting.json {
        true => terminal::print_json(&checked),
        false => {
            terminal::print(&format!("{} is valid, with {}.", checked.name, terminal::count(checked.steps, "step")))
        }
    }
    Ok(())
}

async fn run(app: &mut App, mut request: RunWorkflow, reporting: Reporting) -> Result<()> {
    if reporting.verbose {
        super::servers::note_loaded(app).await?;
    }
    app.screen.progress = Progress::new(reporting);
    let ending = loop {
        match app.request(request.clone()).await? {
            RunReply::Ended(ending) => break ending,
            RunReply::Unsure { steps } => request.if_unknown = Some(ask_about(app, &steps.join(", ")).await?),
        }
    };
    if !reporting.json {
        terminal::print(&ending.answer);
    }
    let Some(error) = ending.error else { return Ok(()) };
    terminal::error(&format!(
        "{error}; `{0}runs {1}` has the record, and `{0}flow --resume {1}` goes on",
        app.lead(),
        ending.id
    ));
    Err(Exit::FAILED.into())
}

async fn ask_about(app: &mut App, steps: &str) -> Result<IfUnknown> {
    let problem = format!("the outcome of {steps} is unknown: it may have had its effect");
    if !terminal::has_person() {
        bail!("{problem}; pass --if-unknown repeat, or --if-unknown skip");
    }
    terminal::warning(&problem);
    match app.input.ask("[r] repeat it  [s] skip it, as done  [n] stop:").await?.to_lowercase().as_str() {
        "r" | "repeat" | "y" | "yes" => Ok(IfUnknown::Repeat),
        "s" | "skip" => Ok(IfUnknown::Skip),
        _ => bail!("nothing was run"),
    }
}
