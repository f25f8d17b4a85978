//! What a chat's latest turns changed, so that `/undo` can take them back one by one.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clotho_gateway_base::watcher::{OldContents, WrittenFile};
use clotho_gateway_core::{Restore, Session};
use clotho_shared::wire::Undone;
use parking_lot::Mutex;

use crate::agent::{Chat, Entry, Part};

const MAX_TURNS: usize = 20;
const MAX_BYTES: usize = 64 << 20;
/// What `read` takes, which is how a file is checked before it is restored.
const MAX_FILE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct UndoLog(Mutex<State>);

#[derive(Default)]
struct State {
    /// Only turns that changed something, oldest first.
    turns: VecDeque<TurnChanges>,
    is_last_turn_current: bool,
}

#[derive(Clone, Default)]
struct TurnChanges {
    /// Each file once: as it was before the turn's first write, and after its last.
    files: Vec<WrittenFile>,
    /// A file that something else changed between two writes. Restoring it would lose that change.
    also_changed: Option<PathBuf>,
    /// The tools whose effects cannot be undone.
    lasting: BTreeSet<String>,
}

impl UndoLog {
    pub(crate) fn begin_turn(&self) {
        self.0.lock().is_last_turn_current = false;
    }

    pub(super) fn add_lasting(&self, tool: &str) {
        self.0.lock().current_turn().lasting.insert(tool.into());
    }

    pub(super) fn add_file(&self, file: WrittenFile) {
        let mut state = self.0.lock();
        state.current_turn().add(file);
        while state.turns.len() > 1 && state.turns.iter().map(TurnChanges::bytes).sum::<usize>() > MAX_BYTES {
            state.turns.pop_front();
        }
    }

    /// Takes back the last turn that changed something, and tells the model. The chat must be open, so that no turn runs.
    pub(crate) async fn undo(&self, session: &Session, chat: &mut Chat) -> Result<Undone> {
        let Some(TurnChanges { files, also_changed, lasting }) = self.0.lock().turns.back().cloned() else {
            bail!("there is nothing to undo; /undo knows the turns since this chat was opened");
        };
        if let Some(path) = also_changed {
            bail!("nothing was undone: {}: something else changed it between two of the model's edits", path.display());
        }

        let folder = &session.client.folder;
        let paths_where = |is_new: bool| {
            let picked = files.iter().filter(|file| (file.old == OldContents::NoFile) == is_new);
            picked.map(|file| shorten(&file.path, folder)).collect::<Vec<_>>()
        };
        let undone =
            Undone { restored: paths_where(false), removed: paths_where(true), not_undone: Vec::from_iter(lasting) };
        if !files.is_empty() {
            session.restore(Restore(files)).await?;
            chat.push(Entry::User { parts: vec![Part::text(format!("[The user ran /undo. {undone}]"))] }).await?;
        }

        let mut state = self.0.lock();
        state.is_last_turn_current = false;
        state.turns.pop_back();
        Ok(undone)
    }
}

impl State {
    fn current_turn(&mut self) -> &mut TurnChanges {
        if !std::mem::replace(&mut self.is_last_turn_current, true) {
            if self.turns.len() == MAX_TURNS {
                self.turns.pop_front();
            }
            self.turns.push_back(TurnChanges::default());
        }
        self.turns.back_mut().expect("the current turn is never removed")
    }
}

impl TurnChanges {
    fn add(&mut self, mut file: WrittenFile) {
        if file.new.len() > MAX_FILE_BYTES || self.bytes() + size_of_copy(&file) > MAX_BYTES {
            file.old = OldContents::Unknown;
            file.new = String::new();
        }
        let Some(earlier) = self.files.iter_mut().find(|earlier| earlier.path == file.path) else {
            return self.files.push(file);
        };

        match file.old {
            _ if earlier.old == OldContents::Unknown => return,
            OldContents::Unknown => earlier.old = OldContents::Unknown,
            OldContents::Bytes(old) if old == earlier.new.as_bytes() => {}
            OldContents::Bytes(_) | OldContents::NoFile => self.also_changed = Some(file.path),
        }
        earlier.new = file.new;
    }

    fn bytes(&self) -> usize {
        self.files.iter().map(size_of_copy).sum()
    }
}

fn size_of_copy(file: &WrittenFile) -> usize {
    let old = if let OldContents::Bytes(bytes) = &file.old { bytes.len() } else { 0 };
    old + file.new.len()
}

fn shorten(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(path).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn created(name: usize, bytes: usize) -> WrittenFile {
        let path = name.to_string().into();
        WrittenFile { path, old: OldContents::NoFile, new: "x".repeat(bytes), created_folder: None }
    }

    /// Each turn creates one file, named for its number.
    fn oldest_turn_kept(sizes: &[usize]) -> PathBuf {
        let log = UndoLog::default();
        for (turn, bytes) in sizes.iter().enumerate() {
            log.begin_turn();
            log.add_file(created(turn, *bytes));
        }
        log.0.lock().turns[0].files[0].path.clone()
    }

    /// Limit: What `/undo` keeps
    #[test]
    fn the_oldest_turn_is_forgotten_past_twenty_turns_or_64_mib() {
        assert_eq!(oldest_turn_kept(&[1; 20]), Path::new("0"));
        assert_eq!(oldest_turn_kept(&[1; 21]), Path::new("1"));
        assert_eq!(oldest_turn_kept(&[16 * MIB; 4]), Path::new("0"));
        assert_eq!(oldest_turn_kept(&[16 * MIB, 16 * MIB, 16 * MIB, 16 * MIB, 1]), Path::new("1"));
    }

    /// Limit: What `/undo` keeps
    #[test]
    fn one_turn_keeps_no_copy_past_64_mib() {
        let mut turn = TurnChanges::default();
        for (name, bytes) in [16 * MIB, 16 * MIB, 16 * MIB, 16 * MIB, 1].into_iter().enumerate() {
            turn.add(created(name, bytes));
        }
        let has_copy: Vec<_> = turn.files.iter().map(|file| file.old != OldContents::Unknown).collect();
        assert_eq!(has_copy, [true, true, true, true, false]);
    }
}
