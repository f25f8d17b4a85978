//! Hands each message from a server to the request that it belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::Fault;
use crate::caller::CallerId;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;

const MAX_IN_FLIGHT: usize = 4096;
/// Messages that wait for a slow caller. More are dropped rather than stall the other callers.
const BACKLOG: usize = 256;

pub(super) struct Mux {
    state: Mutex<State>,
    unclaimed: flume::Sender<Message>,
    ended: CancellationToken,
    answered: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: BTreeMap<u64, Waiter>,
    /// Why no more requests are taken.
    end: Option<String>,
}

struct Waiter {
    caller: Option<CallerId>,
    reply: oneshot::Sender<Result<Json, Fault>>,
    asides: flume::Sender<Message>,
}

/// A request's place in the mux, given up when dropped.
pub(super) struct Ticket {
    pub(super) id: u64,
    pub(super) reply: oneshot::Receiver<Result<Json, Fault>>,
    /// Progress, logs and the server's own requests. Most calls have none, and flume's channel is cheap until used.
    pub(super) asides: flume::Receiver<Message>,
    mux: Arc<Mux>,
}

impl Mux {
    /// Also returns the messages that belong to no request.
    pub(super) fn new() -> (Arc<Self>, flume::Receiver<Message>) {
        let (unclaimed, receiver) = flume::bounded(BACKLOG);
        let mux = Self { state: Mutex::default(), unclaimed, ended: CancellationToken::new(), answered: Notify::new() };
        (Arc::new(mux), receiver)
    }

    pub(super) fn ticket(self: &Arc<Self>, caller: Option<CallerId>) -> Result<Ticket, Fault> {
        let ((reply_sender, reply), (aside_sender, asides)) = (oneshot::channel(), flume::bounded(BACKLOG));
        let mut state = self.state.lock();
        if let Some(reason) = &state.end {
            return Err(Fault::NotSent(reason.clone()));
        }
        if state.waiting.len() >= MAX_IN_FLIGHT {
            return Err(Fault::Unusable(format!(
                "it has the limit of {MAX_IN_FLIGHT} calls in flight; try again later"
            )));
        }
        state.last_id += 1;
        let id = state.last_id;
        state.waiting.insert(id, Waiter { caller, reply: reply_sender, asides: aside_sender });
        Ok(Ticket { id, reply, asides, mux: self.clone() })
    }

    /// Takes a message from the server. `origin` is the request on whose stream it came, if any.
    pub(super) fn receive(&self, message: Message, origin: Option<u64>) {
        let owner = match message {
            Message::Response { id, outcome } => {
                if let Some(id) = own_id(&id).or(origin.filter(|_| outcome.is_err())) {
                    self.settle(id, outcome.map_err(Fault::Rpc));
                }
                return;
            }
            Message::Notification { ref method, ref params } => match method.as_str() {
                "notifications/progress" => {
                    let token = params.object().and_then(|params| own_id(params.get("progressToken")?));
                    token.and_then(|id| self.asides_of(Some(id)))
                }
                "notifications/message" => self.asides_of(origin),
                _ => None,
            },
            Message::Request { ref method, .. } if method == "ping" => None,
            Message::Request { .. } => self.asides_of(origin),
        };
        _ = owner.as_ref().unwrap_or(&self.unclaimed).try_send(message);
    }

    /// Gives a question to another call of the same caller, if there is one.
    pub(super) fn hand_over(&self, question: Message, caller: Option<CallerId>) {
        let state = self.state.lock();
        let heir = state.waiting.values().find(|waiter| waiter.caller.is_some() && waiter.caller == caller);
        _ = heir.map_or(&self.unclaimed, |heir| &heir.asides).try_send(question);
    }

    pub(super) fn settle(&self, id: u64, outcome: Result<Json, Fault>) {
        let waiter = self.state.lock().waiting.remove(&id);
        if let Some(waiter) = waiter {
            _ = waiter.reply.send(outcome);
        }
    }

    pub(super) fn is_waiting_for(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    /// Takes no more requests, and lets those in flight finish.
    pub(super) fn retire(&self, reason: impl Into<String>) {
        self.state.lock().end.get_or_insert_with(|| reason.into());
        self.ended.cancel();
    }

    /// Takes no more requests, and fails those in flight.
    pub(super) fn close(&self, reason: &str) {
        self.retire(reason);
        let waiting = std::mem::take(&mut self.state.lock().waiting);
        for waiter in waiting.into_values() {
            _ = waiter.reply.send(Err(Fault::Lost(reason.into())));
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().end.is_some()
    }

    pub(super) async fn ended(&self) -> String {
        self.ended.cancelled().await;
        self.state.lock().end.clone().unwrap_or_default()
    }

    pub(super) fn has_callers(&self) -> bool {
        self.has_more_calls_than(0)
    }

    pub(super) fn has_more_calls_than(&self, count: usize) -> bool {
        self.state.lock().waiting.values().filter(|waiter| waiter.caller.is_some()).nth(count).is_some()
    }

    pub(super) async fn drained(&self) {
        loop {
            let answered = self.answered.notified();
            if !self.has_callers() {
                return;
            }
            answered.await;
        }
    }

    /// Where an aside goes. On a pipe nothing says which request it is about, so it has an owner
    /// only while every call in flight is one caller's.
    fn asides_of(&self, origin: Option<u64>) -> Option<flume::Sender<Message>> {
        let state = self.state.lock();
        let mut calls = state.waiting.iter().filter(|(_, waiter)| waiter.caller.is_some());
        let owner = match origin {
            Some(id) => state.waiting.get(&id).filter(|waiter| waiter.caller.is_some())?,
            None => {
                let (_, newest) = calls.next_back()?;
                calls.all(|(_, waiter)| waiter.caller == newest.caller).then_some(newest)?
            }
        };
        Some(owner.asides.clone())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.mux.state.lock();
        state.waiting.remove(&self.id);
        if state.end.is_some() {
            self.mux.answered.notify_waiters();
        }
    }
}

/// Some servers send a number back as a string.
fn own_id(id: &Json) -> Option<u64> {
    std::str::from_utf8(id.as_bytes()).ok()?.trim_matches('"').parse().ok()
}
