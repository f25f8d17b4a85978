//! A chat of Python Clotho's, as entries of ours. Its file is only ever read.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::journal;

use super::Header;
use super::python_turn::{LINKED_IMAGE, Turn};
use crate::agent::transcript::CANCELLED;
use crate::agent::{Entry, Part, text_of};

/// To be resumed, it is held in memory as a whole.
const MAX_FILE: u64 = 256 << 20;
/// What Python Clotho puts in place of a message that was only images, when it repeats that after a summary.
const IMAGE_NOTE: &str = "(image previously shared)";
const NO_SUMMARY: &str = "The earlier messages were dropped without a summary.";

pub(in crate::agent) struct PythonChat {
    pub entries: Vec<Entry>,
    /// Which lines were left out, if any.
    pub warning: Option<String>,
}

/// Reads a chat from one compaction to the next, so that it holds little more than a model's context.
pub(super) struct PythonEntries {
    path: PathBuf,
    /// `None` once the file has ended.
    turns: Option<Turns>,
    history: History,
    ready: std::vec::IntoIter<Entry>,
    unreadable: Vec<usize>,
}

/// Each line that is not blank, with its number.
type Turns = Box<dyn Iterator<Item = Result<(usize, Option<Turn>)>>>;

impl PythonChat {
    pub(in crate::agent) fn read(path: &Path) -> Result<Self> {
        let mut reader = PythonEntries::open(path)?;
        let entries = reader.by_ref().collect::<Result<_>>()?;
        Ok(Self { entries, warning: reader.warning() })
    }
}

impl PythonEntries {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            turns: Some(turns(path)?),
            history: History::default(),
            ready: Vec::new().into_iter(),
            unreadable: Vec::new(),
        })
    }

    /// Which of the lines read so far were left out, if any.
    pub(super) fn warning(&self) -> Option<String> {
        let path = self.path.display();
        self.unreadable.first().map(|first| match self.unreadable.len() - 1 {
            0 => format!("line {first} of {path} cannot be read, and is left out"),
            more => format!("line {first} of {path} and {more} more cannot be read, and are left out"),
        })
    }

    /// Returns the entries that no later section can change, and keeps `turns` if there is one.
    fn read_section(&mut self, mut turns: Turns) -> Result<Vec<Entry>> {
        let mut section = Section::default();
        while let Some(turn) = turns.next() {
            match turn? {
                (number, None) => self.unreadable.push(number),
                (_, Some(Turn::System { .. })) => {}
                (_, Some(Turn::Compaction)) => {
                    self.turns = Some(turns);
                    self.history.add(section);
                    return Ok(self.history.take_before_context());
                }
                (_, Some(Turn::Summary(text))) if section.summary.is_none() && section.entries.is_empty() => {
                    section.summary = Some(text);
                }
                (_, Some(Turn::Summary(text))) => section.entries.push(Entry::User { parts: vec![Part::text(text)] }),
                (_, Some(Turn::Entries(entries))) => section.entries.extend(entries),
            }
        }
        self.history.add(section);
        self.history.close_calls();
        Ok(std::mem::take(&mut self.history).entries)
    }
}

