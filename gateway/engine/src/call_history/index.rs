//! What filters and sums need of each call, in 32 bytes. Each line of the log is parsed once.

use std::collections::HashMap;
use std::fs::File;
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clotho_shared::files::{OLDER_LOGS, open_generations};
use clotho_shared::wire::{CallFilter, CallOutcome, CallRecord, CallSource, CallTarget, LogPosition, Skipped};

use super::id::{CallId, MAX_LINE, milliseconds};

/// The log rotates long before this, so a larger file was made by something else. Only its end is read.
const MAX_FILE: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct CallIndex {
    /// Newest first.
    files: Vec<IndexedFile>,
}

struct IndexedFile {
    /// While it is open, no other file can get its inode.
    file: File,
    /// Where the lines that have been read begin, and where they end.
    start: u64,
    end: LogPosition,
    rows: Vec<Row>,
    targets: Numbered<CallTarget>,
    sources: Numbered<CallSource>,
}

pub(super) struct Row {
    pub(super) id: CallId,
    pub(super) duration_ms: f32,
    pub(super) outcome: CallOutcome,
    target: u32,
    source: u32,
}

/// A row, with the file that has its names and its record.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) row: &'a Row,
    file: &'a IndexedFile,
}

/// Values that many rows share, each kept once.
struct Numbered<T> {
    values: Vec<Arc<T>>,
    numbers: HashMap<Arc<T>, u32>,
}

impl CallIndex {
    /// Reads what was added to the log, and forgets the files that have left it. This blocks.
    pub(crate) fn update(&mut self, log: &Path) -> Result<()> {
        let generations = open_generations(log)?;
        self.read(generations).with_context(|| format!("cannot read {}", log.display()))
    }

    fn read(&mut self, generations: Vec<File>) -> io::Result<()> {
        let mut known = std::mem::take(&mut self.files);
        for file in generations {
            let inode = file.metadata()?.ino();
            let is_same = |indexed: &IndexedFile| indexed.end.inode == inode;
            let mut indexed = match known.iter().position(is_same).map(|position| known.swap_remove(position)) {
                Some(indexed) if indexed.has_only_grown()? && !indexed.is_too_large()? => indexed,
                _ => IndexedFile::new(file)?,
            };
            indexed.read_new_lines()?;
            self.files.push(indexed);
        }
        Ok(())
    }

    /// The calls that pass the filter, latest first. With `from`, they begin there, and there are none if it is gone.
    pub(super) fn matching(&self, filter: &CallFilter, from: Option<CallId>) -> Vec<Call<'_>> {
        let mut calls = Vec::new();
        let mut skip_to = from;
        for file in &self.files {
            let Some(rows) = skip_to.map_or(Some(&file.rows[..]), |id| file.rows_through(id)) else { continue };
            skip_to = None;

            let targets: Vec<_> = file.targets.values.iter().map(|target| filter.matches_target(target)).collect();
            let sources: Vec<_> = file.sources.values.iter().map(|source| filter.matches_source(source)).collect();
            for row in rows.iter().rev() {
                if targets[row.target as usize]
                    && sources[row.source as usize]
                    && filter.matches_outcome(row.outcome)
                    && filter.matches_time(SystemTime::UNIX_EPOCH + Duration::from_millis(row.id.began_ms as u64))
                {
                    calls.push(Call { row, file });
                }
            }
        }
        calls
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &str> {
        self.files.iter().flat_map(|file| &file.targets.values).filter_map(|target| target.server.as_deref())
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = &str> {
        self.files.iter().flat_map(|file| &file.sources.values).map(|source| source.client.as_str())
    }

    /// When the oldest call began, if the log has all its files and so may have deleted older ones.
    pub(super) fn kept_since_ms(&self) -> Option<i64> {
        Some(self.files.get(OLDER_LOGS)?.rows.first()?.id.began_ms)
    }
}

impl IndexedFile {
    fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let start = metadata.len().saturating_sub(MAX_FILE);
        let end = LogPosition { inode: metadata.ino(), offset: start };
        Ok(Self { file, start, end, rows: Vec::new(), targets: Numbered::new(), sources: Numbered::new() })
    }

    /// A file that was emptied may have grown again since, so its length does not tell.
    fn has_only_grown(&self) -> io::Result<bool> {
        let Some(row) = self.rows.last() else { return Ok(false) };
        Ok(Call { row, file: self }.record()?.is_some())
    }

    /// At twice the limit, so that a file which is never rotated is not read again for each new line.
    fn is_too_large(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.len() > self.start + 2 * MAX_FILE)
    }

    fn read_new_lines(&mut self) -> io::Result<()> {
        let mut reader = BufReader::new(self.file.try_clone()?);
        reader.seek(SeekFrom::Start(self.end.offset))?;
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
            let is_unfinished = !line.ends_with(b"\n") && length < MAX_LINE;
            if is_unfinished {
                return Ok(());
            }
            self.add(&line);
            self.end.offset += length;
        }
    }

    /// A line that was torn is left out.
    fn add(&mut self, line: &[u8]) {
        let Some(record) = CallRecord::parse_without_payloads(line) else { return };
        let Some(began) = record.began() else { return };
        self.rows.push(Row {
            id: CallId { began_ms: milliseconds(began), offset: self.end.offset },
            duration_ms: record.duration_ms as f32,
            outcome: record.outcome,
            target: self.targets.number(record.target()),
            source: self.sources.number(record.source()),
        });
    }

    fn rows_through(&self, id: CallId) -> Option<&[Row]> {
        let rows = &self.rows[..self.rows.partition_point(|row| row.id.offset <= id.offset)];
        (rows.last()?.id == id).then_some(rows)
    }
}

impl<'a> Call<'a> {
    pub(super) fn target(self) -> &'a CallTarget {
        &self.file.targets.values[self.row.target as usize]
    }

    pub(super) fn source(self) -> &'a CallSource {
        &self.file.sources.values[self.row.source as usize]
    }

    /// `None` if the file was overwritten. This blocks.
    pub(super) fn record(self) -> io::Result<Option<CallRecord<Skipped>>> {
        let id = self.row.id;
        Ok(id.record_in(&id.line_in(&self.file.file)?))
    }
}

impl<T: Hash + Eq> Numbered<T> {
    fn new() -> Self {
        Self { values: Vec::new(), numbers: HashMap::new() }
    }

    fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(Arc::new(value)).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
