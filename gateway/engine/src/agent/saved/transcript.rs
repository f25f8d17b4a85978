//! One part of a chat as it is read on a screen, with each result beside its call.

use std::path::Path;

use anyhow::Result;
use clotho_shared::Home;
use clotho_shared::text::quoted;
use clotho_shared::wire::{ChatCallResult, ChatInfo, ChatMessage, Transcript, TranscriptMessage, TranscriptPart};

use super::SavedChat;
use super::pages::message_of;
use super::positions::{Entries, Positioned, Reader};
use super::search::Query;
use crate::agent::Entry;

const PART_ENTRIES: usize = 200;
const PART_BYTES: usize = 1 << 20;
/// A part may go this many times over its size, to keep results with their calls.
const OVERRUN: usize = 4;

/// Entries in the order in which they were read.
#[derive(Default)]
struct Stretch {
    entries: Vec<Positioned>,
    bytes: usize,
    /// The position of the first entry that did not fit.
    next: Option<u64>,
    problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forwards,
    Backwards,
}

impl SavedChat {
    pub(crate) fn transcript(&self, home: &Home, part: &TranscriptPart) -> Result<Transcript> {
        let chat = self.describe_readable(home)?;
        let reader = Reader::open(self)?;
        let matched = match part {
            TranscriptPart::Around(text) => reader.find(&Query::new(text.trim())?)?,
            _ => None,
        };

        let read_before = |end| anyhow::Ok(Stretch::read(reader.backwards(end)?, Direction::Backwards));
        let read_from = |start| anyhow::Ok(Stretch::read(reader.forwards(start)?, Direction::Forwards));
        let (before, after) = match (part, matched) {
            (_, Some(position)) => (read_before(position)?, read_from(position)?),
            (TranscriptPart::Before(end), _) => (read_before(*end)?, Stretch::none_of(reader.forwards(*end)?)),
            (TranscriptPart::From(start), _) => (Stretch::none_of(reader.backwards(*start)?), read_from(*start)?),
            (TranscriptPart::Latest | TranscriptPart::Around(_), _) => (read_before(u64::MAX)?, Stretch::default()),
        };

        let mut transcript = Transcript {
            resume: resume_command(&chat),
            chat,
            messages: Vec::new(),
            earlier: None,
            later: after.next,
            found: None,
            problems: Vec::from_iter(reader.warning().or(before.problem).or(after.problem)),
        };
        for Positioned { position, entry, .. } in before.entries.into_iter().rev().chain(after.entries) {
            let shown_at = add(&mut transcript.messages, position, message_of(entry));
            if matched == Some(position) {
                transcript.found = Some(shown_at);
            }
        }
        transcript.earlier = before.next.and(transcript.messages.first()).map(|first| first.position);
        Ok(transcript)
    }
}

impl Stretch {
    /// A damaged line is left out, so that the rest can still be read.
    fn read(entries: Entries, direction: Direction) -> Self {
        let mut stretch = Self::default();
        let mut damaged = 0;
        for entry in entries {
            match entry {
                Ok(entry) if stretch.ends_at(&entry, direction) => {
                    stretch.next = Some(entry.position);
                    break;
                }
                Ok(entry) => {
                    stretch.bytes += entry.bytes;
                    stretch.entries.push(entry);
                }
                Err(error) => {
                    stretch.problem = Some(format!("{error:#}"));
                    damaged += 1;
                    // An error of the disk would come again for ever.
                    if damaged == PART_ENTRIES {
                        break;
                    }
                }
            }
        }
        stretch
    }

    /// Only finds out whether there are any.
    fn none_of(entries: Entries) -> Self {
        let next = entries.take(PART_ENTRIES).flatten().next();
        Self { next: next.map(|entry| entry.position), ..Self::default() }
    }

    fn ends_at(&self, next: &Positioned, direction: Direction) -> bool {
        let after_the_cut = if direction == Direction::Forwards { Some(next) } else { self.entries.last() };
        let parts_a_result = after_the_cut.is_some_and(|after| matches!(after.entry, Entry::Result { .. }));
        let factor = if parts_a_result { OVERRUN } else { 1 };
        self.entries.len() >= factor * PART_ENTRIES || self.bytes >= factor * PART_BYTES
    }
}

/// Returns the position of the message that shows it, which for a result is that of its call.
fn add(messages: &mut Vec<TranscriptMessage>, position: u64, message: ChatMessage) -> u64 {
    let ChatMessage::Result { id, text, is_error, images } = message else {
        messages.push(TranscriptMessage { position, message });
        return position;
    };

    // Some providers use an id again, so only the latest answer's calls are considered.
    let answer = messages.iter_mut().rfind(|earlier| matches!(earlier.message, ChatMessage::Assistant { .. }));
    if let Some(TranscriptMessage { position, message: ChatMessage::Assistant { calls, .. } }) = answer
        && let Some(call) = calls.iter_mut().find(|call| call.id == id && call.result.is_none())
    {
        call.result = Some(ChatCallResult { text, is_error, images });
        return *position;
    }

    messages.push(TranscriptMessage { position, message: ChatMessage::Result { id, text, is_error, images } });
    position
}

/// A chat works in the folder that it is resumed in.
fn resume_command(chat: &ChatInfo) -> String {
    let command = format!("clotho --chat {}", quoted(&chat.id));
    let folder = Path::new(&chat.folder);
    // A control character could act on the terminal that the command is pasted into.
    let can_enter = folder.is_absolute() && folder.is_dir() && !chat.folder.contains(char::is_control);
    if can_enter { format!("cd {} && {command}", quoted(&chat.folder)) } else { command }
}
