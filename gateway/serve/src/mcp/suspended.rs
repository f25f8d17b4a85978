//! Calls that wait for a stateless client's answer.
//!
//! Such a client gets a question as a reply, and answers it with a new request. A legacy server asks in the middle of
//! a call, so that call is suspended here in between.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use clotho_shared::json::{Json, Object};
use clotho_shared::random_id;
use clotho_shared::rpc::RpcError;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::caller::{McpCaller, NotificationSink};
use super::request::Request;
use super::session::Outcome;

const STATE_PREFIX: &str = "clotho-parked-";
/// The name of the one question in `inputRequests`, and of its answer in `inputResponses`.
const INPUT_KEY: &str = "answer";
const MAX_SUSPENDED: usize = 256;
const RESUME_TIMEOUT: Duration = Duration::from_secs(1800);

pub(super) struct Question {
    request: Json,
    answer: oneshot::Sender<Json>,
}

impl Question {
    pub(super) async fn ask(questions: &mpsc::Sender<Self>, method: &str, params: Json) -> Option<Json> {
        let request = Object::default().with("method", Json::of(method)).with("params", params).to_json();
        let (sender, answer) = oneshot::channel();
        questions.send(Self { request, answer: sender }).await.ok()?;
        answer.await.ok()
    }
}

pub(super) struct ResumableCall {
    pub(super) work: BoxFuture<'static, Outcome>,
    pub(super) caller: Arc<McpCaller>,
    pub(super) questions: mpsc::Receiver<Question>,
}

impl ResumableCall {
    pub(super) fn new(mut caller: McpCaller, work: impl FnOnce(Arc<McpCaller>) -> BoxFuture<'static, Outcome>) -> Self {
        let (sender, questions) = mpsc::channel(1);
        caller.questions = Some(sender);
        let caller = Arc::new(caller);
        Self { work: work(caller.clone()), caller, questions }
    }
}

pub(super) enum Resumed {
    Running(ResumableCall),
    /// The request had no answer, so this reply asks again.
    StillAsking(Json),
}

struct Suspended {
    call: ResumableCall,
    question: Question,
    /// The timer ends with the entry, or a client that resumes often would pile timers up.
    _expiry: AbortOnDropHandle<()>,
}

/// The key is the `requestState` that the client was given.
#[derive(Default)]
pub(super) struct SuspendedCalls(Arc<Mutex<HashMap<String, Suspended>>>);

impl SuspendedCalls {
    /// `None` unless the request resumes a call that was suspended here.
    pub(super) fn state_of(request: &Request) -> Option<String> {
        request.params.text("requestState").filter(|state| state.starts_with(STATE_PREFIX))
    }

    pub(super) fn resume(&self, state: &str, request: &Request, sink: NotificationSink) -> Result<Resumed, RpcError> {
        let Some(Suspended { call, question, .. }) = self.0.lock().remove(state) else {
            return Err(RpcError::invalid_params("that call has ended or expired, and its outcome is unknown"));
        };
        let answers = request.params.get("inputResponses").and_then(Json::object);
        let Some(answer) = answers.and_then(|mut answers| answers.take(INPUT_KEY)) else {
            return self.suspend(call, question).map(Resumed::StillAsking);
        };

        *call.caller.sink.lock() = sink;
        _ = question.answer.send(answer);
        Ok(Resumed::Running(call))
    }

    pub(super) fn clear(&self) {
        // Dropping a call cancels it, which is done outside the lock.
        let calls = std::mem::take(&mut *self.0.lock());
        drop(calls);
    }

    pub(super) fn suspend(&self, call: ResumableCall, question: Question) -> Outcome {
        let mut calls = self.0.lock();
        if calls.len() >= MAX_SUSPENDED {
            let message = format!("{MAX_SUSPENDED} calls are already waiting for an answer, so this one was cancelled");
            return Err(RpcError::new(RpcError::INTERNAL, message));
        }

        let state = format!("{STATE_PREFIX}{}", random_id());
        let result = Object::default()
            .with("resultType", Json::of("input_required"))
            .with("inputRequests", Object::default().with(INPUT_KEY, question.request.clone()).to_json())
            .with("requestState", Json::of(&state));
        let expiry = self.start_expiry_timer(state.clone());
        calls.insert(state, Suspended { call, question, _expiry: expiry });
        Ok(result.to_json())
    }

    fn start_expiry_timer(&self, state: String) -> AbortOnDropHandle<()> {
        let calls = Arc::downgrade(&self.0);
        let expiry = async move {
            tokio::time::sleep(RESUME_TIMEOUT).await;
            if let Some(calls) = calls.upgrade() {
                let expired = calls.lock().remove(&state);
                drop(expired);
            }
        };
        AbortOnDropHandle::new(tokio::spawn(expiry.boxed()))
    }
}
