//! One call that goes on in the background. A client knows it as a task of either protocol version, or by an id for
//! `wait_for_result`.

use std::time::{Duration, SystemTime};

use clotho_gateway_base::caller::TASK_STATUS;
use clotho_shared::json::{Json, Object};
use clotho_shared::random_id;
use clotho_shared::rpc::tasks::{TaskStatus, with_related_task};
use clotho_shared::text::one_line;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::caller::NotificationSink;
use super::session::Outcome;

pub(super) const MAX_LIFETIME: Duration = Duration::from_hours(24);
/// A client must have the time to poll for a result.
const MIN_KEEP: Duration = Duration::from_secs(5);

pub(super) struct Task {
    pub(super) id: String,
    pub(super) created: SystemTime,
    /// How long the outcome is kept, from the call's end.
    pub(super) keep_result: Duration,
    /// Cancelled once the call has an outcome, which stops it if it still runs.
    pub(super) ended: CancellationToken,
    pub(super) state: watch::Sender<State>,
    pub(super) sink: Mutex<Option<NotificationSink>>,
}

pub(super) struct State {
    pub(super) updated: SystemTime,
    pub(super) message: Option<String>,
    pub(super) ending: Option<Ending>,
    /// Whether the client has been sent the outcome.
    pub(super) is_fetched: bool,
    questions: Vec<OpenQuestion>,
}

#[derive(Clone)]
pub(super) enum Ending {
    Finished(Outcome),
    Cancelled,
}

pub(super) struct OpenQuestion {
    key: String,
    pub(super) method: String,
    pub(super) params: Json,
    /// `None` once it has been sent to a client of the legacy protocol.
    answer: Option<oneshot::Sender<Outcome>>,
}

impl State {
    pub(super) fn status(&self) -> TaskStatus {
        match &self.ending {
            Some(Ending::Finished(Ok(_))) => TaskStatus::Completed,
            Some(Ending::Finished(Err(_))) => TaskStatus::Failed,
            Some(Ending::Cancelled) => TaskStatus::Cancelled,
            None if self.questions.is_empty() => TaskStatus::Working,
            None => TaskStatus::InputRequired,
        }
    }

    /// The open questions, as a stateless client gets them.
    pub(super) fn input_requests(&self) -> Json {
        let as_member = |question: &OpenQuestion| {
            let request = Object::default().with("method", Json::of(&question.method));
            (question.key.clone(), request.with("params", question.params.clone()).to_json())
        };
        Object::from_iter(self.questions.iter().map(as_member)).to_json()
    }

    pub(super) fn has_unsent_question(&self) -> bool {
        self.questions.iter().any(|question| question.answer.is_some())
    }

    pub(super) fn result_size(&self) -> usize {
        self.ending.as_ref().map_or(0, Ending::size)
    }
}

impl Ending {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Finished(Ok(result)) => result.as_bytes().len(),
            Self::Finished(Err(error)) => {
                error.message.len() + error.data.as_ref().map_or(0, |data| data.as_bytes().len())
            }
            Self::Cancelled => 0,
        }
    }
}

impl Task {
    pub(super) fn new(keep_result: Duration, sink: Option<NotificationSink>) -> Self {
        let created = SystemTime::now();
        let state = State { updated: created, message: None, ending: None, is_fetched: false, questions: Vec::new() };
        Self {
            id: random_id(),
            created,
            keep_result: keep_result.clamp(MIN_KEEP, MAX_LIFETIME),
            ended: CancellationToken::new(),
            state: watch::Sender::new(state),
            sink: Mutex::new(sink),
        }
    }

    /// Returns whether this is its ending, since only the first one counts.
    pub(super) fn end(&self, ending: Ending) -> bool {
        let is_first = self.change(|state| {
            state.ending = Some(ending);
            state.message = None;
        });
        *self.sink.lock() = None;
        self.ended.cancel();
        is_first
    }

    /// Its ending, to be sent to the client. It stays, in case that reply is lost.
    pub(super) fn fetch(&self) -> Option<Ending> {
        let ending = self.state.borrow().ending.clone()?;
        self.state.send_modify(|state| state.is_fetched = true);
        Some(ending)
    }

    pub(super) fn notify(&self, method: &str, params: Json) {
        if [TASK_STATUS, "notifications/progress"].contains(&method)
            && let Some(message) = params.object().and_then(|params| params.text("message"))
            && let message = one_line(&message, 1000)
            && self.state.borrow().message.as_ref() != Some(&message)
        {
            self.change(|state| state.message = Some(message));
        }
        if let Some(sink) = &mut *self.sink.lock() {
            sink.send(method, with_related_task(params, Json::of(&self.id)));
        }
    }

    /// Keeps a question until the client comes for it, and returns the answer.
    pub(super) async fn ask(&self, method: &str, params: Json) -> Option<Outcome> {
        let key = random_id();
        let (sender, answer) = oneshot::channel();
        let question = OpenQuestion { key: key.clone(), method: method.into(), params, answer: Some(sender) };
        self.change(|state| state.questions.push(question));

        let _withdraw = Withdraw { task: self, key };
        answer.await.ok()
    }

    /// Takes a stateless client's `inputResponses`. Those to no open question are ignored.
    pub(super) fn answer(&self, responses: &Json) {
        self.change(|state| {
            for (key, response) in responses.members() {
                let question = state.questions.extract_if(.., |question| question.key == key).next();
                if let Some(sender) = question.and_then(|question| question.answer) {
                    _ = sender.send(Ok(response));
                }
            }
        });
    }

    /// The method and parameters of a question for a client of the legacy protocol, and where its answer goes.
    pub(super) fn take_unsent_question(&self) -> Option<(String, Json, oneshot::Sender<Outcome>)> {
        let mut taken = None;
        self.state.send_if_modified(|state| {
            taken = state.questions.iter_mut().find_map(|question| {
                let answer = question.answer.take()?;
                Some((question.method.clone(), question.params.clone(), answer))
            });
            false
        });
        taken
    }

    /// A task that has ended never changes. Returns whether this one did.
    fn change(&self, edit: impl FnOnce(&mut State)) -> bool {
        self.state.send_if_modified(|state| {
            let is_running = state.ending.is_none();
            if is_running {
                edit(state);
                state.updated = SystemTime::now();
            }
            is_running
        })
    }
}

/// Removes a question that has been answered, or that its server no longer waits for.
struct Withdraw<'a> {
    task: &'a Task,
    key: String,
}

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.task.state.send_modify(|state| state.questions.retain(|question| question.key != self.key));
    }
}
