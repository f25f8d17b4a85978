//! A turn as an A2A task. What the model says is the task's one artifact.

use std::sync::Arc;
use std::time::Instant;

use clotho_shared::random_id;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use serde_json::{Value, json};

use crate::agent::progress::{Outcome, Piece, Progress, TurnEvent};
use crate::agent::store::Expires;

const ARTIFACT_ID: &str = "answer";

pub(super) struct Task {
    pub(super) id: String,
    pub(super) context_id: String,
    pub(super) progress: Arc<Progress>,
}

impl Task {
    /// The task as it is now.
    pub(super) fn to_json(&self) -> Value {
        let (status, text) = self.progress.read(|log| (self.status(log.outcome()), log.whole_text()));
        // Zil's clients read the first artifact of a completed task without a check.
        let has_artifact = !text.is_empty() || status["state"] == "completed";
        json!({
            "kind": "task",
            "id": self.id,
            "contextId": self.context_id,
            "status": status,
            "artifacts": Vec::from_iter(has_artifact.then(|| artifact(&text))),
            "history": [],
        })
    }

    /// Each change to the task from its start. The task itself is not sent, since Zil's client takes that for the end.
    pub(super) fn updates(
        self: Arc<Self>,
        pieces: impl Stream<Item = Piece> + Send + 'static,
    ) -> BoxStream<'static, Value> {
        let first = self.status_update(self.status(None), false);
        let mut has_text = false;
        let rest = pieces.flat_map(move |piece| futures::stream::iter(self.updates_for(piece, &mut has_text)));
        futures::stream::iter([first]).chain(rest).boxed()
    }

    fn updates_for(&self, piece: Piece, has_text: &mut bool) -> Vec<Value> {
        match piece {
            Piece::Event(TurnEvent::Text(text)) => {
                let append = std::mem::replace(has_text, true);
                vec![self.artifact_update(&text, append, false)]
            }
            Piece::Event(TurnEvent::ToolCall { tool, .. }) => {
                vec![self.status_update(self.status_saying("working", &format!("Calling {tool}")), false)]
            }
            Piece::Event(TurnEvent::ToolResult { .. }) => Vec::new(),
            Piece::End(outcome) => {
                let last_chunk = has_text.then(|| self.artifact_update("", true, true));
                last_chunk.into_iter().chain([self.status_update(self.status(Some(&outcome)), true)]).collect()
            }
        }
    }

    fn status(&self, outcome: Option<&Outcome>) -> Value {
        match outcome {
            None => json!({"state": "working"}),
            Some(Outcome::Answered) => json!({"state": "completed"}),
            Some(Outcome::Truncated) => self.status_saying("completed", "the answer was cut at the model's limit"),
            Some(Outcome::Refused) => self.status_saying("rejected", "the model refused to answer"),
            Some(Outcome::Cancelled) => json!({"state": "canceled"}),
            Some(Outcome::Failed(error)) => self.status_saying("failed", &error.message),
        }
    }

    fn status_saying(&self, state: &str, text: &str) -> Value {
        let message = json!({
            "kind": "message",
            "role": "agent",
            "messageId": random_id(),
            "taskId": self.id,
            "contextId": self.context_id,
            "parts": text_parts(text),
        });
        json!({"state": state, "message": message})
    }

    fn status_update(&self, status: Value, is_final: bool) -> Value {
        json!({"kind": "status-update", "taskId": self.id, "contextId": self.context_id, "status": status, "final": is_final})
    }

    fn artifact_update(&self, text: &str, append: bool, is_last: bool) -> Value {
        json!({
            "kind": "artifact-update",
            "taskId": self.id,
            "contextId": self.context_id,
            "artifact": artifact(text),
            "append": append,
            "lastChunk": is_last,
        })
    }
}

impl Expires for Task {
    fn idle_since(&self) -> Option<Instant> {
        self.progress.read(|log| log.ended.as_ref().map(|(_, at)| *at))
    }
}

fn artifact(text: &str) -> Value {
    json!({"artifactId": ARTIFACT_ID, "parts": text_parts(text)})
}

fn text_parts(text: &str) -> Value {
    json!([{"kind": "text", "text": text}])
}
