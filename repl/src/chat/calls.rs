//! The tool calls that are running: their rows in the live area, and what each leaves on the screen.

use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{ToolCall, ToolCallStatus, ToolCallUpdate};
use clotho_shared::wire::{LIVE_OUTPUT, PARENT_CALL};

use super::call_text::{self, Detail};
use super::excerpt::fit_into;
use super::screen::output_of;
use crate::terminal;
use crate::terminal::line::{DIM, GREEN, Line, PLAIN, RED, prefixed};
use crate::terminal::output::lines_of;

/// The lines of output under a running call, and under all of them together.
const LIVE_LINES: usize = 5;
const ALL_LIVE_LINES: usize = 10;
const TITLE_ROWS: usize = 3;
/// The room for a time such as ` (999 ms)`, so that a title breaks in the same place whatever the time is.
const TIME_WIDTH: usize = 9;
const WIDTH_IN_A_FILE: usize = 400;
const MIN_WIDTH: usize = 10;

#[derive(Default)]
pub(super) struct Calls {
    /// In the order they began, but with a sub-agent's calls after the call that started it.
    running: Vec<Call>,
    /// The sub-agents under whose titles the last rows were printed.
    headings: Vec<String>,
}

struct Call {
    id: String,
    /// The calls of the sub-agents that it belongs to, outermost first.
    parents: Vec<String>,
    tool: String,
    title: Line,
    began: Instant,
    detail: Detail,
    /// The end of a command's output so far, or a server's progress.
    output: Vec<Line>,
}

impl Calls {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn begin(&mut self, call: &ToolCall) {
        let parent_id = call.meta.as_ref().and_then(|meta| meta.get(PARENT_CALL)?.as_str());
        let parent = parent_id.and_then(|id| self.position(id)).map(|index| &self.running[index]);
        let parents: Vec<_> = parent.iter().flat_map(|call| call.parents.iter().chain([&call.id])).cloned().collect();

        let is_family = |other: &Call| parent_id.is_some_and(|id| other.id == id || other.belongs_to(id));
        let place = self.running.iter().rposition(is_family).map_or(self.running.len(), |last| last + 1);
        let call = Call {
            id: call.tool_call_id.to_string(),
            detail: if parents.is_empty() { Detail::Usual } else { Detail::ChangesOnly },
            parents,
            tool: call.title.clone(),
            title: call_text::title(&call.title, call.raw_input.as_ref().unwrap_or_default()),
            began: Instant::now(),
            output: Vec::new(),
        };
        self.running.insert(place, call);
    }

    pub(super) fn set_output(&mut self, update: &ToolCallUpdate) {
        let Some(index) = self.position(&update.tool_call_id.0) else { return };
        let is_command = update.meta.as_ref().is_some_and(|meta| meta.contains_key(LIVE_OUTPUT));
        let lines = lines_of(output_of(update).unwrap_or_default());
        self.running[index].output = last(&lines, if is_command { LIVE_LINES } else { 1 }).into();
    }

    /// Returns the rows that the call leaves on the screen.
    pub(super) fn end(&mut self, update: &ToolCallUpdate, shows_time: bool) -> Vec<Line> {
        let Some(call) = self.remove(&update.tool_call_id.0) else { return Vec::new() };
        let has_failed = update.fields.status == Some(ToolCallStatus::Failed);
        let mark = if has_failed { Line::new("✗", RED) } else { Line::new("✓", GREEN) };
        let time = shows_time.then(|| terminal::duration(call.began.elapsed()));

        let result = call_text::result(&call.tool, update, call.detail, call.room());
        [self.headings_for(&call), call.title_rows(&mark, time.as_deref(), TITLE_ROWS), call.under(&result)].concat()
    }

    /// Ends a call that is not to be shown.
    pub(super) fn forget(&mut self, update: &ToolCallUpdate) {
        self.remove(&update.tool_call_id.0);
    }

    /// Returns the rows for the calls that a turn has left unfinished.
    pub(super) fn abandon(&mut self) -> Vec<Line> {
        let rows_of = |call: &Call| {
            let title = call.title_rows(&Line::new("✗", RED), Some("interrupted"), TITLE_ROWS);
            [title, call.under(&call_text::command_tail(&call.output, call.room()))].concat()
        };
        std::mem::take(self).running.iter().flat_map(rows_of).collect()
    }

    /// A diff that the user was asked about is not shown again.
    pub(super) fn note_question(&mut self, question: &ToolCallUpdate) {
        let has_diff = question.fields.content.as_ref().is_some_and(|content| !content.is_empty());
        if let Some(index) = self.position(&question.tool_call_id.0).filter(|_| has_diff) {
            self.running[index].detail = Detail::DiffSeen;
        }
    }

