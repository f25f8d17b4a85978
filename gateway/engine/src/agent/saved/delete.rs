//! Deletes a chat with the files that belong to it. What it spent stays, since that has none of its text.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_gateway_base::journal::{self, Journal};
use clotho_shared::wire::{ChatSource, DeletedChat};
use clotho_shared::{Home, files};

use super::{SavedChat, hidden_path, model_path, python_path};

/// The note with which a result that was cut names its file, as it appears in a line of JSON.
const RESULT_NOTE: &str = r#"bytes; all of it is in [^"]*?/([0-9a-f]{12}\.txt)\]"#;

impl SavedChat {
    /// Python Clotho's own file is only hidden, since that program may still use it.
    pub(crate) fn delete(&self, home: &Home) -> Result<DeletedChat> {
        let busy = "this chat is in the middle of a turn; wait for that or cancel it, and then delete it";
        let lock = match self.source {
            ChatSource::Clotho => Some(Journal::lock(&self.path)?.context(busy)?),
            ChatSource::PythonClotho => None,
        };

        let original = python_path(home, &self.id).filter(|path| path.exists());
        if original.is_some() {
            files::write_atomically(&hidden_path(home, &self.id)?, b"")?;
        }

        // The chat goes last, so that it can be deleted again if a step fails.
        files::remove_if_present(&model_path(home, &self.id)?)?;
        if lock.is_some() {
            for result in long_results(home, &self.path)? {
                files::remove_if_present(&result)?;
            }
            files::remove_if_present(&self.path)?;
        }
        Ok(DeletedChat { original: original.map(|path| path.display().to_string()) })
    }
}

/// The lines are not parsed, so that a damaged chat can be deleted too.
fn long_results(home: &Home, chat: &Path) -> Result<Vec<PathBuf>> {
    let note = regex::bytes::Regex::new(RESULT_NOTE)?;
    let mut paths = Vec::new();
    for line in BufReader::new(journal::open_to_read(chat)?).split(b'\n') {
        let line = line.with_context(|| format!("cannot read {}", chat.display()))?;
        paths.extend(note.captures_iter(&line).map(|found| home.results().join(&*String::from_utf8_lossy(&found[1]))));
    }
    Ok(paths)
}
