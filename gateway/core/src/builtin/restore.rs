//! Putting back the files that `write` and `edit` replaced. It is no tool: only a user can ask for it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_base::watcher::{OldContents, WrittenFile};
use clotho_shared::files;
use serde::{Deserialize, Serialize};

use super::read::read_bytes;

/// Each file appears once.
#[derive(Serialize, Deserialize)]
pub struct Restore(pub Vec<WrittenFile>);

impl Restore {
    /// It changes nothing unless every file is as it was written, or as it was before that. This blocks.
    pub(crate) fn run(&self) -> Result<()> {
        let pending: Vec<_> = self.0.iter().filter(|file| !is_restored(file)).collect();
        for file in &pending {
            check(file).with_context(|| file.path.display().to_string()).context("nothing was undone")?;
        }

        // The latest first, so that a folder is empty when the file that created it is removed.
        for file in pending.iter().rev() {
            restore(file).context("only some files were restored; /undo again restores the rest")?;
        }
        Ok(())
    }
}

fn is_restored(file: &WrittenFile) -> bool {
    match &file.old {
        OldContents::NoFile => !file.path.exists() && !file.path.is_symlink(),
        OldContents::Bytes(old) => read_bytes(&file.path).is_ok_and(|now| now == *old),
        OldContents::Unknown => false,
    }
}

fn check(file: &WrittenFile) -> Result<()> {
    ensure!(file.old != OldContents::Unknown, "it was too large to keep a copy of, or could not be read");
    // A link that has taken its place leads to another file.
    let is_in_place = file.path.canonicalize().is_ok_and(|real| real == file.path);
    let is_unchanged = is_in_place && read_bytes(&file.path).is_ok_and(|now| now == file.new.as_bytes());
    ensure!(is_unchanged, "it has changed since the model wrote it");
    Ok(())
}

fn restore(file: &WrittenFile) -> Result<()> {
    match &file.old {
        OldContents::Bytes(old) => files::write_atomically(&file.path, old),
        OldContents::NoFile => {
            files::remove_if_present(&file.path)?;
            remove_created_folders(&file.path, file.created_folder.as_deref());
            Ok(())
        }
        OldContents::Unknown => bail!("there is no copy of {}", file.path.display()),
    }
}

/// A folder that holds anything else by now stays.
pub(super) fn remove_created_folders(file: &Path, outermost: Option<&Path>) {
    let Some(outermost) = outermost else { return };
    for folder in file.ancestors().skip(1).take_while(|folder| folder.starts_with(outermost)) {
        _ = std::fs::remove_dir(folder);
    }
}
