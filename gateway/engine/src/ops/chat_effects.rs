//! Operations on what a chat's turns have left behind: changed files, and commands that still run.

use anyhow::Result;
use clotho_shared::wire::{BackgroundList, ListBackground, Undo, Undone};

use super::Operations;

impl Operations {
    pub async fn undo(&self, request: Undo) -> Result<Undone> {
        let conversation = self.conversation(&request.chat)?;
        let mut chat = self.lock_chat(&conversation).await?;
        conversation.undo.undo(&conversation.session, &mut chat).await
    }

    pub async fn list_background(&self, request: ListBackground) -> Result<BackgroundList> {
        let background = &self.conversation(&request.chat)?.background;
        if let Some(id) = request.stop {
            background.stop_by_id(id).await?;
        }
        Ok(BackgroundList { commands: background.list() })
    }
}