impl Iterator for PythonEntries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.ready.next() {
                return Some(Ok(entry));
            }
            let turns = self.turns.take()?;
            match self.read_section(turns) {
                Ok(entries) => self.ready = entries.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// Reads as far as the first message. Returns `None` if there is none.
pub(super) fn read_header(path: &Path) -> Result<Option<Header>> {
    let mut folder = None;
    for turn in turns(path)? {
        let first_message = match turn?.1 {
            Some(Turn::System { folder: named }) => {
                folder = folder.or(named);
                continue;
            }
            Some(Turn::Summary(text)) => text,
            Some(Turn::Entries(entries)) => match entries.last() {
                Some(Entry::User { parts }) => text_of(parts),
                _ => String::new(),
            },
            Some(Turn::Compaction) | None => continue,
        };
        return Ok(Some(Header::new(&first_message, folder.unwrap_or_default())));
    }
    Ok(None)
}

fn turns(path: &Path) -> Result<Turns> {
    let file = journal::open_to_read(path)?;
    ensure!(file.metadata()?.len() <= MAX_FILE, "{} is over the limit of {} MiB", path.display(), MAX_FILE >> 20);

    let lines = (1..).zip(BufReader::new(file).split(b'\n'));
    let filled = lines.filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
    let path = path.to_owned();
    Ok(Box::new(filled.map(move |(number, line)| {
        let line = line.with_context(|| format!("cannot read {}", path.display()))?;
        Ok((number, Turn::parse(&line)))
    })))
}

/// The lines between two compactions.
#[derive(Default)]
struct Section {
    summary: Option<String>,
    entries: Vec<Entry>,
}

#[derive(Default)]
struct History {
    entries: Vec<Entry>,
    /// Where each entry of Python Clotho's context is in `entries`, which also has summaries and added results.
    context: Vec<usize>,
    open_calls: Vec<String>,
}

impl History {
    /// The entries that a section repeats are kept by its summary instead, so that they are shown once.
    fn add(&mut self, section: Section) {
        let repeated = self.count_repeated(&section.entries);
        let dropped = self.context.len() - repeated;
        self.context.drain(..dropped);

        if section.summary.is_some() || dropped > 0 {
            if repeated == 0 {
                self.close_calls();
            }
            let kept = &self.entries[self.context.first().copied().unwrap_or(self.entries.len())..];
            let kept = kept.iter().filter(|entry| !matches!(entry, Entry::Summary { .. })).count();
            self.entries.push(Entry::Summary { text: section.summary.unwrap_or(NO_SUMMARY.into()), kept });
        }

        for entry in section.entries.into_iter().skip(repeated) {
            self.push(entry);
        }
    }

    fn take_before_context(&mut self) -> Vec<Entry> {
        let count = self.context.first().copied().unwrap_or(self.entries.len());
        for position in &mut self.context {
            *position -= count;
        }
        self.entries.drain(..count).collect()
    }

    /// How many entries at the start of a section are those at the end of the context.
    fn count_repeated(&self, section: &[Entry]) -> usize {
        let is_repeat = |count: &usize| {
            let latest = &self.context[self.context.len() - count..];
            latest.iter().zip(section).all(|(position, again)| repeats(&self.entries[*position], again))
        };
        (1..=self.context.len().min(section.len())).rev().find(is_repeat).unwrap_or(0)
    }

    fn push(&mut self, entry: Entry) {
        let answered = match &entry {
            Entry::Result { id, .. } => self.open_calls.iter().position(|call| call == id),
            _ => None,
        };
        let entry = match (answered, entry) {
            (Some(position), entry) => {
                self.open_calls.remove(position);
                entry
            }
            // Providers refuse a result without its call.
            (None, Entry::Result { parts, .. }) => {
                self.close_calls();
                Entry::User { parts: [vec![Part::text("A tool's result:")], parts].concat() }
            }
            (None, entry) => {
                self.close_calls();
                entry
            }
        };

        if let Entry::Assistant(answer) = &entry {
            self.open_calls = answer.calls.iter().map(|call| call.id.clone()).collect();
        }
        self.context.push(self.entries.len());
        self.entries.push(entry);
    }

    /// Python Clotho stores no result for a call that was cancelled.
    fn close_calls(&mut self) {
        self.entries.extend(self.open_calls.drain(..).map(|id| Entry::failure(&id, CANCELLED)));
    }
}

/// A repeated message has lost its images.
fn repeats(original: &Entry, again: &Entry) -> bool {
    let (Entry::User { parts }, Entry::User { parts: repeated }) = (original, again) else { return original == again };
    let is_linked_image = |part: &Part| matches!(part, Part::Text { text } if text.starts_with(LINKED_IMAGE));
    let text = text_of(&parts.iter().filter(|part| !is_linked_image(part)).cloned().collect::<Vec<_>>());
    parts == repeated || text_of(repeated) == if text.is_empty() { IMAGE_NOTE } else { &text }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;
    use crate::agent::Chat;

    /// A message, an answer, or a call that gets its result or does not.
    fn turns_of(index: usize, kind: u8) -> Vec<Value> {
        let id = index.to_string();
        let call =
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "t", "arguments": {}}]});
        match kind {
            0 => vec![json!({"role": "user", "content": id})],
            1 => vec![json!({"role": "assistant", "content": id})],
            2 => vec![call],
            _ => vec![
                call,
                json!({"role": "tool", "content": [{"type": "tool_result", "tool_use_id": id, "content": id}]}),
            ],
        }
    }

    fn read(turns: &[Value]) -> Vec<Entry> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, turns.iter().map(|turn| format!("{turn}\n")).collect::<String>()).unwrap();
        PythonChat::read(file.path()).unwrap().entries
    }

    fn without_count(entry: &Entry) -> Entry {
        match entry {
            Entry::Summary { text, .. } => Entry::Summary { text: text.clone(), kept: 0 },
            entry => entry.clone(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_context_is_what_follows_the_last_compaction_and_the_history_has_each_turn_once(
            steps in prop::collection::vec((0..4u8, prop::option::weighted(0.2, 0..6usize)), 0..12),
        ) {
            let mut said = Vec::new();
            let mut file = Vec::new();
            let mut summary = Vec::new();
            let mut context: Vec<Value> = Vec::new();
            for (index, (kind, compaction)) in steps.into_iter().enumerate() {
                for (position, turn) in turns_of(index, kind).into_iter().enumerate() {
                    said.push(turn.clone());
                    file.push(turn.clone());
                    context.push(turn);

                    // It may come between a call and its result, and what it keeps never starts with a result.
                    let Some(kept) = compaction.filter(|_| position == 0) else { continue };
                    let start = context.len().saturating_sub(kept.max(usize::from(kind == 3)));
                    context = context.drain(start..).skip_while(|turn| turn["role"] == "tool").collect();
                    summary = vec![json!({"role": "user", "content": format!("[CONVERSATION SUMMARY]\n{index}")})];
                    file.push(json!({"role": "compaction"}));
                    file.extend(summary.iter().chain(&context).cloned());
                }
            }

            let mut entries = read(&file);
            let sent = Chat::context_of(entries.clone());
            let expected = read(&[summary, context].concat());
            prop_assert_eq!(sent.iter().map(without_count).collect::<Vec<_>>(), expected);
            entries.retain(|entry| !matches!(entry, Entry::Summary { .. }));
            prop_assert_eq!(entries, read(&said));
        }
    }
}
