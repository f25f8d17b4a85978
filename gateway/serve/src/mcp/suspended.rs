//! A stateless client is asked things by a reply, and answers with a new request. When it is an
//! older server that asks, in the middle of a call, that call is parked here meanwhile.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::caller::{McpCaller, NotificationSink};
use super::request::Request;
use super::session::Outcome;

const STATE_PREFIX: &str = "clotho-parked-";
const KEY: &str = "answer";
const MAX_PARKED: usize = 256;
const RESUME_TIMEOUT: Duration = Duration::from_secs(1800);

pub(super) struct Question {
    request: Json,
    asker: oneshot::Sender<Json>,
}

impl Question {
    pub(super) async fn ask(questions: &mpsc::Sender<Self>, method: &str, params: Json) -> Option<Json> {
        let (request, (asker, answer)) =
            (Object::default().with("method", Json::of(method)).with("params", params).to_json(), oneshot::channel());
        questions.send(Self { request, asker }).await.ok()?;
        answer.await.ok()
    }
}

pub(super) struct Unfinished {
    pub(super) work: BoxFuture<'static, Outcome>,
    pub(super) caller: Arc<McpCaller>,
    pub(super) questions: mpsc::Receiver<Question>,
}

struct Suspended {
    call: Unfinished,
    question: Question,
    /// The timer ends with the entry, or a client that resumes often would pile timers up.
    _expiry: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(super) struct SuspendedCalls(Arc<Mutex<HashMap<String, Suspended>>>);

impl SuspendedCalls {
    /// Runs a call to its end, or to its next question.
    pub(super) async fn drive(&self, mut call: Unfinished) -> Outcome {
        tokio::select! {
            biased;
            outcome = &mut call.work => outcome,
            Some(question) = call.questions.recv() => self.park(call, question),
        }
    }

    /// `None` unless the request comes back to a call that was parked.
    pub(super) fn state_in(request: &Request) -> Option<String> {
        request.params.text("requestState").filter(|state| state.starts_with(STATE_PREFIX))
    }

    pub(super) async fn resume(&self, state: &str, request: &Request, sink: NotificationSink) -> Outcome {
        let parked = self.0.lock().remove(state);
        let Suspended { call, question, .. } = parked
            .ok_or_else(|| RpcError::invalid_params("that call has ended or expired, and its outcome is unknown"))?;
        let Some(answer) =
            request.params.get("inputResponses").and_then(Json::object).and_then(|mut answers| answers.take(KEY))
        else {
            return self.park(call, question);
        };
        *call.caller.sink.lock() = sink;
        _ = question.asker.send(answer);
        self.drive(call).await
    }

    pub(super) fn clear(&self) {
        let parked = std::mem::take(&mut *self.0.lock());
        drop(parked);
    }

    fn park(&self, call: Unfinished, question: Question) -> Outcome {
        let (mut parked, state) = (self.0.lock(), format!("{STATE_PREFIX}{}", uuid::Uuid::new_v4().simple()));
        if parked.len() >= MAX_PARKED {
            return Err(RpcError::new(
                RpcError::INTERNAL,
                format!("{MAX_PARKED} calls already wait for an answer, so this one was cancelled"),
            ));
        }
        let result = Object::default()
            .with("resultType", Json::of("input_required"))
            .with("inputRequests", Object::default().with(KEY, question.request.clone()).to_json())
            .with("requestState", Json::of(&state));
        let lot = Arc::downgrade(&self.0);
        let key = state.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(RESUME_TIMEOUT).await;
            drop(lot.upgrade().and_then(|lot| lot.lock().remove(&key)));
        });
        parked.insert(state, Suspended { call, question, _expiry: AbortOnDropHandle::new(expiry) });
        Ok(result.to_json())
    }
}
