//! How a tool call reads: its title, and what is shown of its result.

use std::path::Path;

use agent_client_protocol_schema::v1::{ToolCallContent, ToolCallStatus, ToolCallUpdate};
use clotho_shared::call_title::TitleArguments;
use clotho_shared::text::one_line;
use serde_json::{Map, Value};

use super::excerpt::Excerpt;
use super::screen::output_of;
use crate::terminal::Diff;
use crate::terminal::line::{BOLD, DIM, GREEN, Line, PLAIN, RED};
use crate::terminal::output::lines_of;

const MAX_TITLE: usize = 1000;
const COMMAND: Excerpt = Excerpt { rows: 5, rows_per_line: 3 };
const FAILED_COMMAND: Excerpt = Excerpt { rows: 16, rows_per_line: 4 };
const RESULT: Excerpt = Excerpt { rows: 3, rows_per_line: 1 };
const ERROR: Excerpt = Excerpt { rows: 8, rows_per_line: 8 };
const DIFF: Excerpt = Excerpt { rows: 12, rows_per_line: 1 };

/// As in `bash cargo test`, or `github__get_issue number=7`.
pub(super) fn title(tool: &str, arguments: &Value) -> Line {
    let mut title = Line::new(&one_line(tool, 64), BOLD);
    let mut arguments = arguments.as_object().cloned().unwrap_or_default();
    if let Some(main) = take_main_argument(tool, &mut arguments) {
        title.push(&format!(" {main}"), PLAIN);
    }

    for (name, value) in &arguments {
        if title.width() < MAX_TITLE {
            title.push(&format!(" {}=", one_line(name, 64)), DIM);
            title.push(&argument_text(name, value), PLAIN);
        }
    }
    title
}

fn take_main_argument(tool: &str, arguments: &mut Map<String, Value>) -> Option<String> {
    let TitleArguments { main, hidden } = TitleArguments::of(tool)?;
    let value = arguments.shift_remove(main)?;
    arguments.retain(|name, value| !hidden.contains(&name.as_str()) && !value.is_null());
    Some(argument_text(main, &value))
}

fn argument_text(name: &str, value: &Value) -> String {
    let text = match value {
        Value::String(path) if name == "path" => relative(path).unwrap_or_else(|| path.clone()),
        Value::String(text) => text.trim().replace('\n', " ↵ "),
        other => other.to_string(),
    };
    one_line(&text, MAX_TITLE)
}

/// A path within the working folder, without that folder.
fn relative(path: &str) -> Option<String> {
    let relative = Path::new(path).strip_prefix(std::env::current_dir().ok()?).ok()?.to_str()?;
    Some(if relative.is_empty() { "." } else { relative }.into())
}

/// How much to show of a call that succeeded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Usual,
    /// The user has just seen its diff, to allow it.
    DiffSeen,
    /// It is one of a sub-agent's many calls.
    ChangesOnly,
}

/// The rows under a call that has ended.
pub(super) fn result(tool: &str, update: &ToolCallUpdate, detail: Detail, width: usize) -> Vec<Line> {
    let output = output_of(update).unwrap_or_default();
    let is_command = matches!(tool, "bash" | "bash_output" | "bash_stop");
    if update.fields.status == Some(ToolCallStatus::Failed) {
        return if is_command { failed_command(output, width) } else { error(&lines_of(output), width) };
    }

    match diff_of(update) {
        Some(diff) if detail == Detail::DiffSeen => vec![counts(&diff)],
        Some(diff) => [vec![counts(&diff)], DIFF.head(diff.numbered_lines(), width)].concat(),
        None if detail == Detail::ChangesOnly || tool == "read" => Vec::new(),
        None if is_command => command_tail(&lines_of(output), width),
        None => RESULT.head(lines_of(output).into_iter(), width),
    }
}

pub(super) fn command_tail(lines: &[Line], width: usize) -> Vec<Line> {
    COMMAND.tail(lines, width)
}

/// The last line says how it ended. That is not the command's, so its cursor and its colour do not apply.
fn failed_command(output: &str, width: usize) -> Vec<Line> {
    let (printed, ending) = output.trim_end().rsplit_once('\n').unwrap_or(("", output));
    FAILED_COMMAND.tail(&[lines_of(printed), lines_of(ending)].concat(), width)
}

/// Most errors give their cause first, but a Python traceback gives it last.
fn error(lines: &[Line], width: usize) -> Vec<Line> {
    let Some((first, rest)) = lines.split_first() else { return Vec::new() };
    [ERROR.head(std::iter::once(first.clone()), width), ERROR.tail(rest, width)].concat()
}

fn diff_of(update: &ToolCallUpdate) -> Option<Diff> {
    update.fields.content.iter().flatten().find_map(|content| match content {
        ToolCallContent::Diff(diff) => Some(Diff::new(diff.old_text.as_deref().unwrap_or_default(), &diff.new_text)),
        _ => None,
    })
}

fn counts(diff: &Diff) -> Line {
    Line::new(&format!("+{}", diff.added), GREEN).with(&format!(" -{}", diff.removed), RED)
}
