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
        Some(path) if check => check_file(app, path, reporting).await,
        path => run(app, RunWorkflow { path, resume, if_unknown, omit_outputs: !reporting.json }, reporting).await,
    }
}

pub(super) async fn goal(app: &mut App, goal: String, dry_run: bool, reporting: Reporting) -> Result<()> {
    app.screen.progress = Progress::new(reporting);
    app.screen.begin_turn();
    let plan = app.request(PlanGoal { goal }).await?;
    if reporting.json {
        let data = json!({"workflow": plan.workflow, "path": plan.path});
        terminal::print_event(&RunEvent::new(EventKind::PlanReady, data));
    } else if dry_run {
        terminal::print(&plan.text);
    } else {
        terminal::note(&plan.text);
    }
    terminal::note(&format!("Saved as {}.", plan.path.display()));
    if dry_run {
        return Ok(());
    }
    let request = RunWorkflow { path: Some(plan.path), resume: None, if_unknown: None, omit_outputs: !reporting.json };
    run(app, request, reporting).await
}

async fn check_file(app: &mut App, path: PathBuf, reporting: Reporting) -> Result<()> {
    // A private gateway starts no server for this, and leaves no daemon behind.
    app.is_private |= !app.is_repl;
    let checked = app.request(CheckWorkflow { path }).await?;
    for warning in &checked.warnings {
        terminal::warning(warning);
    }
    if reporting.json {
        terminal::print_json(&checked);
    } else {
        terminal::print(&format!("{} is valid, with {}.", checked.name, terminal::count(checked.steps, "step")));
    }
    Ok(())
}

async fn run(app: &mut App, mut request: RunWorkflow, reporting: Reporting) -> Result<()> {
    if reporting.verbose {
        super::servers::print_loaded(app).await?;
    }
    app.screen.progress = Progress::new(reporting);
    let ending = loop {
        match app.request(request.clone()).await? {
            RunReply::Ended(ending) => break ending,
            RunReply::Unsure { steps } => request.if_unknown = Some(ask_if_unknown(app, &steps).await?),
        }
    };
    if !reporting.json {
        terminal::print(&ending.answer);
    }
    let Some(error) = ending.error else { return Ok(()) };
    let prefix = app.command_prefix();
    let id = ending.id;
    terminal::error(&format!(
        "{error}; `{prefix}runs {id}` shows the run, and `{prefix}flow --resume {id}` resumes it"
    ));
    Err(Exit::FAILED.into())
}

async fn ask_if_unknown(app: &mut App, steps: &[String]) -> Result<IfUnknown> {
    let problem = format!("the outcome of {} is unknown: it may have had its effect", steps.join(", "));
    if !terminal::has_user() {
        bail!("{problem}; pass --if-unknown repeat, or --if-unknown skip");
    }
    terminal::warning(&problem);
    let answer = app.input.ask("[r] repeat it  [s] skip it, as done  [n] stop:").await?;
    match answer.to_lowercase().as_str() {
        "r" | "repeat" | "y" | "yes" => Ok(IfUnknown::Repeat),
        "s" | "skip" => Ok(IfUnknown::Skip),
        _ => bail!("nothing was run"),
    }
}
