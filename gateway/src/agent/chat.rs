//! A stored chat: one JSON line for each entry, synced as it happens.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clotho_shared::text::one_line;
use clotho_shared::wire::ChatInfo;
use clotho_shared::{Home, bail_usage, files};
use serde::{Deserialize, Serialize};

use super::{Entry, text_of};
use crate::rotated::end_torn_line;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    title: String,
    folder: String,
}

pub(crate) struct Chat {
    /// What the model is sent: nothing from before the last summary but what that kept.
    entries: Vec<Entry>,
    folder: PathBuf,
    path: Option<PathBuf>,
    /// Locked, so that two sessions cannot weave their turns together.
    file: Option<Arc<File>>,
}

impl Chat {
    pub(crate) fn new_id() -> String {
        uuid::Uuid::new_v4().simple().to_string()[..12].into()
    }

    /// Opens a chat to add to it. A new one gets its file with its first entry.
    pub(crate) async fn open(home: Option<&Home>, id: &str, folder: &Path) -> Result<Self> {
        let path = home.map(|home| path_of(home, id)).transpose()?;
        let mut chat = Self { entries: Vec::new(), folder: folder.into(), path, file: None };
        if let Some(path) = chat.path.clone().filter(|path| path.exists()) {
            let (file, stored) =
                tokio::task::spawn_blocking(move || anyhow::Ok((lock(&path)?, read(&path)?))).await??;
            chat.file = Some(Arc::new(file));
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
        let files = std::fs::read_dir(home.chats()).into_iter().flatten().flatten();
        let found = files.filter_map(|file| {
            let id =
                file.file_name().to_str()?.strip_suffix(".jsonl").filter(|id| id.starts_with(id_prefix))?.to_owned();
            Some((file.metadata().ok()?.modified().ok()?, id, file.path()))
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by(|a, b| b.cmp(a));
        let described = found.into_iter().filter_map(|(updated, id, path)| {
            let Header { title, folder, .. } =
                serde_json::from_str(&BufReader::new(File::open(path).ok()?).lines().next()?.ok()?).ok()?;
            Some(ChatInfo { id, title, folder, updated: humantime::format_rfc3339_seconds(updated).to_string() })
        });
        described.take(limit).collect()
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) async fn push(&mut self, entry: Entry) -> Result<()> {
        let Some(path) = self.path.clone() else {
            self.remember(entry);
            return Ok(());
        };
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(self.create(&path, &entry)?)).clone(),
        };
        // Memory and file change with no await between them, so a cancelled turn leaves them alike.
        let line = serde_json::to_string(&entry)? + "\n";
        (&*file).write_all(line.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
        self.remember(entry);
        Ok(tokio::task::spawn_blocking(move || file.sync_data()).await??)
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

    fn create(&self, path: &Path, first: &Entry) -> Result<File> {
        let title = if let Entry::User { parts } = first { one_line(&text_of(parts), 80) } else { String::new() };
        let header = Header { version: VERSION, title, folder: self.folder.display().to_string() };
        files::write_atomically(path, (serde_json::to_string(&header)? + "\n").as_bytes())?;
        lock(path)
    }
}

fn path_of(home: &Home, id: &str) -> Result<PathBuf> {
    if id.is_empty() || id.len() > 64 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        bail_usage!("{id:?} is not a chat's id; `clotho chats` lists them");
    }
    Ok(home.chats().join(format!("{id}.jsonl")))
}

fn lock(path: &Path) -> Result<File> {
    let file = files::private_append().open(path).with_context(|| format!("cannot open {}", path.display()))?;
    file.try_lock().ok().context("this chat is in the middle of another turn; wait for that, or start a new one")?;
    end_torn_line(path)?;
    Ok(file)
}

fn read(path: &Path) -> Result<Vec<Entry>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut lines = BufReader::new(file).split(b'\n');
    let header: Option<Header> = lines.next().transpose()?.and_then(|line| serde_json::from_slice(&line).ok());
    let header = header.with_context(|| format!("{}:1:1: this is not a chat", path.display()))?;
    ensure!(header.version <= VERSION, "{} was written by a newer clotho; upgrade this one", path.display());
    // A line that a crash tore was never acknowledged.
    lines
        .filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose())
        .map(|entry| Ok(entry?))
        .collect()
}
