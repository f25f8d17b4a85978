//! Reads the end of the gateway's log, or what it says about one server.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::files;
use crate::lines::ReversedLines;
use crate::wire::LogPosition;

/// The latest of the lines that were asked for.
#[derive(Default)]
pub struct LogTail {
    /// From the oldest to the newest.
    pub lines: Vec<String>,
    /// Whether it stopped before the log's start.
    pub is_partial: bool,
    /// Where the log ended.
    pub end: Option<LogPosition>,
}

impl LogTail {
    /// Reads backwards until `select` has given `count` lines, or `max_bytes` have been read. This blocks.
    pub fn read(path: &Path, count: usize, max_bytes: usize, select: impl Fn(&str) -> Option<&str>) -> Result<Self> {
        let mut tail = Self::default();
        let mut bytes_read = 0;
        'files: for file in files::open_generations(path)? {
            let inode = file.metadata()?.ino();
            let lines = ReversedLines::new(file)?;
            tail.end.get_or_insert(LogPosition { inode, offset: lines.position() });

            for line in lines.map_while(Result::ok) {
                if tail.lines.len() == count || bytes_read >= max_bytes {
                    tail.is_partial = true;
                    break 'files;
                }
                bytes_read += line.len();
                let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line));
                tail.lines.extend(select(&text).map(String::from));
            }
        }
        tail.lines.reverse();
        Ok(tail)
    }
}

/// Selects the lines about a server, without the field that says so. With `None`, it selects every line.
pub fn lines_about(server: Option<&str>) -> impl Fn(&str) -> Option<&str> + use<> {
    let suffix = server.map(|name| format!(" server={name:?}")).unwrap_or_default();
    move |line| line.strip_suffix(&suffix)
}
