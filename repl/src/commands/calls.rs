//! `calls`: who called what, and how it ended.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::json_output::{self, Printed};
use clotho_shared::text::one_line;
use clotho_shared::wire::{CallFilter, CallRecord, Calls, ListCalls};

use super::log_follower::LogFollower;
use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

const HEADINGS: [&str; 7] = ["TIME", "CALLER", "TOOL", ">TOOK", ">WAITED", "OUTCOME", "SUMMARY"];
const MAX_CELL: usize = 400;

pub(super) async fn list(app: &mut App, filter: CallFilter, limit: usize, format: Format) -> Result<()> {
    // One more than is shown tells whether any are left out.
    let mut calls = latest(app, &filter, limit.saturating_add(1)).await?.calls;
    let has_more = calls.len() > limit;
    if has_more {
        calls.remove(0);
    }

    if format.json {
        terminal::print_json(&calls);
        return Ok(());
    }

    if limit > 0 {
        let empty_note = if filter == CallFilter::default() { "No calls yet." } else { "No call matches that." };
        Table::new(&HEADINGS).list(&calls, format, empty_note, |call| cells(call).into());
    }
    if has_more {
        terminal::note(&format!("These are the latest {limit}; --limit shows more."));
    }
    if calls.iter().any(|call| call.command.is_some()) {
        terminal::note("A command that ends in … is cut; --json has the whole of it.");
    }
    Ok(())
}

/// New calls are read from the file, so it does not matter which daemon writes them.
pub(super) async fn follow(app: &mut App, filter: CallFilter, limit: usize, format: Format) -> Result<()> {
    let Calls { calls, end } = latest(app, &filter, limit).await?;
    if !app.is_repl {
        app.disconnect().await;
    }

    // Every line is a call, so Ctrl-C adds none.
    json_output::mark(Printed::Result);
    let print = |call: &CallRecord| {
        if format.json {
            terminal::print_raw_json(&serde_json::to_string(call).unwrap_or_default());
        } else {
            print_row(cells(call));
        }
    };
    if !format.json {
        print_row(HEADINGS.map(|heading| heading.trim_start_matches('>').into()));
    }
    for call in calls {
        print(&call);
    }

    let print_line = |line| {
        if let Some(call) = CallRecord::parse(line).filter(|call| filter.matches(call)) {
            print(&call);
        }
    };
    LogFollower::at(app.home.calls(), end).follow(print_line).await;
    Ok(())
}

async fn latest(app: &mut App, filter: &CallFilter, limit: usize) -> Result<Calls> {
    let mut latest = app.request(ListCalls { limit, filter: filter.clone() }).await?;
    // An older daemon ignores the filter.
    latest.calls.retain(|call| filter.matches(call));
    Ok(latest)
}

fn cells(call: &CallRecord) -> [String; 7] {
    let duration = |ms: f64| terminal::duration(Duration::try_from_secs_f64(ms / 1000.0).unwrap_or_default());
    let mut outcome = terminal::word(call.outcome).replace('_', " ");
    if let Some(cause) = call.rule.as_ref().or(call.reason.as_ref()) {
        outcome = format!("{outcome}: {cause}");
    }
    [
        call.time.clone(),
        call.caller.clone(),
        call.tool.clone(),
        duration(call.duration_ms),
        call.approval_ms.map(duration).unwrap_or_default(),
        outcome,
        call.summary.as_ref().or(call.method.as_ref()).cloned().unwrap_or_default(),
    ]
}

/// The columns have fixed widths, since the rows to come are unknown.
fn print_row(cells: [String; 7]) {
    let [time, caller, tool, took, waited, outcome, summary] = cells.map(|cell| one_line(&cell, MAX_CELL));
    let row = format!("  {time:24}  {caller:24}  {tool:28}  {took:>6}  {waited:>6}  {outcome:11}  {summary}");
    terminal::print(row.trim_end());
}
