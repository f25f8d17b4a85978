//! A stored chat: one JSON line for each entry, synced as it happens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::text::one_line;
use clotho_shared::wire::ChatInfo;
use clotho_shared::{Home, UsageError};
use serde::{Deserialize, Serialize};

use super::transcript::{Entry, text_of};
use crate::journal::{self, Journal};

#[derive(Serialize, Deserialize)]
struct Header {
    title: String,
    folder: String,
}

pub(crate) struct Chat {
    /// What the model is sent: nothing from before the last summary but what that kept.
    entries: Vec<Entry>,
    folder: PathBuf,
    path: Option<PathBuf>,
    journal: Option<Journal>,
}

impl Chat {
    /// Opens a chat to add to it. A new one gets its file with its first entry.
    pub(crate) async fn open(home: Option<&Home>, id: &str, folder: &Path) -> Result<Self> {
        let path = home.map(|home| path_of(home, id)).transpose()?;
        let mut chat = Self { entries: Vec::new(), folder: folder.into(), path, journal: None };
        if let Some(path) = chat.path.clone().filter(|path| path.exists()) {
            let busy = "this chat is in the middle of another turn; wait for that, or start a new one";
            let open = move || anyhow::Ok((Journal::open(&path)?.context(busy)?, read(&path)?));
            let (journal, stored) = tokio::task::spawn_blocking(open).await??;
            chat.journal = Some(journal);
            stored.into_iter().for_each(|entry| chat.remember(entry));
            chat.answer_open_calls("clotho stopped during this call, so its outcome is unknown.").await?;
        }
        Ok(chat)
    }

    /// Everything that was said, for a person to read.
    pub(crate) fn history(home: &Home, id: &str) -> Result<Vec<Entry>> {
        let path = path_of(home, id)?;
        if path.exists() { read(&path) } else { Ok(Vec::new()) }
    }

    /// The latest chats first. Only those that are returned are opened.
    pub(crate) fn list(home: &Home, id_prefix: &str, limit: usize) -> Vec<ChatInfo> {
        let described = journal::latest(&home.chats(), id_prefix).into_iter().filter_map(|found| {
            let (Header { title, folder }, _) = journal::read::<_, Entry>(&found.path).ok()?;
            Some(ChatInfo {
                id: found.id,
                title,
                folder,
                updated: humantime::format_rfc3339_seconds(found.updated).to_string(),
            })
        });
        described.take(limit).collect()
    }

    pub(crate) fn last_answer(&self) -> &str {
        if let Some(Entry::Assistant(answer)) = self.entries.last() { &answer.text } else { "" }
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) async fn push(&mut self, entry: Entry) -> Result<()> {
        let Some(path) = self.path.clone() else {
            self.remember(entry);
            return Ok(());
        };
        let journal = match &self.journal {
            Some(journal) => journal,
            None => self.journal.insert(self.create(&path, &entry)?),
        };
        // Memory and file change with no await between them, so a cancelled turn leaves them alike.
        let synced = journal.append(&entry)?;
        self.remember(entry);
        synced.await
    }

    /// Gives each call that lacks a result one, since providers refuse a chat with a call left open.
    pub(super) async fn answer_open_calls(&mut self, why: &str) -> Result<Vec<String>> {
        let results = self.entries.iter().rev().take_while(|entry| matches!(entry, Entry::Result { .. })).count();
        let (earlier, results) = self.entries.split_at(self.entries.len() - results);
        let Some(Entry::Assistant(answer)) = earlier.last() else { return Ok(Vec::new()) };
        let is_answered =
            |call: &String| results.iter().any(|entry| matches!(entry, Entry::Result { id, .. } if id == call));
        let open: Vec<_> = answer.calls.iter().map(|call| call.id.clone()).filter(|id| !is_answered(id)).collect();
        for id in &open {
            self.push(Entry::failure(id, why)).await?;
        }
        Ok(open)
    }

    fn remember(&mut self, entry: Entry) {
        match entry {
            Entry::Summary { kept, .. } => _ = self.entries.splice(..self.entries.len().saturating_sub(kept), [entry]),
            entry => self.entries.push(entry),
        }
    }

    fn create(&self, path: &Path, first: &Entry) -> Result<Journal> {
        let title = if let Entry::User { parts } = first { one_line(&text_of(parts), 80) } else { String::new() };
        Journal::create(path, &Header { title, folder: self.folder.display().to_string() })
    }
}

fn path_of(home: &Home, id: &str) -> Result<PathBuf> {
    let wrong = || UsageError(format!("{id:?} is not a chat's id; `clotho chats` lists them"));
    Ok(journal::path_of(&home.chats(), id).ok_or_else(wrong)?)
}

fn read(path: &Path) -> Result<Vec<Entry>> {
    journal::read::<Header, _>(path)?.1.collect()
}
