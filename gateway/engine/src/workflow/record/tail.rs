//! Reading a run's file while it may still grow.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use clotho_gateway_base::journal;

use super::stored::Line;

/// All of this blocks.
pub(crate) struct Tail<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// Where the next line begins.
    pub(crate) offset: u64,
}

impl<'a> Tail<'a> {
    /// It is at the first line after the header.
    pub(crate) fn open(path: &'a Path) -> Result<Self> {
        let mut reader = BufReader::new(journal::open_to_read(path)?);
        let offset = reader.skip_until(b'\n')?.try_into()?;
        Ok(Self { path, reader, offset })
    }

    pub(crate) fn seek(&mut self, offset: u64) -> Result<()> {
        self.offset = self.reader.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    /// A line that is still being written is left for the next call.
    pub(crate) fn next_line(&mut self) -> Result<Option<Line>> {
        loop {
            let mut line = Vec::new();
            let length = self.reader.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                self.reader.seek_relative(-i64::try_from(length)?)?;
                return Ok(None);
            }
            self.offset += u64::try_from(length)?;
            if let Some(entry) = journal::parse_entry(Ok(line), self.path) {
                return entry.map(Some);
            }
        }
    }
}
