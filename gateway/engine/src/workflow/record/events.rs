//! The events of a run that are the same for its own client and for a follower.

use std::time::Duration;

use clotho_shared::wire::{EventKind, RunEnding, RunEvent, RunState, Tokens};
use serde_json::{Value, json};

use super::output::{Output, Part, StepOutcome};
use crate::workflow::RunObserver;

/// How a run ended.
pub(crate) struct Conclusion {
    pub(crate) id: String,
    pub(crate) status: RunState,
    pub(crate) error: Option<String>,
    pub(crate) tokens: Tokens,
    pub(crate) elapsed: Duration,
    /// The steps whose output is the run's.
    pub(crate) parts: Vec<Part>,
}

impl Conclusion {
    /// The last event and the reply each have a copy of the output, so each waits until the one before has been sent.
    pub(crate) async fn report(self, observer: &dyn RunObserver) -> RunEnding {
        let Self { id, status, error, tokens, elapsed, parts } = self;
        let output = Output::of_parts(parts);

        observer.ready().await;
        output.run_sized(|| {
            let mut data = json!({"status": status});
            if !observer.omits_outputs() {
                data["answer"] = output.content().into();
                data["result"] = output.result();
            }
            let end = RunEvent::new(EventKind::WorkflowEnd, data).took(elapsed);
            observer.show(RunEvent { run_id: id.clone(), tokens: Some(tokens), error: error.clone(), ..end });
        });

        observer.ready().await;
        let result = if observer.omits_outputs() { Value::Null } else { output.result() };
        RunEnding { id, status, answer: output.content(), result, error }
    }
}

/// Whether the event cannot be rebuilt from the run's file.
pub(crate) fn is_live(event: &RunEvent) -> bool {
    matches!(event.kind, EventKind::Message | EventKind::Output | EventKind::AgentTurn | EventKind::ToolCall)
}

pub(crate) fn workflow_start(name: &str, data: Value) -> RunEvent {
    RunEvent { message: Some(name.into()), ..RunEvent::new(EventKind::WorkflowStart, data) }
}

pub(crate) fn step_end(step: &StepOutcome, omit_output: bool) -> RunEvent {
    let record = &step.record;
    let event = match record.status {
        RunState::Completed if omit_output => RunEvent::new(EventKind::StepEnd, json!({})),
        RunState::Completed => {
            // `json!` would copy these.
            let fields = [("content", step.output.content().into()), ("result", step.output.result())];
            RunEvent::new(EventKind::StepEnd, Value::from_iter(fields))
        }
        RunState::Skipped => RunEvent::new(EventKind::StepSkipped, json!({"reason": record.error})),
        status => {
            let data = json!({"status": status, "onError": record.on_error});
            RunEvent { error: record.error.clone(), ..RunEvent::new(EventKind::Error, data) }
        }
    };
    let event = event.took(Duration::from_millis(record.duration_ms));
    RunEvent { agent: record.agent.clone(), tokens: Some(record.tokens), ..event }
}
