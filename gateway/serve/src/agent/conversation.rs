//! One of Zil's sessions, or one of A2A's contexts. It takes one turn at a time.

use std::time::Instant;

use clotho_gateway_engine::ops::AgentChat;
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::responses::ApiError;
use super::store::Expires;

pub(super) struct Conversation(Mutex<State>);

enum State {
    Idle { chat: Box<AgentChat>, since: Instant },
    InTurn(CancellationToken),
}

impl Default for Conversation {
    fn default() -> Self {
        Self(Mutex::new(State::Idle { chat: Box::default(), since: Instant::now() }))
    }
}

impl Conversation {
    /// Lends its chat to a turn, which must give it back with [`Self::end_turn`].
    pub(super) fn begin_turn(&self, cancel: &CancellationToken) -> Result<Box<AgentChat>, ApiError> {
        let mut state = self.0.lock();
        let State::Idle { chat, .. } = &mut *state else {
            let message = "this conversation is in the middle of a turn; wait for it, or cancel it";
            return Err(ApiError::busy(StatusCode::CONFLICT, message));
        };
        let chat = std::mem::take(chat);
        *state = State::InTurn(cancel.clone());
        Ok(chat)
    }

    pub(super) fn end_turn(&self, chat: Box<AgentChat>) {
        *self.0.lock() = State::Idle { chat, since: Instant::now() };
    }

    /// Returns whether it was in a turn.
    pub(super) fn cancel_turn(&self) -> bool {
        let State::InTurn(cancel) = &*self.0.lock() else { return false };
        cancel.cancel();
        true
    }
}

impl Expires for Conversation {
    fn idle_since(&self) -> Option<Instant> {
        match *self.0.lock() {
            State::Idle { since, .. } => Some(since),
            State::InTurn(_) => None,
        }
    }
}
