//! The calls of one script: each is looked up, sent through the door, and remembered for the report.

use clotho_gateway_core::{Access, script_names};
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::{CallEffect, ScriptCall};
use parking_lot::Mutex;

use super::messages::{Answer, Call};
use crate::script_calls::{CallFailed, MAX_VALUE, ScriptCalls, StepOutput, too_large};

const MAX_SHOWN_NAME: usize = 200;
const MAX_SHOWN_ARGUMENTS: usize = 80;
/// Far more is redacted than is shown, so that a secret which crosses the cut is still recognised.
const MAX_REDACTED_BYTES: usize = 4096;

pub(super) struct Calls<'a> {
    access: Access<'a>,
    sender: ScriptCalls<'a>,
    made: Mutex<Vec<ScriptCall>>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(access: Access<'a>) -> Self {
        Self { access, sender: ScriptCalls::new(access), made: Mutex::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.made.lock().len()
    }

    /// The call is counted at once, and starts when the future is polled.
    pub(super) fn start(&self, call: Call, line: Option<usize>) -> impl Future<Output = Answer> {
        let Call { id, path, arguments, .. } = call;
        let index = self.count();
        self.made.lock().push(ScriptCall {
            tool: one_line(&path.join("."), MAX_SHOWN_NAME),
            line,
            arguments: self.shorten(&arguments),
            outcome: CallEffect::NotRun,
        });

        async move {
            let result = self.send(index, &path, arguments).await;
            self.made.lock()[index].outcome =
                result.as_ref().map_or_else(|error| error.effect, |_| CallEffect::Succeeded);
            match result {
                Ok(output) if output.value.as_bytes().len() > MAX_VALUE => {
                    Answer::Error { id, error: format!("the call succeeded, but {}", too_large()) }
                }
                Ok(StepOutput { value, attachments }) => Answer::Value { id, value, attachments: attachments.blocks },
                Err(error) => Answer::Error { id, error: error.message },
            }
        }
    }

    pub(super) fn into_made(self) -> Vec<ScriptCall> {
        self.made.into_inner()
    }

    async fn send(&self, index: usize, path: &[String], arguments: Json) -> Result<StepOutput, CallFailed> {
        let tool = script_names::find(self.access, path).await.map_err(|error| self.sender.failure(&error))?;
        {
            // So it stays if the call is cancelled.
            let call = &mut self.made.lock()[index];
            call.outcome = CallEffect::Unknown;
            call.tool.clone_from(&tool.identity.dotted);
        }
        self.sender.call(&tool.id(), arguments).await
    }

    fn shorten(&self, arguments: &Json) -> String {
        let bytes = arguments.as_bytes();
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_REDACTED_BYTES)]);
        one_line(&self.access.session.redact(&head), MAX_SHOWN_ARGUMENTS)
    }
}
