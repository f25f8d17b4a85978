//! `runs`.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ListRuns, RunInfo, StepRecord};

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn show(app: &mut App, id: Option<String>, limit: usize, format: Format) -> Result<()> {
    let is_one = id.is_some();
    match app.request(ListRuns { id, limit }).await?.runs.as_slice() {
        [run] if is_one && format.json => terminal::print_json(run),
        [run] if is_one => describe(run),
        runs => Table::new(&["RUN", "STARTED", "STATE", ">TOOK", ">TOKENS", "WORKFLOW"]).list(
            runs,
            format,
            "No runs yet.",
            |run| {
                vec![
                    run.id.clone(),
                    run.started.clone(),
                    run.status.to_string(),
                    took(run.duration_ms),
                    run.tokens.total.to_string(),
                    run.workflow.clone(),
                ]
            },
        ),
    }
    Ok(())
}

fn describe(run: &RunInfo) {
    terminal::print(&format!("Run {} of {} ({}): {}", run.id, run.workflow, run.file.display(), run.status));
    let mut table = Table::new(&["STEP", "STATE", ">TOOK", ">TOKENS", "DETAIL"]);
    for step in &run.steps {
        let mut details = details(step).into_iter();
        let (state, tokens) = (step.status.to_string(), step.tokens.total.to_string());
        table.row(&[&step.id, &state, &took(step.duration_ms), &tokens, &details.next().unwrap_or_default()]);
        details.for_each(|detail| table.row(&["", "", "", "", &detail]));
    }
    table.print();
}

fn details(step: &StepRecord) -> Vec<String> {
    let lists = [("offered", &step.offered), ("lacked", &step.lacked), ("called", &step.called)];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let notes = [
        step.error.clone(),
        step.outcome_unknown.then(|| "its outcome is unknown".into()),
        (step.attempts > 1).then(|| format!("tried {} times", step.attempts)),
    ];
    notes
        .into_iter()
        .flatten()
        .chain(lists.map(|(label, names)| format!("{label}: {}", one_line(&names.join(", "), 400))))
        .collect()
}

fn took(millis: u64) -> String {
    terminal::duration(Duration::from_millis(millis))
}
