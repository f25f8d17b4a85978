//! The files that keep vectors, one for each model.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_gateway_embed::Vectors;
use clotho_shared::{digest, files};

const EXTENSION: &str = "vectors";
const MAX_FILES: usize = 4;

pub(super) struct CacheFile {
    folder: PathBuf,
    path: PathBuf,
}

impl CacheFile {
    /// `identity` is all that a vector depends on, besides its tool.
    pub(super) fn new(folder: &Path, identity: &[&str]) -> Self {
        let path = folder.join(&digest(identity.join("\n"))[..16]).with_extension(EXTENSION);
        Self { folder: folder.into(), path }
    }

    /// All of it can be made again, so a file that cannot be used counts as empty. This blocks.
    pub(super) fn read(&self) -> Vectors {
        let vectors = match files::open_regular(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Vectors::default(),
            Err(error) => Err(error.into()),
            Ok(file) => Vectors::read(file),
        };
        vectors.unwrap_or_else(|error| {
            tracing::warn!("tools are embedded again, since {} cannot be used: {error:#}", self.path.display());
            Vectors::default()
        })
    }

    /// Also removes the files of all but the latest few models. This blocks.
    pub(super) fn write(&self, bytes: &[u8]) -> Result<()> {
        files::write_atomically(&self.path, bytes)?;

        let is_other = |path: &PathBuf| path.extension().is_some_and(|found| found == EXTENSION) && *path != self.path;
        let mut others: Vec<_> = files::entries_of(&self.folder).filter(is_other).collect();
        others.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|file| file.modified()).ok()));
        others.iter().skip(MAX_FILES - 1).try_for_each(|path| files::remove_if_present(path))
    }
}
