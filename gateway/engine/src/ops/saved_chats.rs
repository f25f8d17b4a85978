//! Operations on saved chats, which need not be open.

use std::sync::Arc;

use anyhow::Result;
use clotho_shared::blocking::{run_blocking, spawn_blocking};
use clotho_shared::wire::{
    BrowseChats, ChatListing, ChatMatch, ChatMatches, ChatPage, Chats, DeleteChat, DeletedChat, ListChats, ReadChat,
    ReadTranscript, SearchChats, Transcript,
};
use tokio_util::sync::CancellationToken;

use super::Operations;
use super::caches::Caches;
use crate::agent::SavedChat;

const CHATS_PER_PAGE: usize = 50;
/// A shorter text would be the start of many ids by chance.
const MIN_ID_PREFIX: usize = 4;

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

    pub async fn read_transcript(&self, request: ReadTranscript) -> Result<Transcript> {
        let home = self.home()?;
        spawn_blocking(move || SavedChat::require(&home, &request.chat)?.transcript(&home, &request.part)).await?
    }

    pub async fn search_chats(&self, request: SearchChats) -> Result<ChatMatches> {
        self.search_with(request, Arc::default()).await
    }

    async fn search_with(&self, request: SearchChats, caches: Arc<Caches>) -> Result<ChatMatches> {
        let home = self.home()?;
        let cancel = CancellationToken::new();
        let _stop_when_dropped = cancel.clone().drop_guard();
        spawn_blocking(move || SavedChat::search(&home, &request, &mut caches.chat_search.lock(), &cancel)).await?
    }

    pub async fn browse_chats(&self, request: BrowseChats) -> Result<ChatListing> {
        let text = request.text.trim();
        let skipped = request.page.saturating_mul(CHATS_PER_PAGE);
        let limit = skipped.saturating_add(CHATS_PER_PAGE + 1);

        let mut chats = Vec::new();
        if text.is_empty() || text.len() >= MIN_ID_PREFIX {
            let by_id = self.list_chats(ListChats { id_prefix: text.into(), limit, folder: None }).await?;
            chats.extend(by_id.chats.into_iter().map(|chat| ChatMatch { chat, excerpt: String::new() }));
        }

        let mut problems = Vec::new();
        if !text.is_empty() {
            let search = SearchChats { text: text.into(), limit };
            let mut by_text = self.search_with(search, self.caches()).await?;
            by_text.matches.retain(|found| chats.iter().all(|listed| listed.chat.id != found.chat.id));
            chats.append(&mut by_text.matches);
            problems = by_text.problems;
        }

        let has_more = chats.len() >= limit;
        Ok(ChatListing { chats: chats.into_iter().skip(skipped).take(CHATS_PER_PAGE).collect(), has_more, problems })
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
