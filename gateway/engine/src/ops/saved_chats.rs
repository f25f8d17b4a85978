//! Operations on saved chats, which need not be open.

use anyhow::Result;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{ChatMatches, ChatPage, Chats, DeleteChat, DeletedChat, ListChats, ReadChat, SearchChats};
use tokio::task::spawn_blocking;

use super::Operations;
use crate::agent::SavedChat;

impl Operations {
    /// Whether a chat has had a message.
    pub fn is_chat_saved(&self, id: &str) -> Result<bool> {
        let Some(home) = &self.gateway.home else { return Ok(false) };
        Ok(run_blocking(|| SavedChat::find(home, id))?.is_some())
    }

    pub async fn list_chats(&self, request: ListChats) -> Result<Chats> {
        let home = self.home()?;
        let chats = spawn_blocking(move || SavedChat::list(&home, &request)).await?;
        Ok(Chats { chats })
    }

    pub async fn read_chat(&self, request: ReadChat) -> Result<ChatPage> {
        let home = self.home()?;
        spawn_blocking(move || SavedChat::require(&home, &request.chat)?.page(&home, request.cursor)).await?
    }

    pub async fn search_chats(&self, request: SearchChats) -> Result<ChatMatches> {
        let home = self.home()?;
        spawn_blocking(move || SavedChat::search(&home, &request)).await?
    }

    /// It is refused during a turn. Another client that has the chat open is told at its next turn.
    pub async fn delete_chat(&self, request: DeleteChat) -> Result<DeletedChat> {
        let home = self.home()?;
        let id = request.chat.clone();
        let deleted = spawn_blocking(move || SavedChat::require(&home, &id)?.delete(&home)).await??;
        self.close_chat(&request.chat);
        Ok(deleted)
    }
}
