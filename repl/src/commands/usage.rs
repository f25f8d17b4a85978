//! `usage`, and the line after a turn.

use anstyle::Style;
use anyhow::Result;
use clotho_shared::wire::{
    GetTurnUsage, GetUsage, JobUsage, RunEvent, SourceUsage, Tokens, TurnUsage, Usage, UsageReport, describe_usage,
    dollars, grouped,
};
use console::measure_text_width;
use serde_json::json;

use crate::app::App;
use crate::chat::{self, Showing};
use crate::cli::Format;
use crate::terminal::line::{DIM, Line, PLAIN, prefixed};
use crate::terminal::{self, Table};

const MAX_ROWS: usize = 20;
/// About how wide a table is without its names and titles.
const FIGURES_WIDTH: usize = 48;

/// What a model, a chat, a run or a job spent.
struct Row<'a> {
    name: &'a str,
    usage: Option<Usage>,
    title: &'a str,
}

/// After a slash it is about the current chat, unless it is asked for more.
pub(super) async fn show(app: &mut App, mut request: GetUsage, all: bool, format: Format) -> Result<()> {
    let is_one_chat = app.is_repl && !all && request.since.is_none();
    if is_one_chat {
        request.chat = Some(chat::open(app).await?);
    }

    request.by_day = format.json;
    let report = app.request(request).await?;
    if format.json {
        terminal::print_json(&report);
    } else if is_one_chat || report.models.is_empty() {
        print_wrapped(&report.to_string());
    } else {
        print_report(&report);
    }
    Ok(())
}

fn print_report(report: &UsageReport) {
    let models: Vec<_> =
        report.models.iter().map(|row| Row { name: &row.model, usage: row.usage, title: "" }).collect();
    print_rows(&["MODEL", ">INPUT", ">CACHED", ">OUTPUT", ">COST"], &models);
    print_sources(&["CHAT", ">INPUT", ">CACHED", ">OUTPUT", ">COST", "FIRST MESSAGE"], &report.chats);
    print_sources(&["RUN", ">INPUT", ">CACHED", ">OUTPUT", ">COST", "WORKFLOW"], &report.runs);
    print_jobs(&report.jobs);

    print_wrapped(&format!("\nTotal: {}", describe_usage(report.total)));
    for problem in &report.problems {
        terminal::warning(&format!("not counted: {problem}"));
    }
}

fn print_sources(headings: &'static [&'static str], sources: &[SourceUsage]) {
    if sources.is_empty() {
        return;
    }

    let mut rows = Vec::new();
    for SourceUsage { id, title, usage } in sources.iter().take(MAX_ROWS) {
        rows.push(Row { name: short_id(id), usage: *usage, title: title.as_deref().unwrap_or("(deleted)") });
    }
    terminal::write("\n");
    print_rows(headings, &rows);
    if sources.len() > MAX_ROWS {
        terminal::print(&format!("  and {} more, which --json lists", sources.len() - MAX_ROWS));
    }
}

fn print_jobs(jobs: &[JobUsage]) {
    if jobs.is_empty() {
        return;
    }

    let counts: Vec<_> = jobs.iter().map(|job| job.runs.to_string()).collect();
    let rows = jobs.iter().zip(&counts).map(|(job, runs)| Row { name: &job.name, usage: job.usage, title: runs });
    terminal::write("\n");
    print_rows(&["JOB", ">INPUT", ">CACHED", ">OUTPUT", ">COST", ">RUNS"], &rows.collect::<Vec<_>>());
}

/// A table, or a list where that would not fit.
fn print_rows(headings: &'static [&'static str], rows: &[Row]) {
    let name_width = rows.iter().map(|row| measure_text_width(row.name)).max().unwrap_or(0);
    if let Some(width) = terminal::width().filter(|width| *width < name_width + FIGURES_WIDTH) {
        return print_list(headings[0], rows, width);
    }

    let mut table = Table::new(headings).cut_to_fit();
    for row in rows {
        let [input, cached, output, cost] = cells(row.usage);
        table.row(&[row.name, &input, &cached, &output, &cost, row.title][..headings.len()]);
    }
    table.print();
}

fn print_list(heading: &str, rows: &[Row], width: usize) {
    let indent = Line::spaces(2);
    let mut lines = vec![Line::new(heading, DIM)];
    for row in rows {
        lines.push(Line::new(format!("{}  {}", row.name, row.title).trim_end(), PLAIN).cut(width));
        let figures = Line::new(&describe_usage(row.usage), PLAIN).wrap(width.saturating_sub(indent.width()));
        lines.extend(prefixed(&figures, &indent, &indent));
    }
    terminal::print_lines(&lines);
}

fn print_wrapped(text: &str) {
    terminal::print_lines(&wrapped(text, PLAIN, terminal::width()));
}

/// A terminal would break a line in the middle of a figure.
fn wrapped(text: &str, style: Style, width: Option<usize>) -> Vec<Line> {
    text.lines().flat_map(|line| Line::new(line, style).wrap(width.unwrap_or(usize::MAX))).collect()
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
        terminal::note_lines(&wrapped(&turn.to_string(), DIM, terminal::stderr_width()));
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
