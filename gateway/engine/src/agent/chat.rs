//! A stored chat: one JSON line for each entry, synced as it happens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_gateway_base::journal::{self, Journal};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ChatInfo, ListChats};
use clotho_shared::{Home, UsageError};
use serde::{Deserialize, Serialize};

use super::transcript::Entry;
use super::{UsageFile, typed_text};

#[derive(Serialize, Deserialize)]
struct Header {
    title: String,
    folder: String,
}

pub(crate) struct Chat {
    /// What the model is sent: the last summary, the entries that it kept, and everything after it.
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
        let Some(path) = chat.path.clone().filter(|path| run_blocking(|| path.exists())) else { return Ok(chat) };

        let open = move || {
            let busy = "this chat is in the middle of another turn; wait for that, or start a new one";
            let journal = Journal::open(&path)?.context(busy)?;
            anyhow::Ok((journal, read_tail(&path)?))
        };
        let (journal, stored) = tokio::task::spawn_blocking(open).await??;
        chat.journal = Some(journal);
        for entry in stored {
            chat.remember(entry);
        }

        chat.answer_open_calls("clotho stopped during this call, so its outcome is unknown.").await?;
        Ok(chat)
    }

    /// This blocks.
    pub(crate) fn exists(home: &Home, id: &str) -> Result<bool> {
        Ok(path_of(home, id)?.exists())
    }

    /// Everything that was said, for a user to read. This blocks.
    pub(crate) fn history(home: &Home, id: &str) -> Result<impl Iterator<Item = Result<Entry>>> {
        let (_, entries): (Header, _) = journal::read(&path_of(home, id)?)?;
        Ok(entries)
    }

    /// The latest chats first. Only those that are returned are opened.
    pub(crate) fn list(home: &Home, request: &ListChats) -> Vec<ChatInfo> {
        let described = journal::latest(&home.chats(), &request.id_prefix).into_iter().filter_map(|found| {
            let (Header { title, folder }, _) = journal::read::<_, Entry>(&found.path).ok()?;
            let spending = UsageFile::of_chat(home, &found.id).and_then(|file| file.read(None).ok());
            Some(ChatInfo {
                usage: spending.and_then(|spending| spending.total().known()),
                id: found.id,
                title,
                folder,
                updated: humantime::format_rfc3339_seconds(found.updated).to_string(),
            })
        });
        let is_wanted = |chat: &ChatInfo| request.folder.as_ref().is_none_or(|folder| *folder == chat.folder);
        described.filter(is_wanted).take(request.limit).collect()
    }

    /// This blocks.
    pub(crate) fn title(home: &Home, id: &str) -> Option<String> {
        let (Header { title, .. }, _) = journal::read::<_, Entry>(&path_of(home, id).ok()?).ok()?;
        Some(title)
    }

    /// The model that gave the last answer. This blocks.
    pub(super) fn last_model(home: &Home, id: &str) -> Option<String> {
        let path = path_of(home, id).ok()?;
        journal::read_backwards(&path).ok()?.map_while(Result::ok).find_map(|entry| match entry {
            Entry::Assistant(answer) if !answer.model.is_empty() => Some(answer.model),
            _ => None,
        })
    }

    pub(super) fn path(home: &Home, id: &str) -> Result<PathBuf> {
        path_of(home, id)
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

        // Memory and file change with no await between them, so a cancelled turn keeps them consistent.
        let synced = journal.append(&entry)?;
        self.remember(entry);
        synced.await
    }

    /// Adds a failed result for each call that has none, since providers refuse a chat with an unanswered call.
    pub(super) async fn answer_open_calls(&mut self, why: &str) -> Result<Vec<String>> {
        let result_count = self.entries.iter().rev().take_while(|entry| matches!(entry, Entry::Result { .. })).count();
        let (earlier, results) = self.entries.split_at(self.entries.len() - result_count);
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
            Entry::Summary { kept, .. } => {
                let summarised = self.entries.len().saturating_sub(kept);
                self.entries.splice(..summarised, [entry]);
            }
            entry => self.entries.push(entry),
        }
    }

    fn create(&self, path: &Path, first: &Entry) -> Result<Journal> {
        let title = if let Entry::User { parts } = first { one_line(&typed_text(parts), 80) } else { String::new() };
        Journal::create(path, &Header { title, folder: self.folder.display().to_string() })
    }
}

fn path_of(home: &Home, id: &str) -> Result<PathBuf> {
    let invalid_id = || UsageError(format!("{id:?} is not a chat's id; `clotho chats` lists them"));
    Ok(journal::path_of(&home.chats(), id).ok_or_else(invalid_id)?)
}

/// The last summary with what it kept and what follows it, which is all that the model is sent. This blocks.
fn read_tail(path: &Path) -> Result<Vec<Entry>> {
    let mut tail = Vec::new();
    let mut still_needed = None;
    for entry in journal::read_backwards(path)? {
        let entry = entry?;
        still_needed = match (&entry, still_needed) {
            (Entry::Summary { kept, .. }, None) => Some(*kept),
            (Entry::Summary { .. }, needed) => needed,
            (_, needed) => needed.map(|count: usize| count - 1),
        };
        tail.push(entry);
        if still_needed == Some(0) {
            break;
        }
    }

    tail.reverse();
    Ok(tail)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn context_of(entries: Vec<Entry>) -> Vec<Entry> {
        let mut chat = Chat { entries: Vec::new(), folder: PathBuf::new(), path: None, journal: None };
        for entry in entries {
            chat.remember(entry);
        }
        chat.entries
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_tail_gives_the_same_context_as_the_whole(summaries in prop::collection::vec(prop::option::weighted(0.3, 0..6usize), 0..14)) {
            let entry = |(index, kept): (usize, Option<usize>)| match kept {
                Some(kept) => Entry::Summary { text: index.to_string(), kept },
                None => Entry::failure(&index.to_string(), ""),
            };
            let entries: Vec<_> = summaries.into_iter().enumerate().map(entry).collect();
            let lines: String = entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("{{\"version\":1}}\n{lines}")).unwrap();

            prop_assert_eq!(context_of(read_tail(file.path()).unwrap()), context_of(entries));
        }
    }
}
