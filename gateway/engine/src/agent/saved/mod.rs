//! The chats in the home, ours and Python Clotho's: finding, listing and reading them. Everything here blocks.

mod delete;
mod pages;
mod positions;
mod python_chat;
mod python_turn;
mod search;
mod transcript;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use clotho_gateway_base::journal::{self, Listed};
use clotho_shared::text::one_line;
use clotho_shared::wire::{ChatInfo, ChatSource, ListChats};
use clotho_shared::{Home, UsageError};
pub(super) use python_chat::PythonChat;
use python_chat::PythonEntries;
pub(crate) use search::SearchCache;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Entry, UsageFile};

const MAX_TITLE: usize = 80;

/// The first line of a chat of ours.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    title: String,
    folder: String,
}

pub(crate) struct SavedChat {
    id: String,
    pub(super) source: ChatSource,
    pub(super) path: PathBuf,
    updated: SystemTime,
}

impl Header {
    pub(super) fn new(first_message: &str, folder: String) -> Self {
        Self { title: one_line(first_message, MAX_TITLE), folder }
    }
}

impl SavedChat {
    /// A chat of Python Clotho's keeps its id when it is continued here, and our copy then takes its place.
    pub(crate) fn find(home: &Home, id: &str) -> Result<Option<Self>> {
        let at = |path: PathBuf, source| {
            let updated = path.metadata().ok()?.modified().ok()?;
            Some(Self { id: id.into(), source, path, updated })
        };
        let ours = at(path_of(home, id)?, ChatSource::Clotho);
        Ok(ours.or_else(|| at(python_path(home, id)?, ChatSource::PythonClotho).filter(|chat| !chat.is_hidden(home))))
    }

    pub(crate) fn require(home: &Home, id: &str) -> Result<Self> {
        let unknown = || UsageError(format!("there is no chat {id}; `clotho chats` lists them"));
        Ok(Self::find(home, id)?.ok_or_else(unknown)?)
    }

    /// The latest chats first. Only those that are returned are opened, unless a folder is asked for.
    pub(crate) fn list(home: &Home, request: &ListChats) -> Vec<ChatInfo> {
        let is_wanted = |chat: &ChatInfo| request.folder.as_ref().is_none_or(|folder| *folder == chat.folder);
        let chats = Self::latest(home, &request.id_prefix).filter_map(|chat| chat.describe(home));
        chats.filter(is_wanted).take(request.limit).collect()
    }

    pub(crate) fn title(&self) -> Option<String> {
        Some(self.header().ok()??.title)
    }

    /// Everything that was said, for a user to read.
    pub(crate) fn history(&self) -> Result<Box<dyn Iterator<Item = Result<Entry>>>> {
        Ok(match self.source {
            ChatSource::Clotho => Box::new(journal::read::<Header, Entry>(&self.path)?.1),
            ChatSource::PythonClotho => Box::new(PythonEntries::open(&self.path)?),
        })
    }

    /// The model that gave the last answer.
    pub(super) fn last_model(&self) -> Option<String> {
        let model_of = |entry: Entry| match entry {
            Entry::Assistant(answer) if !answer.model.is_empty() => Some(answer.model),
            _ => None,
        };
        match self.source {
            ChatSource::Clotho => journal::read_backwards(&self.path).ok()?.map_while(Result::ok).find_map(model_of),
            ChatSource::PythonClotho => self.history().ok()?.map_while(Result::ok).filter_map(model_of).last(),
        }
    }

    fn latest(home: &Home, id_prefix: &str) -> impl Iterator<Item = Self> {
        let ours = journal::latest(&home.chats(), id_prefix);
        let mut theirs = journal::latest(&home.python_chats(), id_prefix);
        if !theirs.is_empty() {
            let continued: HashSet<_> = ours.iter().map(|file| &file.id).collect();
            theirs.retain(|file| !continued.contains(&file.id) && python_path(home, &file.id).is_some());
        }

        let from = |source| move |Listed { id, path, updated }| Self { id, source, path, updated };
        let mut chats: Vec<_> = ours.into_iter().map(from(ChatSource::Clotho)).collect();
        chats.extend(theirs.into_iter().map(from(ChatSource::PythonClotho)));
        chats.sort_by_key(|chat| std::cmp::Reverse(chat.updated));
        chats.into_iter().filter(|chat| !chat.is_hidden(home))
    }

    /// `None` for a chat without a message, which Python Clotho leaves each time that it starts.
    fn header(&self) -> Result<Option<Header>> {
        match self.source {
            ChatSource::Clotho => Ok(Some(journal::read::<Header, IgnoredAny>(&self.path)?.0)),
            ChatSource::PythonClotho => python_chat::read_header(&self.path),
        }
    }

    /// A chat that cannot be read is described too, so that it can be seen and deleted.
    fn describe(&self, home: &Home) -> Option<ChatInfo> {
        let (Header { title, folder }, error) = match self.header() {
            Ok(header) => (header?, None),
            Err(error) => (Header::new("", String::new()), Some(format!("{error:#}"))),
        };
        let spending = UsageFile::of_chat(home, &self.id).and_then(|file| file.read(None).ok());
        Some(ChatInfo {
            id: self.id.clone(),
            title,
            folder,
            updated: humantime::format_rfc3339_seconds(self.updated).to_string(),
            usage: spending
                .filter(|spending| !spending.models.is_empty())
                .and_then(|spending| spending.total().known()),
            source: self.source,
            error,
        })
    }

    fn describe_readable(&self, home: &Home) -> Result<ChatInfo> {
        let chat = self.describe(home).with_context(|| format!("the chat {} has no messages", self.id))?;
        if let Some(error) = &chat.error {
            bail!("{error}");
        }
        Ok(chat)
    }

    fn is_hidden(&self, home: &Home) -> bool {
        self.source == ChatSource::PythonClotho && hidden_path(home, &self.id).is_ok_and(|marker| marker.exists())
    }
}

/// Where a chat of ours is, or will be.
pub(super) fn path_of(home: &Home, id: &str) -> Result<PathBuf> {
    let invalid_id = || UsageError(format!("{id:?} is not a chat's id; `clotho chats` lists them"));
    Ok(journal::path_of(&home.chats(), id).ok_or_else(invalid_id)?)
}

pub(super) fn model_path(home: &Home, id: &str) -> Result<PathBuf> {
    Ok(path_of(home, id)?.with_extension("model.json"))
}

/// An empty file, which says that a chat of Python Clotho's was deleted here.
fn hidden_path(home: &Home, id: &str) -> Result<PathBuf> {
    Ok(path_of(home, id)?.with_extension("deleted"))
}

fn python_path(home: &Home, id: &str) -> Option<PathBuf> {
    journal::path_of(&home.python_chats(), id)
}
