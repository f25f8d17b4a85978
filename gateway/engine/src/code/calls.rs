//! The calls of one script: each is looked up, sent through the door, and remembered for the report.

use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Verdict};
use clotho_gateway_core::{Access, script_names};
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use clotho_shared::wire::{CallEffect, ScriptCall};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::messages::{Answer, Call};
use super::questions::Questions;
use crate::script_calls::{Approver, CallFailed, MAX_VALUE, ScriptCalls, StepOutput, too_large};

const MAX_SHOWN_NAME: usize = 200;
const MAX_SHOWN_ARGUMENTS: usize = 80;
/// Far more is redacted than is shown, so that a secret which crosses the cut is still recognised.
const MAX_REDACTED_BYTES: usize = 4096;

pub(super) struct Calls<'a> {
    access: Access<'a>,
    sender: ScriptCalls<'a>,
    made: Mutex<Vec<ScriptCall>>,
    questions: Questions,
    script_failed: CancellationToken,
}

/// One of them, by its position.
struct OneCall<'a> {
    calls: &'a Calls<'a>,
    index: usize,
}

impl<'a> Calls<'a> {
    pub(super) fn new(access: Access<'a>) -> Self {
        Self {
            access,
            sender: ScriptCalls::new(access),
            made: Mutex::default(),
            questions: Questions::default(),
            script_failed: CancellationToken::new(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.made.lock().len()
    }

    /// The call is counted at once, and starts when the future is polled.
    pub(super) fn start(&self, call: Call, path: Vec<String>, line: Option<usize>) -> impl Future<Output = Answer> {
        let Call { id, arguments, .. } = call;
        let index = self.count();
        self.made.lock().push(ScriptCall {
            tool: one_line(&path.join("."), MAX_SHOWN_NAME),
            line,
            arguments: self.shorten(&arguments),
            outcome: CallEffect::NotRun,
        });

        async move {
            let call = OneCall { calls: self, index };
            let result = tokio::select! {
                biased;
                result = call.send(&path, arguments) => result,
                withdrawn = call.until_withdrawn() => Err(withdrawn),
            };
            call.set_outcome(result.as_ref().map_or_else(|error| error.effect, |_| CallEffect::Succeeded));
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

    /// Ends the calls that still wait for the user or for a server, so that nobody is asked for a script that has failed.
    pub(super) fn withdraw_unsent(&self) {
        self.script_failed.cancel();
    }

    fn shorten(&self, arguments: &Json) -> String {
        let bytes = arguments.as_bytes();
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_REDACTED_BYTES)]);
        one_line(&self.access.session.redact(&head), MAX_SHOWN_ARGUMENTS)
    }
}

impl OneCall<'_> {
    async fn send(&self, path: &[String], arguments: Json) -> Result<StepOutput, CallFailed> {
        let Calls { access, sender, made, .. } = self.calls;
        let tool = script_names::find(*access, path).await.map_err(|error| sender.failure(&error))?;
        made.lock()[self.index].tool.clone_from(&tool.identity.dotted);

        // So it stays if the call is cancelled.
        self.set_outcome(CallEffect::Unknown);
        Ok(StepOutput::of(&sender.request_through(Some(self), &tool.id(), arguments).await?))
    }

    async fn until_withdrawn(&self) -> CallFailed {
        self.calls.script_failed.cancelled().await;
        let was_sent = self.calls.made.lock()[self.index].outcome != CallEffect::NotRun;
        if was_sent {
            std::future::pending::<()>().await;
        }
        CallFailed { message: "the script has failed".into(), effect: CallEffect::NotRun }
    }

    fn set_outcome(&self, outcome: CallEffect) {
        self.calls.made.lock()[self.index].outcome = outcome;
    }
}

#[async_trait]
impl Approver for OneCall<'_> {
    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        self.set_outcome(CallEffect::NotRun);
        let verdict = self.calls.questions.ask(self.calls.access.caller, approval).await;
        if verdict == Verdict::Allowed {
            self.set_outcome(CallEffect::Unknown);
        }
        verdict
    }
}
