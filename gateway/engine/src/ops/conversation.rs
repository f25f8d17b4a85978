//! What a client keeps about a chat or a run while it is open.

use std::sync::Arc;

use clotho_gateway_core::Session;
use clotho_shared::wire::TurnUsage;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::allowances::Allowances;
use crate::agent::{BackgroundCommands, ChatTools, UndoLog};

/// A chat or a run. A user can allow a tool until it ends.
pub(super) struct Conversation {
    pub(super) id: String,
    pub(super) session: Arc<Session>,
    /// Cancels the turns that have been asked for so far.
    pub(super) cancel: Mutex<CancellationToken>,
    pub(super) state: Mutex<ChatState>,
    pub(super) undo: Arc<UndoLog>,
    pub(super) background: Arc<BackgroundCommands>,
    pub(super) allowed: Mutex<Allowances>,
}

/// What one client knows about a chat that it has open.
#[derive(Default)]
pub(super) struct ChatState {
    /// Whether it has used `/model` here, which then takes precedence over its flags.
    pub(super) has_chosen_model: bool,
    /// Whether it has seen the chat saved, so that the chat was deleted if it is not there now.
    pub(super) was_saved: bool,
    pub(super) last_turn: Option<TurnUsage>,
}

impl Conversation {
    pub(super) fn new(id: String, session: Arc<Session>) -> Arc<Self> {
        Arc::new(Self {
            id,
            session,
            cancel: Mutex::default(),
            state: Mutex::default(),
            undo: Arc::default(),
            background: Arc::default(),
            allowed: Mutex::default(),
        })
    }

    pub(super) fn chat_tools(&self) -> ChatTools {
        ChatTools::new(self.session.clone(), self.background.clone(), self.undo.clone())
    }

    pub(super) fn begin_turn(&self) {
        self.allowed.lock().begin_turn();
    }
}
