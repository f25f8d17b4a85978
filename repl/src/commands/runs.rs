//! `runs`.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ListRuns, RunInfo, StepRecord};

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn show(app: &mut App, id: Option<String>, limit: usize, format: Format) -> Result<()> {
    let has_id = id.is_some();
    let runs = app.request(ListRuns { id, limit, omit_outputs: !format.json }).await?.runs;
    match runs.as_slice() {
        [run] if has_id && format.json => terminal::print_json(run),
        [run] if has_id => print_run(run),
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
        format_duration(run.duration_ms),
        run.tokens.total.to_string(),
        run.workflow.clone(),
    ]
}

fn print_run(run: &RunInfo) {
    terminal::print(&format!("Run {} of {} ({}): {}", run.id, run.workflow, run.file.display(), run.status));

    let mut table = Table::new(&["STEP", "STATE", ">TOOK", ">TOKENS", "DETAIL"]);
    for step in &run.steps {
        let state = step.status.to_string();
        let duration = format_duration(step.duration_ms);
        let tokens = step.tokens.total.to_string();
        let mut details = details(step).into_iter();
        table.row(&[&step.id, &state, &duration, &tokens, &details.next().unwrap_or_default()]);
        for detail in details {
            table.row(&["", "", "", "", &detail]);
        }
    }
    table.print();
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

fn format_duration(millis: u64) -> String {
    terminal::duration(Duration::from_millis(millis))
}
