//! A stored chat: one JSON line for each entry, synced as it happens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::journal::{self, Journal};
use clotho_shared::Home;
use clotho_shared::blocking::{run_blocking, spawn_blocking};
use clotho_shared::wire::ChatSource;
use parking_lot::Mutex;

use super::saved::{self, Header, PythonChat};
use super::transcript::{Entry, Part};
use super::{SavedChat, typed_text};

const BUSY: &str = "this chat is in the middle of another turn; wait for that, or start a new one";

static CREATING: Mutex<()> = Mutex::new(());

/// The default one is only in memory.
#[derive(Default)]
pub(crate) struct Chat {
    /// What the model is sent: the last summary, the entries that it kept, and everything after it.
    entries: Vec<Entry>,
    folder: PathBuf,
    path: Option<PathBuf>,
    journal: Option<Journal>,
    /// A chat of Python Clotho's, which is copied to `path` once something is added to it.
    original: Option<PythonChat>,
}

impl Chat {
    /// Opens a chat to add to it. A new one gets its file with its first entry.
    pub(crate) async fn open(home: Option<&Home>, id: &str, folder: &Path) -> Result<Self> {
        let mut chat = Self { folder: folder.into(), ..Self::default() };
        let Some(home) = home else { return Ok(chat) };
        chat.path = Some(saved::path_of(home, id)?);
        let Some(SavedChat { source, path, .. }) = run_blocking(|| SavedChat::find(home, id))? else { return Ok(chat) };

        if source == ChatSource::PythonClotho {
            let original = spawn_blocking(move || PythonChat::read(&path)).await??;
            chat.entries = Self::context_of(original.entries.clone());
            chat.original = Some(original);
            return Ok(chat);
        }

        let open = move || {
            let journal = Journal::open(&path)?.context(BUSY)?;
            anyhow::Ok((journal, read_tail(&path)?))
        };
        let (journal, stored) = spawn_blocking(open).await??;
        chat.journal = Some(journal);
        chat.entries = Self::context_of(stored);

        chat.answer_open_calls("clotho stopped during this call, so its outcome is unknown.").await?;
        Ok(chat)
    }

    /// What the model is sent of a chat that has these entries.
    pub(super) fn context_of(entries: Vec<Entry>) -> Vec<Entry> {
        let mut chat = Self::default();
        for entry in entries {
            chat.remember(entry);
        }
        chat.entries
    }

    pub(crate) fn is_saved(&self) -> bool {
        self.journal.is_some() || self.original.is_some()
    }

    /// What was left out when it was opened.
    pub(crate) fn warning(&self) -> Option<&str> {
        self.original.as_ref()?.warning.as_deref()
    }

    pub(crate) fn last_answer(&self) -> &str {
        if let Some(Entry::Assistant(answer)) = self.entries.last() { &answer.text } else { "" }
    }

    /// For a chat that is only in memory, between turns. It drops what the window does not bound: a message that got
    /// no answer, and images, which count for far fewer tokens than they have bytes.
    pub(crate) fn shrink(&mut self) {
        self.entries.pop_if(|entry| matches!(entry, Entry::User { .. }));
        for entry in &mut self.entries {
            let Entry::Result { parts, .. } = entry else { continue };
            for image in parts.iter_mut().filter(|part| matches!(part, Part::Image { .. })) {
                *image = Part::text("[An image, which is no longer kept.]");
            }
        }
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
        let earlier = self.original.as_ref().map_or(&[][..], |original| &original.entries);
        let first_message = earlier.iter().chain([first]).find_map(|entry| match entry {
            Entry::User { parts } => Some(typed_text(parts)),
            _ => None,
        });
        let header = Header::new(&first_message.unwrap_or_default(), self.folder.display().to_string());

        // Another client may have continued the same chat since this one opened it.
        run_blocking(|| {
            let _one_at_a_time = CREATING.lock();
            ensure!(!path.exists(), BUSY);
            Journal::create_with(path, &header, earlier)
        })
    }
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

            prop_assert_eq!(Chat::context_of(read_tail(file.path()).unwrap()), Chat::context_of(entries));
        }
    }
}
