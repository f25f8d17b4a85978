//! A chat's entries from any position, in either direction, so that reading a part costs no more than that part.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use clotho_gateway_base::journal;
use clotho_shared::lines::ReversedLines;
use clotho_shared::wire::ChatSource;

use super::search::Query;
use super::{PythonChat, SavedChat};
use crate::agent::Entry;

pub(super) type Entries<'a> = Box<dyn Iterator<Item = Result<Positioned>> + 'a>;

pub(super) struct Positioned {
    pub position: u64,
    /// About how much of the file it takes.
    pub bytes: usize,
    pub entry: Entry,
}

pub(super) enum Reader<'a> {
    /// A position is the offset of a line.
    Ours(&'a SavedChat),
    /// A position is an index, since a line's meaning depends on those before it.
    Python(PythonChat),
}

impl<'a> Reader<'a> {
    pub(super) fn open(chat: &'a SavedChat) -> Result<Self> {
        Ok(match chat.source {
            ChatSource::Clotho => Self::Ours(chat),
            ChatSource::PythonClotho => Self::Python(PythonChat::read(&chat.path)?),
        })
    }

    pub(super) fn warning(&self) -> Option<String> {
        match self {
            Self::Ours(_) => None,
            Self::Python(chat) => chat.warning.clone(),
        }
    }

    pub(super) fn find(&self, query: &Query) -> Result<Option<u64>> {
        Ok(match self {
            Self::Ours(chat) => chat.first_match(query)?.map(|(offset, _)| offset),
            Self::Python(chat) => chat.entries.iter().position(|entry| query.is_in(entry)).map(|index| index as u64),
        })
    }

    pub(super) fn forwards(&self, start: u64) -> Result<Entries<'_>> {
        let path = match self {
            Self::Ours(chat) => &chat.path,
            Self::Python(chat) => return Ok(Box::new(chat.entries.iter().enumerate().skip(start as usize).map(copy))),
        };

        let file = journal::open_to_read(path)?;
        let end = file.metadata()?.len();
        let mut file = BufReader::new(file);
        let mut next = file.seek(SeekFrom::Start(start.min(end)))?;
        Ok(Box::new(file.split(b'\n').filter_map(move |line| {
            let position = next;
            next += line.as_ref().map_or(0, Vec::len) as u64 + 1;
            parse(line, position, path)
        })))
    }

    /// From the entry before `end` to the first.
    pub(super) fn backwards(&self, end: u64) -> Result<Entries<'_>> {
        let path = match self {
            Self::Ours(chat) => &chat.path,
            Self::Python(chat) => {
                return Ok(Box::new(chat.entries.iter().enumerate().take(end as usize).rev().map(copy)));
            }
        };

        let mut lines = ReversedLines::ending_at(journal::open_to_read(path)?, end)?;
        let lines = std::iter::from_fn(move || Some((lines.next()?, lines.position())));
        Ok(Box::new(lines.filter_map(move |(line, position)| parse(line, position, path))))
    }
}

/// Returns `None` for the header, and for a line that was cut short.
fn parse(line: std::io::Result<Vec<u8>>, position: u64, path: &Path) -> Option<Result<Positioned>> {
    let bytes = line.as_ref().map_or(0, Vec::len);
    let entry = journal::parse_entry(line, path).filter(|_| position > 0)?;
    Some(entry.map(|entry| Positioned { position, bytes, entry }))
}

fn copy((index, entry): (usize, &Entry)) -> Result<Positioned> {
    Ok(Positioned { position: index as u64, bytes: entry.tokens() * 4, entry: entry.clone() })
}
