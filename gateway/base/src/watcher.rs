//! What a call does while it runs, for a caller that shows it or can undo it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub trait CallWatcher: Send + Sync {
    /// A server is sent a call that may change something.
    fn server_called(&self, _tool: &str) {}

    fn command_started(&self);

    fn command_printed(&self, bytes: &[u8]);

    /// This may come after the call was cancelled, since a write is never stopped halfway.
    fn file_written(&self, file: WrittenFile);

    /// Only a watcher that lets a command outlive its turn has one. Cancelling it asks the command to end.
    fn background_stop(&self) -> Option<CancellationToken> {
        None
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WrittenFile {
    /// With its links resolved.
    pub path: PathBuf,
    pub old: OldContents,
    pub new: String,
    /// The outermost folder that was created for it.
    pub created_folder: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum OldContents {
    NoFile,
    Bytes(Vec<u8>),
    /// The file was too large, or could not be read.
    Unknown,
}
