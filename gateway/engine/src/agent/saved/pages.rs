//! A chat in pages, so that one of any size can be shown, to a reader of any speed.

use std::io::{BufRead, BufReader, Seek, SeekFrom};

use anyhow::{Context, Result};
use clotho_gateway_base::journal;
use clotho_shared::Home;
use clotho_shared::wire::{ChatCall, ChatMessage, ChatPage, ChatSource};

use super::{PythonEntries, SavedChat};
use crate::agent::{Entry, Part, ToolUse, text_of, typed_text};

const PAGE_BYTES: u64 = 1 << 20;
/// Each page of a chat of Python Clotho's reads the file from its start, so there are few.
const PYTHON_PAGE_BYTES: usize = 16 << 20;

impl SavedChat {
    /// `cursor` is 0, or the `next` of the page before.
    pub(crate) fn page(&self, home: &Home, cursor: u64) -> Result<ChatPage> {
        let chat = self.describe_readable(home)?;
        let mut page = ChatPage { chat, messages: Vec::new(), problems: Vec::new(), next: None };
        match self.source {
            ChatSource::Clotho => self.fill_from_offset(&mut page, cursor)?,
            ChatSource::PythonClotho => self.fill_from_index(&mut page, usize::try_from(cursor)?)?,
        }
        Ok(page)
    }

    /// A damaged line is left out, so that the rest can still be read.
    fn fill_from_offset(&self, page: &mut ChatPage, start: u64) -> Result<()> {
        let mut file = BufReader::new(journal::open_to_read(&self.path)?);
        let mut offset = file.seek(SeekFrom::Start(start))?;
        for line in file.split(b'\n') {
            let line = line.with_context(|| format!("cannot read {}", self.path.display()))?;
            let is_header = offset == 0;
            offset += line.len() as u64 + 1;

            match journal::parse_entry(Ok(line), &self.path).filter(|_| !is_header) {
                Some(Ok(entry)) => page.messages.push(message_of(entry)),
                Some(Err(error)) if page.problems.is_empty() => page.problems.push(format!("{error:#}")),
                Some(Err(_)) | None => {}
            }
            if offset - start >= PAGE_BYTES {
                page.next = Some(offset);
                break;
            }
        }
        Ok(())
    }

    fn fill_from_index(&self, page: &mut ChatPage, start: usize) -> Result<()> {
        let mut entries = PythonEntries::open(&self.path)?;
        let mut bytes = 0;
        for (index, entry) in entries.by_ref().enumerate() {
            let entry = entry?;
            if index < start {
                continue;
            }
            if bytes >= PYTHON_PAGE_BYTES {
                page.next = Some(index as u64);
                return Ok(());
            }
            let message = message_of(entry);
            bytes += serde_json::to_vec(&message)?.len();
            page.messages.push(message);
        }
        // Only the last page has read every line.
        page.problems.extend(entries.warning());
        Ok(())
    }
}

pub(super) fn message_of(entry: Entry) -> ChatMessage {
    let images = |parts: &[Part]| parts.iter().filter(|part| matches!(part, Part::Image { .. })).count();
    match entry {
        Entry::User { parts } => {
            let text = typed_text(&parts);
            let attached = text_of(&parts).strip_prefix(&text).unwrap_or_default().trim_start().into();
            ChatMessage::User { text, attached, images: images(&parts) }
        }
        Entry::Assistant(answer) => {
            let call_of = |ToolUse { id, name, arguments }| ChatCall { id, name, arguments, result: None };
            let calls = answer.calls.into_iter().map(call_of).collect();
            let thinking = answer.raw.map(|raw| raw.thinking()).unwrap_or_default();
            ChatMessage::Assistant { text: answer.text, thinking, model: answer.model, calls }
        }
        Entry::Result { id, parts, is_error } => {
            ChatMessage::Result { id, text: text_of(&parts), is_error, images: images(&parts) }
        }
        Entry::Summary { text, .. } => ChatMessage::Summary { text },
    }
}
