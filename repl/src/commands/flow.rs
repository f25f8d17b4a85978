//! `flow` and `goal`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clotho_shared::bail_usage;
use clotho_shared::text::one_line;
use clotho_shared::wire::{
    CancelRun, CheckWorkflow, DetachWorkflow, EventKind, IfUnknown, InputInfo, PlanGoal, RunEvent, RunReply, RunState,
    RunWorkflow,
};
use serde_json::{Map, Value, json};

use super::resume_hint::{indirect_resume_hint, resume_hint};
use super::{interruptible, runs};
use crate::app::App;
use crate::chat::Progress;
use crate::cli::{FlowArgs, Reporting};
use crate::terminal::{self, Table};

/// Says how to resume a run that was cut short, by Ctrl-C or by the loss of its daemon.
pub(super) async fn report_stop(app: &mut App, id: String) {
    // The run is stopping already. This waits until it has, since only then can it be resumed.
    let request = CancelRun { id: id.clone() };
    let reply =
        if app.is_linked() { interruptible(app, async |app| app.request(request).await).await.ok() } else { None };
    let hint = match reply {
        Some(reply) if reply.run.status == RunState::Completed => return,
        Some(reply) => resume_hint(app, &reply.run),
        None => indirect_resume_hint(app, &id),
    };
    terminal::note(&format!("The run {id} has stopped; {hint}."));
}

pub(super) async fn flow(app: &mut App, args: FlowArgs) -> Result<()> {
    let FlowArgs { file, inputs, detach, check, resume, if_unknown, reporting } = args;
    let inputs = parse_inputs(&inputs)?;
    check_can_detach(app, detach)?;
    match file {
        Some(path) if check => check_file(app, path, inputs, reporting).await,
        path => {
            run(app, RunWorkflow { path, resume, if_unknown, inputs, ..Default::default() }, detach, reporting).await
        }
    }
}

pub(super) async fn goal(app: &mut App, goal: String, dry_run: bool, detach: bool, reporting: Reporting) -> Result<()> {
    check_can_detach(app, detach)?;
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
    run(app, RunWorkflow { path: Some(plan.path), ..RunWorkflow::default() }, detach, reporting).await
}

/// The daemon gives each value its type. An error never quotes a word, which may be a secret.
fn parse_inputs(words: &[String]) -> Result<Map<String, Value>> {
    let mut inputs = Map::new();
    for word in words {
        let Some((key, value)) = word.split_once('=') else { bail_usage!("--input takes KEY=VALUE, as in repo=web") };
        if inputs.insert(key.trim().into(), value.into()).is_some() {
            bail_usage!("the input `{key}` is given twice; write a list as {key}=a,b");
        }
    }
    Ok(inputs)
}

fn check_can_detach(app: &App, detach: bool) -> Result<()> {
    if detach && app.is_private {
        bail_usage!("--detach leaves the run to the daemon, so it cannot be used with --no-daemon");
    }
    Ok(())
}

async fn check_file(app: &mut App, path: PathBuf, inputs: Map<String, Value>, reporting: Reporting) -> Result<()> {
    // A private gateway starts no server for this, and leaves no daemon behind.
    app.is_private |= !app.is_repl;
    let checked = app.request(CheckWorkflow { path, inputs }).await?;
    for warning in &checked.warnings {
        terminal::warning(warning);
    }
    if reporting.json {
        terminal::print_json(&checked);
    } else {
        terminal::print(&format!("{} is valid, with {}.", checked.name, terminal::count(checked.steps, "step")));
        print_inputs(&checked.inputs);
    }
    Ok(())
}

fn print_inputs(inputs: &[InputInfo]) {
    if inputs.is_empty() {
        return;
    }
    let mut table = Table::new(&["INPUT", "TYPE", "DEFAULT", "DESCRIPTION"]);
    for input in inputs {
        let default = if input.required { "(required)".into() } else { one_line(&input.default.to_string(), 40) };
        table.row(&[&input.name, &input.kind, &default, input.description.as_deref().unwrap_or_default()]);
    }
    table.print();
}

async fn run(app: &mut App, mut request: RunWorkflow, detach: bool, reporting: Reporting) -> Result<()> {
    if reporting.verbose {
        super::mcp::servers::print_loaded(app).await?;
    }
    request.omit_outputs = !reporting.json;
    // The daemon's time zone may be another.
    request.date = Some(jiff::Zoned::now().date().to_string());

    // With --detach, stdout has the id and nothing else.
    app.screen.progress = Progress::new(if detach { Reporting::default() } else { reporting });
    loop {
        let sent = request.clone();
        let reply = if detach { app.request(DetachWorkflow(sent)).await? } else { app.request(sent).await? };
        match reply {
            RunReply::Unsure { steps } => request.if_unknown = Some(ask_if_unknown(app, &steps).await?),
            RunReply::Ended(ending) => return runs::print_ending(app, ending, reporting).await,
            RunReply::Detached { id, workflow, warnings } => {
                print_detached(app, &id, &workflow, &warnings, reporting);
                return Ok(());
            }
        }
    }
}

fn print_detached(app: &App, id: &str, workflow: &str, warnings: &[String], reporting: Reporting) {
    for warning in warnings {
        terminal::warning(warning);
    }
    if reporting.json {
        // On one line, since it follows the event of a goal's plan.
        return terminal::print_raw_json(&json!({"id": id, "workflow": workflow}).to_string());
    }

    terminal::print(id);
    let prefix = app.command_prefix();
    terminal::note(&format!("`{prefix}runs {id} -f` follows the run, and `{prefix}runs cancel {id}` cancels it."));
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
