//! A call's id, and reading the record that it stands for.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::str::FromStr;
use std::time::SystemTime;

use anyhow::{Result, bail};
use clotho_shared::text::one_line;
use clotho_shared::wire::{CallRecord, Skipped};
use clotho_shared::{UsageError, files};

/// No record is this long.
pub(super) const MAX_LINE: u64 = 4 << 20;

/// It names no file, since a rotation changes their names and frees an inode for the next one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct CallId {
    pub(super) began_ms: i64,
    /// Where its line begins.
    pub(super) offset: u64,
}

impl CallId {
    /// The line at this offset. In another file than the call's, that is some other text.
    pub(super) fn line_in(self, mut file: &File) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        if self.offset < file.metadata()?.len() {
            file.seek(SeekFrom::Start(self.offset))?;
            BufReader::new(file.take(MAX_LINE)).read_until(b'\n', &mut line)?;
        }
        Ok(line)
    }

    /// The line's record, if it is this call's.
    pub(super) fn record_in(self, line: &[u8]) -> Option<CallRecord<Skipped>> {
        CallRecord::parse_without_payloads(line)
            .filter(|record| record.began().map(milliseconds) == Some(self.began_ms))
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.began_ms, self.offset)
    }
}

impl FromStr for CallId {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let parse =
            |(time, offset): (&str, &str)| Some(Self { began_ms: time.parse().ok()?, offset: offset.parse().ok()? });
        let id = text.split_once('-').and_then(parse);
        id.ok_or_else(|| UsageError(format!("{} is not the id of a call. Pick one from the list", one_line(text, 60))))
    }
}

/// A call's record, and its whole line. This blocks.
pub(crate) fn find(log: &Path, id: &str) -> Result<(CallRecord<Skipped>, String)> {
    let id: CallId = id.parse()?;
    for file in files::open_generations(log)? {
        let line = id.line_in(&file)?;
        if let Some(record) = id.record_in(&line) {
            return Ok((record, String::from_utf8_lossy(&line).trim_end().into()));
        }
    }
    bail!("this call is no longer in the log, which deletes its oldest calls as new ones arrive")
}

pub(super) fn milliseconds(time: SystemTime) -> i64 {
    const END_OF_YEAR_9999: u128 = 253_402_300_800_000;
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis().min(END_OF_YEAR_9999) as i64
}
