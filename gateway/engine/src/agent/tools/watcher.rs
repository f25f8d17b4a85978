//! Watching one of a model's calls: a command's output is shown as it comes, and changes are kept for `/undo`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::caller::{Caller, CallerId, FileChange};
use clotho_gateway_base::watcher::{CallWatcher, OldContents, WrittenFile};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::undo::UndoLog;

const MAX_LIVE_BYTES: usize = 4096;
const LIVE_INTERVAL: Duration = Duration::from_millis(50);
/// Of a file's old and new text together. A larger change is shown without its diff.
const MAX_DIFF_BYTES: usize = 1 << 20;

pub(super) struct TurnWatcher {
    undo: Arc<UndoLog>,
    tail: Mutex<VecDeque<u8>>,
    has_printed: Notify,
    change: Mutex<Option<FileChange>>,
}

impl TurnWatcher {
    pub(super) fn new(undo: Arc<UndoLog>) -> Arc<Self> {
        Arc::new(Self { undo, tail: Mutex::default(), has_printed: Notify::new(), change: Mutex::default() })
    }

    /// Runs `work`, and meanwhile passes the end of its output to `show` whenever that has grown.
    pub(super) async fn follow<T>(&self, work: impl Future<Output = T>, show: impl Fn(&str)) -> T {
        let showing = async {
            loop {
                self.has_printed.notified().await;
                show(&self.latest_output());
                tokio::time::sleep(LIVE_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            outcome = showing => outcome,
        }
    }

    pub(super) fn take_change(&self) -> Option<FileChange> {
        self.change.lock().take()
    }

    fn latest_output(&self) -> String {
        let mut tail = self.tail.lock();
        let text = String::from_utf8_lossy(tail.make_contiguous()).into_owned();
        if tail.len() < MAX_LIVE_BYTES {
            return text;
        }
        // The first word is cut, and half of a secret would not be recognised.
        text.split_once(char::is_whitespace).map(|(_, rest)| rest.into()).unwrap_or_default()
    }
}

impl CallWatcher for TurnWatcher {
    fn server_called(&self, tool: &str) {
        self.undo.add_lasting(tool);
    }

    fn command_started(&self) {
        self.undo.add_lasting("bash");
    }

    fn command_printed(&self, bytes: &[u8]) {
        let mut tail = self.tail.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(MAX_LIVE_BYTES)..]);
        let excess = tail.len().saturating_sub(MAX_LIVE_BYTES);
        tail.drain(..excess);
        self.has_printed.notify_one();
    }

    fn file_written(&self, file: WrittenFile) {
        *self.change.lock() = as_diff(&file);
        self.undo.add_file(file);
    }
}

fn as_diff(file: &WrittenFile) -> Option<FileChange> {
    let old = match &file.old {
        OldContents::NoFile => None,
        OldContents::Bytes(bytes) => Some(str::from_utf8(bytes).ok()?),
        OldContents::Unknown => return None,
    };
    let is_small = old.map_or(0, str::len) + file.new.len() <= MAX_DIFF_BYTES;
    is_small.then(|| FileChange { path: file.path.clone(), old: old.map(Into::into), new: file.new.clone() })
}

/// A turn's caller, with a watcher added.
pub(super) struct WatchedCaller {
    pub(super) caller: Box<dyn Caller>,
    pub(super) watcher: Arc<TurnWatcher>,
}

impl Caller for WatchedCaller {
    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        Some(self.watcher.clone())
    }

    fn id(&self) -> CallerId {
        self.caller.id()
    }

    fn name(&self) -> &str {
        self.caller.name()
    }

    fn inner(&self) -> Option<&dyn Caller> {
        Some(&*self.caller)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Limit: Shown of a running command; of a finished edit
    #[test]
    fn live_output_is_the_whole_words_of_the_last_4_kib() {
        let watcher = TurnWatcher::new(Arc::default());
        let rest = "x".repeat(4089);
        watcher.command_printed(format!("first {rest}").as_bytes());
        assert_eq!(watcher.latest_output(), format!("first {rest}"));

        watcher.command_printed(b"yz");
        assert_eq!(watcher.latest_output(), format!("{rest}yz"));
    }

    /// Limit: Shown of a running command; of a finished edit
    #[test]
    fn a_change_of_more_than_1_mib_has_no_diff() {
        let has_diff = |bytes: usize| {
            let old = OldContents::Bytes(b"a".into());
            as_diff(&WrittenFile { path: "a".into(), old, new: "b".repeat(bytes), created_folder: None }).is_some()
        };
        assert_eq!([(1 << 20) - 1, 1 << 20].map(has_diff), [true, false]);
    }
}
