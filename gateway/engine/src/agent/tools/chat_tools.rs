//! What a chat's turns can do that a workflow's cannot: background commands, sub-agents, and changes that can be undone.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use clotho_gateway_core::Session;

use crate::agent::{BackgroundCommands, UndoLog};

/// One turn's. Its sub-agents share all of it but `depth`.
#[derive(Clone)]
pub(crate) struct ChatTools {
    pub(super) session: Arc<Session>,
    pub(super) background: Arc<BackgroundCommands>,
    pub(super) undo: Arc<UndoLog>,
    pub(super) sub_agent_count: Arc<AtomicUsize>,
    /// 0 in the user's own turn.
    pub(in crate::agent) depth: usize,
}

impl ChatTools {
    pub(crate) fn new(session: Arc<Session>, background: Arc<BackgroundCommands>, undo: Arc<UndoLog>) -> Self {
        Self { session, background, undo, sub_agent_count: Arc::default(), depth: 0 }
    }
}
