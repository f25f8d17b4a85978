//! `runs`.

use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::text::one_line;
use clotho_shared::wire::{CancelRun, FollowRun, GetStatus, ListRuns, RunEnding, RunInfo, RunState, StepRecord};

use super::interruptible;
use super::resume_hint::{indirect_resume_hint, resume_hint};
use crate::Exit;
use crate::app::App;
use crate::chat::Progress;
use crate::cli::{Format, Reporting, RunsArgs, RunsCommand};
use crate::terminal::{self, Table};

pub(super) async fn run(app: &mut App, args: RunsArgs) -> Result<()> {
    let RunsArgs { command, id, follow, verbose, limit, format } = args;
    match (command, id) {
        (Some(RunsCommand::Cancel { id }), _) => cancel(app, id).await,
        (Some(RunsCommand::List { format: own }), _) => show(app, None, limit, own.or(format)).await,
        (Some(RunsCommand::Show { id, format: own }), _) => show(app, Some(id), limit, own.or(format)).await,
        (None, Some(id)) if follow => follow_run(app, id, Reporting { verbose, json: format.json }).await,
        (None, id) => show(app, id, limit, format).await,
    }
}

/// Prints a run's answer, and fails if the run did.
pub(super) async fn print_ending(app: &mut App, ending: RunEnding, reporting: Reporting) -> Result<()> {
    let RunEnding { id, answer, error, .. } = ending;
    if !reporting.json {
        terminal::print(&answer);
    }
    let Some(error) = error else { return Ok(()) };

    // A daemon that is stopping must not be started again for this.
    let request = ListRuns { id: Some(id.clone()), limit: 1, omit_outputs: true };
    let recorded = match &app.link {
        Some(link) => link.request(request).await.ok().and_then(|mut reply| reply.runs.pop()),
        None => None,
    };
    let hint = match recorded {
        Some(run) => format!("`{}runs {id}` shows the run, and {}", app.command_prefix(), resume_hint(app, &run)),
        None => indirect_resume_hint(app, &id),
    };
    terminal::error(&format!("{error}; {hint}"));
    Err(Exit::FAILED.into())
}

async fn follow_run(app: &mut App, id: String, reporting: Reporting) -> Result<()> {
    app.screen.progress = Progress::new(reporting);
    let error = match app.request(FollowRun { id, omit_outputs: !reporting.json }).await {
        Ok(ending) => return print_ending(app, ending, reporting).await,
        Err(error) => error,
    };
    match app.screen.progress.unfinished_run.take() {
        Some(id) if !app.is_linked() => {
            bail!("the daemon has stopped; `{}runs {id}` shows the state of the run", app.command_prefix())
        }
        _ => Err(error),
    }
}

/// After Ctrl-C, which leaves the run alone.
pub(super) async fn stop_following(app: &mut App, id: &str) {
    let prefix = app.command_prefix();
    if app.is_repl && app.is_linked() {
        // The events that are on their way come before this reply.
        app.screen.progress.is_muted = true;
        _ = interruptible(app, async |app| app.request(GetStatus {}).await).await;
        app.screen.progress = Progress::default();
    }
    terminal::note(&format!("No longer following the run {id}; `{prefix}runs cancel {id}` cancels it."));
}

async fn cancel(app: &mut App, id: String) -> Result<()> {
    let reply = app.request(CancelRun { id }).await?;
    let run = &reply.run;
    if run.status != RunState::Cancelled {
        bail!("the run {} is not running, since its state is already `{}`", run.id, run.status);
    }
    let when = if reply.was_running { "is cancelled" } else { "was already cancelled" };
    terminal::print(&format!("The run {} {when}; {}.", run.id, resume_hint(app, run)));
    Ok(())
}

async fn show(app: &mut App, id: Option<String>, limit: usize, format: Format) -> Result<()> {
    let has_id = id.is_some();
    let runs = app.request(ListRuns { id, limit, omit_outputs: !format.json }).await?.runs;
    match runs.as_slice() {
        [run] if has_id && format.json => terminal::print_json(run),
        [run] if has_id => print_run(app, run),
        runs => {
            let table = Table::new(&["RUN", "STARTED", "STATE", ">TOOK", ">TOKENS", "WORKFLOW"]);
            table.list(runs, format, "No runs yet.", run_row);
        }
    }
    Ok(())
}

fn run_row(run: &RunInfo) -> Vec<String> {
    vec![
        run.id.clone(),
        run.started.clone(),
        run.status.to_string(),
        took(run.status, run.duration_ms),
        run.tokens.total.to_string(),
        run.job.as_ref().map_or_else(|| run.workflow.clone(), |job| format!("{} (job {job})", run.workflow)),
    ]
}

fn print_run(app: &App, run: &RunInfo) {
    terminal::print(&format!("Run {} of {} ({}): {}", run.id, run.workflow, run.file.display(), run.status));
    for (label, value) in facts(run) {
        terminal::print(&format!("{label}: {}", one_line(&value, 400)));
    }

    let mut table = Table::new(&["STEP", "STATE", ">TOOK", ">TOKENS", "DETAIL"]);
    for step in &run.steps {
        let state = step.status.to_string();
        let duration = took(step.status, step.duration_ms);
        let tokens = step.tokens.total.to_string();
        let mut details = details(step).into_iter();
        table.row(&[&step.id, &state, &duration, &tokens, &details.next().unwrap_or_default()]);
        for detail in details {
            table.row(&["", "", "", "", &detail]);
        }
    }
    table.print();

    let follow = format!("`{}runs {} -f`", app.command_prefix(), run.id);
    terminal::note(&match run.status {
        RunState::Running => format!("{follow} follows the run."),
        RunState::Completed => format!("{follow} prints the run's answer."),
        _ => format!("The run did not complete; {}.", resume_hint(app, run)),
    });
}

fn facts(run: &RunInfo) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    facts.extend(run.job.clone().map(|job| ("Job", job)));
    facts.extend(run.folder.as_ref().map(|folder| ("Folder", folder.display().to_string())));
    facts.extend(run.inputs.iter().map(|(name, value)| ("Input", format!("{name} = {value}"))));
    facts.extend(run.secret_inputs.iter().map(|name| ("Input", format!("{name} = [secret]"))));
    facts.extend(run.error.clone().map(|error| ("Error", error)));
    facts
}

fn details(step: &StepRecord) -> Vec<String> {
    let mut details = Vec::new();
    if let Some(error) = &step.error {
        details.push(error.clone());
    }
    if step.outcome_unknown {
        details.push("its outcome is unknown".into());
    }
    if step.attempts > 1 {
        details.push(format!("tried {} times", step.attempts));
    }
    for (label, names) in [("offered", &step.offered), ("lacked", &step.lacked), ("called", &step.called)] {
        if !names.is_empty() {
            details.push(format!("{label}: {}", one_line(&names.join(", "), 400)));
        }
    }
    details
}

/// A time is recorded only at the end.
fn took(state: RunState, millis: u64) -> String {
    let is_unknown = state == RunState::Running || (state == RunState::Interrupted && millis == 0);
    if is_unknown { "-".into() } else { terminal::duration(Duration::from_millis(millis)) }
}
