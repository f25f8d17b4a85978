//! The tools that change files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_base::watcher::{OldContents, WrittenFile};
use clotho_shared::files::Draft;
use clotho_shared::rules::resolve_links;
use schemars::JsonSchema;
use serde::Deserialize;

use super::read::{MAX_BYTES, read_bytes, read_text};
use super::restore::remove_created_folders;
use super::{Builtin, FileChange, Output, Workspace, blocking};

/// Writes a whole file, making its folders if need be.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    path: String,
    content: String,
}

/// Replaces exact text in a file. It must occur once, unless `replace_all` is set.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Edit {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Builtin for Write {
    const NAME: &'static str = "write";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        blocking(move || {
            let message = format!("Wrote {} bytes to {}", self.content.len(), self.path);
            replace(&workspace.path(&self.path), &workspace, || Ok(self.content))?;
            Ok(Output::text(message))
        })
        .await
    }

    fn change(&self, workspace: &Workspace) -> Option<FileChange> {
        let path = workspace.path(&self.path);
        let real = real_path(&path).ok()?;
        let old = read_text(&real).ok().or_else(|| real.exists().then(|| "[a file that cannot be shown]\n".into()));
        Some(FileChange { old, path, new: self.content.clone() })
    }
}

impl Builtin for Edit {
    const NAME: &'static str = "edit";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        blocking(move || {
            let path = workspace.path(&self.path);
            // Otherwise it would be created.
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;

            replace(&path, &workspace, || self.apply(&read_text(&path)?))?;
            Ok(Output::text(format!("Edited {}", self.path)))
        })
        .await
    }

    fn change(&self, workspace: &Workspace) -> Option<FileChange> {
        let path = workspace.path(&self.path);
        let old = read_text(&path).ok()?;
        Some(FileChange { new: self.apply(&old).ok()?, old: Some(old), path })
    }
}

impl Edit {
    fn apply(&self, text: &str) -> Result<String> {
        ensure!(!self.old_string.is_empty(), "old_string is empty; use write to make a file");
        // Models write \n whatever the file has.
        let is_crlf = self.is_in_crlf_text(text);
        let [old, new] =
            [&self.old_string, &self.new_string].map(|part| if is_crlf { with_crlf(part) } else { part.clone() });
        let Some(first) = text.find(&old) else {
            bail!("old_string is not in {}; read the file, and copy the text exactly", self.path)
        };
        if !self.replace_all && text.rfind(&old) != Some(first) {
            bail!("old_string is in {} more than once; add the text around it, or set replace_all", self.path);
        }

        // A long replacement for a frequent text could take all of the daemon's memory.
        let count = text.matches(&old).count();
        let size = (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len()));
        ensure!(
            size <= MAX_BYTES,
            "this edit would make {} larger than the limit of {} MiB; replace less, or use bash",
            self.path,
            MAX_BYTES >> 20
        );
        Ok(text.replace(&old, &new))
    }

    /// Whether the lines where `old_string` is found end in CRLF.
    fn is_in_crlf_text(&self, text: &str) -> bool {
        if self.old_string.contains('\n') {
            return text.contains(&with_crlf(&self.old_string));
        }
        let Some((before, after)) = text.split_once(&self.old_string) else { return false };
        let nearest_line = after.split_once('\n').or_else(|| before.rsplit_once('\n'));
        nearest_line.is_some_and(|(line, _)| line.ends_with('\r'))
    }
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// Gives a file new contents, and tells the watcher. If that fails, what was created for it is removed.
fn replace(path: &Path, workspace: &Workspace, contents: impl FnOnce() -> Result<String>) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let path = real_path(path).with_context(cannot_write)?;
    let is_new = !path.exists();
    let created_folder = path.ancestors().skip(1).take_while(|folder| !folder.exists()).last().map(PathBuf::from);

    let save = || {
        create_if_missing(&path).with_context(cannot_write)?;
        // The draft is a lock, so that sub-agents do not overwrite each other's edits.
        let draft = Draft::create(&path)?;
        let new = contents()?;
        let Some(watcher) = &workspace.watcher else { return draft.commit(new.as_bytes()) };

        let old = match read_bytes(&path) {
            Ok(bytes) if is_new && bytes.is_empty() => OldContents::NoFile,
            Ok(bytes) => OldContents::Bytes(bytes),
            Err(_) => OldContents::Unknown,
        };
        draft.commit(new.as_bytes())?;
        watcher.file_written(WrittenFile { path: path.clone(), old, new, created_folder: created_folder.clone() });
        Ok(())
    };
    save().inspect_err(|_| {
        if is_new && path.metadata().is_ok_and(|file| file.len() == 0) {
            _ = std::fs::remove_file(&path);
        }
        remove_created_folders(&path, created_folder.as_deref());
    })
}

/// The file that a write would replace. The path as typed does not tell: `missing/../a` does not exist, though `a` may.
fn real_path(path: &Path) -> Result<PathBuf> {
    let bytes = path.as_os_str().as_encoded_bytes();
    ensure!(!bytes.ends_with(b"/") && !bytes.ends_with(b"/."), "it is not a file");
    resolve_links(path).context("its path is too long, or has too many links")
}

fn create_if_missing(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    ensure!(!path.exists() || path.is_file(), "it is not a file");
    // This gives a new file the usual mode rather than a private one, and respects a read-only one.
    std::fs::File::options().append(true).create(true).open(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(text: &str, old: &str, new: &str) -> Result<String> {
        Edit { path: "f".into(), old_string: old.into(), new_string: new.into(), replace_all: false }.apply(text)
    }

    #[test]
    fn an_edit_keeps_the_line_endings_that_it_finds() {
        assert_eq!(edit("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz").unwrap(), "x\r\ny\r\nz\r\nc\r\n");
        assert_eq!(edit("a\r\nb", "b", "x\ny").unwrap(), "a\r\nx\r\ny");
        assert_eq!(edit("a\r\nb\nc\n", "b", "x\ny").unwrap(), "a\r\nx\ny\nc\n");
    }

    #[test]
    fn an_edit_that_could_mean_two_places_is_refused() {
        assert!(edit("aaa", "aa", "b").unwrap_err().to_string().contains("more than once"));
        assert!(edit("a b", "a  b", "c").unwrap_err().to_string().contains("is not in"));
    }
}
