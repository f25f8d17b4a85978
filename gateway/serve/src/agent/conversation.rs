//! One of Zil's sessions, or one of A2A's contexts. It takes one turn at a time.

use std::sync::Arc;
use std::time::Instant;

use clotho_gateway_engine::ops::AgentChat;
use http::StatusCode;
use parking_lot::Mutex;

use super::progress::Progress;
use super::responses::ApiError;
use super::store::Expires;

pub(super) struct Conversation(Mutex<State>);

enum State {
    Idle { chat: Box<AgentChat>, since: Instant },
    InTurn(Arc<Progress>),
}

impl Default for Conversation {
    fn default() -> Self {
        Self(Mutex::new(State::Idle { chat: Box::default(), since: Instant::now() }))
    }
}

impl Conversation {
    /// Lends its chat to a turn, which must give it back with [`Self::end_turn`].
    pub(super) fn begin_turn(&self, progress: &Arc<Progress>) -> Result<Box<AgentChat>, ApiError> {
        let mut state = self.0.lock();
        let State::Idle { chat, .. } = &mut *state else {
            let message = "this conversation is in the middle of a turn; wait for it, or cancel it";
            return Err(ApiError::busy(StatusCode::CONFLICT, message));
        };
        let chat = std::mem::take(chat);
        *state = State::InTurn(progress.clone());
        Ok(chat)
    }

    pub(super) fn end_turn(&self, chat: Box<AgentChat>) {
        *self.0.lock() = State::Idle { chat, since: Instant::now() };
    }

    /// Returns whether it was in a turn, once it can take the next.
    pub(super) async fn cancel_turn(&self) -> bool {
        let progress = match &*self.0.lock() {
            State::InTurn(progress) => progress.clone(),
            State::Idle { .. } => return false,
        };
        progress.cancel_and_wait().await;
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
