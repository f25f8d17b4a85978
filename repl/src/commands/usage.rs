//! `usage`, and the line after a turn.

use anyhow::Result;
use clotho_shared::wire::{
    GetTurnUsage, GetUsage, RunEvent, SourceUsage, Tokens, TurnUsage, Usage, UsageReport, describe_usage, dollars,
    grouped,
};
use console::style;
use serde_json::json;

use crate::app::App;
use crate::chat::{self, Showing};
use crate::cli::Format;
use crate::terminal::{self, Table};

const MAX_ROWS: usize = 20;

/// After a slash it is about the current chat, unless it is asked for more.
pub(super) async fn show(app: &mut App, mut request: GetUsage, all: bool, format: Format) -> Result<()> {
    let is_one_chat = app.is_repl && !all && request.since.is_none();
    if is_one_chat {
        request.chat = Some(chat::open(app).await?);
    }

    let report = app.request(request).await?;
    if format.json {
        terminal::print_json(&report);
    } else if is_one_chat || report.models.is_empty() {
        terminal::print(&report.to_string());
    } else {
        print_tables(&report);
    }
    Ok(())
}

fn print_tables(report: &UsageReport) {
    let mut models = Table::new(&["MODEL", ">INPUT", ">CACHED", ">OUTPUT", ">COST"]);
    for row in &report.models {
        let [input, cached, output, cost] = cells(row.usage);
        models.row(&[&row.model, &input, &cached, &output, &cost]);
    }
    models.print();

    print_sources(Table::new(&["CHAT", ">INPUT", ">CACHED", ">OUTPUT", ">COST", "FIRST MESSAGE"]), &report.chats);
    print_sources(Table::new(&["RUN", ">INPUT", ">CACHED", ">OUTPUT", ">COST", "WORKFLOW"]), &report.runs);
    terminal::print(&format!("\nTotal: {}", describe_usage(report.total)));
    for problem in &report.problems {
        terminal::warning(&format!("not counted: {problem}"));
    }
}

fn print_sources(table: Table, rows: &[SourceUsage]) {
    if rows.is_empty() {
        return;
    }

    let mut table = table.cut_to_fit();
    for row in rows.iter().take(MAX_ROWS) {
        let [input, cached, output, cost] = cells(row.usage);
        table.row(&[short_id(&row.id), &input, &cached, &output, &cost, row.title.as_deref().unwrap_or("(deleted)")]);
    }
    terminal::write("\n");
    table.print();
    if rows.len() > MAX_ROWS {
        terminal::print(&format!("  and {} more, which --json lists", rows.len() - MAX_ROWS));
    }
}

/// Python Clotho's ids are three times as long as ours, and the start of an id is enough.
pub(super) fn short_id(id: &str) -> &str {
    &id[..id.floor_char_boundary(12)]
}

/// Input, cached, output and cost. A `+` marks a figure that leaves something out.
fn cells(usage: Option<Usage>) -> [String; 4] {
    let Some(usage) = usage else { return ["unknown", "-", "unknown", "-"].map(String::from) };
    let cost = match usage.cost {
        Some(cost) if usage.whole_cost().is_some() => dollars(cost),
        Some(cost) => dollars(cost) + "+",
        None => "-".into(),
    };
    [count(usage.input, &usage), grouped(usage.cached), count(usage.output, &usage), cost]
}

/// Input and output together.
pub(super) fn total_cell(usage: Option<Usage>) -> String {
    usage.map_or("unknown".into(), |usage| count(usage.total(), &usage))
}

fn count(tokens: u64, usage: &Usage) -> String {
    grouped(tokens) + if usage.unreported > 0 { "+" } else { "" }
}

/// One dim line on stderr about the turn that has just ended.
pub(crate) async fn print_turn(app: &mut App) {
    if app.screen.showing == Showing::Everything
        && let Some(turn) = last_turn(app).await
    {
        terminal::write_stderr(style(turn).for_stderr().dim());
    }
}

/// Adds the turn's usage to the last event of `-p --json`.
pub(crate) async fn add_to_event(app: &mut App, mut event: RunEvent) -> RunEvent {
    if let Some(turn) = last_turn(app).await {
        let usage = turn.usage.known();
        event.tokens =
            usage.map(|usage| Tokens { prompt: usage.input, completion: usage.output, total: usage.total() });
        event.data = json!({"chat": app.chat, "usage": usage, "window": turn.window});
    }
    event
}

/// A daemon that has gone, or that is too old to know, is no reason to fail a turn.
async fn last_turn(app: &mut App) -> Option<TurnUsage> {
    let reply = app.link.as_ref()?.request(GetTurnUsage { chat: app.chat.clone()? });
    tokio::select! {
        reply = app.run_until_reply(reply) => reply.ok()?.turn,
        _ = tokio::signal::ctrl_c() => None,
    }
}
