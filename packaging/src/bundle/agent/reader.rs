//! Reads an agent's files without leaving the bundle, and collects what there is to say about them.
//!
//! Callers see why an agent cannot run, so a message names a file by its path in the bundle.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use clotho_shared::{files, yaml};
use serde::de::DeserializeOwned;

use crate::bundle::letter_case;

pub(super) struct Reader<'a> {
    pub(super) root: &'a Path,
    pub(super) files: Vec<PathBuf>,
    pub(super) ignored: Vec<String>,
    pub(super) risks: Vec<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, files: Vec::new(), ignored: Vec::new(), risks: Vec::new() }
    }

    /// The full path of a file or a folder of the bundle, or `None` if there is no such thing.
    pub(super) fn locate(&self, path: &Path) -> Result<Option<PathBuf>, String> {
        let outside = || format!("{} is outside the bundle; move it in", path.display());
        if !files::stays_inside(path) {
            return Err(outside());
        }

        let full = self.root.join(plain(path));
        match full.canonicalize() {
            Ok(real) if self.root.canonicalize().is_ok_and(|root| real.starts_with(root)) => Ok(Some(full)),
            Ok(_) => Err(outside()),
            Err(error) if error.kind() == ErrorKind::NotFound && !full.is_symlink() => Ok(None),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }

    /// A file's text, with the line ends of Unix.
    pub(super) fn text(&mut self, path: &Path) -> Result<Option<String>, String> {
        let Some(full) = self.locate(path)? else { return Ok(None) };
        self.files.push(plain(path));
        let shorten = |message: String| message.replace(&*full.to_string_lossy(), &path.to_string_lossy());
        let text = files::read_text(&full).map_err(|error| shorten(error.0))?;
        Ok(text.map(|text| text.replace("\r\n", "\n")))
    }

    /// `None` if the file is missing, or has only comments.
    pub(super) fn yaml<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<T>, String> {
        let Some(text) = self.text(path)? else { return Ok(None) };
        self.ignored.extend(letter_case::warnings(path, &text));
        yaml::parse(path, &text).map_err(|error| error.0)
    }
}

/// A path without its `./`.
pub(super) fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}