    /// The time that the user takes to answer a question is not a call's.
    pub(super) fn discount(&mut self, wait: Duration) {
        for call in &mut self.running {
            call.began += wait;
        }
    }

    pub(super) fn live_rows(&self, spinner: &Line) -> Vec<Line> {
        let with_output = self.running.iter().filter(|call| !call.output.is_empty()).count();
        let height = (ALL_LIVE_LINES / with_output.max(1)).clamp(1, LIVE_LINES);

        let rows_of = |call: &Call| {
            let output: Vec<_> = last(&call.output, height).iter().map(|line| line.clone().cut(call.room())).collect();
            [call.title_rows(spinner, waited(call.began).as_deref(), 1), call.under(&output)].concat()
        };
        self.running.iter().flat_map(rows_of).collect()
    }

    /// The titles to print so that a call stands under its sub-agent, when several take turns.
    fn headings_for(&mut self, call: &Call) -> Vec<Line> {
        let printed = self.headings.iter().zip(&call.parents).take_while(|(a, b)| a == b).count();
        self.headings.clone_from(&call.parents);

        let parents = call.parents[printed..].iter().filter_map(|id| self.position(id));
        parents.flat_map(|index| self.running[index].title_rows(&Line::new("•", DIM), None, 1)).collect()
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.running.iter().position(|call| call.id == id)
    }

    /// A sub-agent's calls end with it.
    fn remove(&mut self, id: &str) -> Option<Call> {
        let call = self.running.remove(self.position(id)?);
        self.running.retain(|other| !other.belongs_to(id));
        Some(call)
    }
}

impl Call {
    fn belongs_to(&self, id: &str) -> bool {
        self.parents.iter().any(|parent| parent == id)
    }

    fn indent(&self) -> Line {
        Line::spaces(2 * self.parents.len())
    }

    /// The width that is left for its output.
    fn room(&self) -> usize {
        let width = terminal::stderr_width().unwrap_or(WIDTH_IN_A_FILE);
        width.saturating_sub(self.indent().width() + 4).max(MIN_WIDTH)
    }

    /// The title is cut so that the remark after it always shows.
    fn title_rows(&self, mark: &Line, remark: Option<&str>, height: usize) -> Vec<Line> {
        let remark = Line::new(&remark.map(|remark| format!(" ({remark})")).unwrap_or_default(), DIM);
        let width = self.room() + 2;
        let height = if terminal::stderr_width().is_some() { height } else { 1 };

        let beside_remark = width.saturating_sub(if remark.is_blank() { 0 } else { remark.width().max(TIME_WIDTH) });

        let mut rows = fit_into(&self.title, width, height);
        let end = rows.pop().unwrap_or_default();
        if end.width() > beside_remark && rows.len() + 1 < height {
            rows.extend([end, Line::new(remark.render(false).trim_start(), DIM)]);
        } else {
            rows.push(end.cut(beside_remark).join(&remark));
        }
        prefixed(&rows, &self.indent().join(mark).with(" ", PLAIN), &self.indent().with("  ", PLAIN))
    }

    fn under(&self, rows: &[Line]) -> Vec<Line> {
        let margin = self.indent().with("  │ ", DIM);
        prefixed(rows, &margin, &margin)
    }
}

/// How long something has taken so far, once that is a second or more.
pub(super) fn waited(since: Instant) -> Option<String> {
    match since.elapsed().as_secs() {
        0 => None,
        seconds @ 1..60 => Some(format!("{seconds} s")),
        seconds => Some(format!("{} min {} s", seconds / 60, seconds % 60)),
    }
}

fn last(lines: &[Line], count: usize) -> &[Line] {
    &lines[lines.len().saturating_sub(count)..]
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn sub_agents_that_take_turns_each_keep_their_calls() {
        let mut calls = Calls::default();
        for (id, parent) in [("a", ""), ("b", ""), ("a1", "a"), ("b1", "b"), ("a2", "a"), ("a3", "a")] {
            calls.begin(&from_value(json!({"toolCallId": id, "title": id, "_meta": {PARENT_CALL: parent}})).unwrap());
        }
        let texts = |rows: Vec<Line>| rows.iter().map(|row| row.render(false)).collect::<Vec<_>>().join("|");
        calls.discount(Duration::from_secs(3600));
        assert_eq!(texts(calls.live_rows(&Line::new("*", PLAIN))), "* a|  * a1|  * a2|  * a3|* b|  * b1");

        let end = |id| calls.end(&from_value(json!({"toolCallId": id, "status": "completed"})).unwrap(), false);
        let rows = ["a1", "a2", "b1", "a3", "a"].map(end).concat();
        assert_eq!(texts(rows), "• a|  ✓ a1|  ✓ a2|• b|  ✓ b1|• a|  ✓ a3|✓ a");
    }
}
