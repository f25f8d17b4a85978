//! Printing JSON, and ending a command that was given `--json`.

use clotho_shared::json_output::{self, JsonOutput, Printed};
use clotho_shared::text::is_terminal_control;
use clotho_shared::wire::{EventKind, RunEvent};
use serde::Serialize;
use serde_json::Value;

use crate::Exit;

pub(crate) fn print_json(value: &impl Serialize) {
    print_raw_json(&serde_json::to_string_pretty(value).unwrap_or_default());
}

pub(crate) fn print_event(event: &RunEvent) {
    print_raw_json(&serde_json::to_string(event).unwrap_or_default());
    let is_last = event.kind == EventKind::WorkflowEnd || (event.kind == EventKind::Error && event.step_id.is_empty());
    json_output::mark(if is_last { Printed::Result } else { Printed::Lines });
}

/// JSON allows some control characters in a string. Escaped, they mean the same and do nothing.
pub(crate) fn print_raw_json(json: &str) {
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c >= '\u{7f}' && is_terminal_control(c) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    super::write_stdout(&(safe + "\n"));
    json_output::mark(Printed::Result);
}

/// Shows on stderr the text that `--json` has kept off stdout, such as the plan that a question is about.
pub(crate) fn show_held_text() {
    show(&json_output::release());
}

fn show(held: &str) {
    if !held.is_empty() {
        super::write_stderr(held.trim_end());
    }
}

/// Prints the outcome as an event, unless the command has printed a result of its own. Does nothing without `--json`.
pub(crate) fn end_json(exit_code: u8) {
    let Some(JsonOutput { printed, text, errors }) = json_output::end() else { return };
    let has_failed = exit_code != 0;
    if printed == Printed::Result || (printed == Printed::Lines && !has_failed) {
        return show(&text);
    }

    let message = console::strip_ansi_codes(text.trim_end()).into_owned();
    if !has_failed {
        return print_event(&RunEvent::message(message));
    }

    let error = if exit_code == Exit::INTERRUPTED.0 {
        "interrupted".into()
    } else if errors.is_empty() {
        "the command failed".into()
    } else {
        errors.join("\n")
    };
    let message = Some(message).filter(|message| !message.is_empty());
    print_event(&RunEvent { error: Some(error), message, ..RunEvent::new(EventKind::Error, Value::Null) });
}
