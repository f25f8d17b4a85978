//! How a script ended, for a model, a person or a program.

use clotho_shared::json::Json;
use clotho_shared::text::{count, one_line};
use clotho_shared::wire::{CallEffect, CodeOutcome, CodeStatus, ScriptCall};

use super::failure::{Cause, Failure};
use super::limits::{GRACE_PERIOD, MAX_ATTACHMENTS, MAX_LOGS};
use super::messages::Returned;
use super::source::{is_past_the_end, line_in, line_that_throws};
use crate::script_calls::{Attachments, MAX_VALUE};

const MAX_QUOTED_LINE: usize = 160;
/// Of more calls, only the latest are listed, and the others are counted.
const MAX_LISTED_CALLS: usize = 20;
const ATTACHMENT_TYPES: [&str; 4] = ["image", "audio", "resource", "resource_link"];
const EFFECTS: [CallEffect; 4] = [CallEffect::Succeeded, CallEffect::Failed, CallEffect::NotRun, CallEffect::Unknown];

/// What a script sends besides its calls and its value, up to the limits.
#[derive(Default)]
pub(super) struct SideOutput {
    logs: Vec<String>,
    logged_bytes: usize,
    attachments: Attachments,
}

impl SideOutput {
    pub(super) fn log(&mut self, text: &str) {
        if self.logged_bytes < MAX_LOGS {
            self.logs.push(text[..text.floor_char_boundary(MAX_LOGS - self.logged_bytes)].into());
        }
        self.logged_bytes += text.len() + 1;
    }

    pub(super) fn attach(&mut self, block: Json) {
        if self.attachments.blocks.len() >= MAX_ATTACHMENTS {
            self.attachments.left_out += 1;
        } else if is_attachment(&block) {
            self.attachments.push(block);
        }
    }
}

pub(crate) struct Report {
    pub(crate) outcome: CodeOutcome,
    /// The text of the line that failed.
    failed_line: String,
}

impl Report {
    pub(super) fn new(
        code: &str,
        ending: Result<Returned, Failure>,
        calls: Vec<ScriptCall>,
        output: SideOutput,
        max_value: usize,
    ) -> Self {
        let outcome = CodeOutcome { calls, logs: output.logs, ..CodeOutcome::default() };
        let mut report = Self { outcome, failed_line: String::new() };
        if output.logged_bytes > MAX_LOGS {
            report.warn(format!("the logs were cut at their limit of {} KiB", MAX_LOGS >> 10));
        }
        match ending.and_then(|returned| check_size(returned, max_value)) {
            Ok(returned) => report.succeed(returned, output.attachments, code),
            Err(failure) => report.fail(&failure, code),
        }
        report
    }

    /// Whether a call that failed or was cancelled may have had its effect.
    pub(super) fn is_outcome_unknown(&self) -> bool {
        self.outcome.calls.iter().any(|call| call.outcome == CallEffect::Unknown)
    }

    /// The error, its line, and the calls that had run.
    pub(crate) fn describe_failure(&self) -> Option<String> {
        let error = self.outcome.error.as_ref()?;
        let place = match self.outcome.line {
            Some(line) => format!("line {line}: {error}\n  {line} | {}", one_line(&self.failed_line, MAX_QUOTED_LINE)),
            None => error.clone(),
        };
        Some(format!("{place}\n{}", describe_calls(&self.outcome.calls)))
    }

    fn succeed(&mut self, returned: Returned, attachments: Attachments, code: &str) {
        self.outcome.value = returned.value.map(|[value]| value);
        self.outcome.attachments = attachments.blocks;

        if self.outcome.value.is_none() && self.outcome.logs.is_empty() {
            self.warn("the script returned nothing; end it with `return VALUE` to get a value back".into());
        }
        if let Some(failure) = returned.unhandled {
            let place = line_in(&failure.stack, code).map(|line| format!(" on line {line}")).unwrap_or_default();
            self.warn(format!("nothing awaited or caught an error{place}: {}", failure.cause.describe("")));
        }
        if returned.unawaited > 0 {
            self.warn(format!(
                "the script returned before {} had ended, and those get only {} s more; `await` each call",
                count(returned.unawaited, "call"),
                GRACE_PERIOD.as_secs()
            ));
        }
        if self.is_outcome_unknown() {
            self.warn(format!("a call may or may not have had its effect. {}", describe_calls(&self.outcome.calls)));
        } else if returned.unawaited > 0 && self.outcome.calls.iter().any(|call| call.outcome == CallEffect::NotRun) {
            self.warn(format!("a call did not run. {}", describe_calls(&self.outcome.calls)));
        }
        if attachments.left_out > 0 {
            let attachments = count(attachments.left_out, "attachment");
            self.warn(format!(
                "left out {attachments} past the limit of {MAX_ATTACHMENTS}, or {} MiB",
                MAX_VALUE >> 20
            ));
        }
        if returned.left_out > 0 {
            let attachments = count(returned.left_out, "attachment");
            self.warn(format!(
                "left out {attachments}, such as images: they come only with a result that is returned whole"
            ));
        }
    }

    fn fail(&mut self, failure: &Failure, code: &str) {
        let line = match &failure.cause {
            Cause::Thrown(value) if failure.stack.is_empty() => line_that_throws(value, code),
            _ => line_in(&failure.stack, code),
        };
        self.failed_line = line.and_then(|line| code.lines().nth(line - 1)).unwrap_or_default().into();
        self.outcome.status = CodeStatus::Failure;
        self.outcome.error = Some(match &failure.cause {
            Cause::Syntax(_) if is_past_the_end(&failure.stack, code) => {
                "SyntaxError: the script ends too early; look for a bracket that is not closed, or one too many".into()
            }
            cause => cause.describe(&self.failed_line),
        });
        self.outcome.line = line;
    }

    fn warn(&mut self, warning: String) {
        self.outcome.warnings.push(warning);
    }
}

fn check_size(returned: Returned, limit: usize) -> Result<Returned, Failure> {
    let size = returned.value.as_ref().map_or(0, |[value]| value.as_bytes().len());
    if size > limit {
        let limit = limit >> 20;
        return Err(Failure::other(format!(
            "the script returned {size} bytes, past the limit of {limit} MiB; return less"
        )));
    }
    Ok(returned)
}

fn is_attachment(block: &Json) -> bool {
    let kind = block.get("type").and_then(|kind| kind.read::<String>().ok());
    kind.is_some_and(|kind| ATTACHMENT_TYPES.contains(&kind.as_str()))
}

fn describe_calls(calls: &[ScriptCall]) -> String {
    if calls.is_empty() {
        return "No call had run.".into();
    }

    let mut lines = vec!["Calls so far:".to_owned()];
    let (earlier, latest) = calls.split_at(calls.len().saturating_sub(MAX_LISTED_CALLS));
    if !earlier.is_empty() {
        lines.push(format!("  {} earlier: {}", earlier.len(), count_by_tool(earlier)));
    }
    for ScriptCall { tool, line, arguments, outcome } in latest {
        let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
        lines.push(format!("  {}: {tool} {arguments}{place}", word_for(*outcome)));
    }
    lines.join("\n")
}

fn count_by_tool(calls: &[ScriptCall]) -> String {
    let mut counts = Vec::new();
    for effect in EFFECTS {
        let mut tools: Vec<_> = calls.iter().filter(|call| call.outcome == effect).map(|call| &call.tool).collect();
        tools.sort();
        let same_tool = tools.chunk_by(|a, b| a == b);
        counts.extend(same_tool.map(|same| format!("{} of {} {}", same.len(), same[0], word_for(effect))));
    }
    one_line(&counts.join(", "), 2000)
}

fn word_for(effect: CallEffect) -> &'static str {
    match effect {
        CallEffect::Succeeded => "succeeded",
        CallEffect::Failed => "failed",
        CallEffect::NotRun => "not run",
        CallEffect::Unknown => "outcome unknown",
    }
}
