//! Finds the chats that contain a text.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use clotho_gateway_base::journal;
use clotho_shared::text::one_line;
use clotho_shared::wire::{ChatMatch, ChatMatches, ChatSource, SearchChats};
use clotho_shared::{Home, bail_usage};
use regex::Regex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::SavedChat;
use super::python_turn::Turn;
use crate::agent::{Entry, text_of};
use crate::file_cache::FileCache;

const MAX_TEXT: usize = 1000;
/// How many bytes an excerpt has before the match.
const LEAD: usize = 20;
const MAX_EXCERPT: usize = 160;

/// Each chat's first match for a text.
pub(crate) type SearchCache = FileCache<String, Option<(u64, String)>>;

pub(super) struct Query {
    in_text: Regex,
    /// Whether a line of JSON may have the text, which saves parsing nearly all of them.
    in_line: regex::bytes::Regex,
}

impl SavedChat {
    /// The latest chats first, in any letter case.
    pub(crate) fn search(
        home: &Home,
        request: &SearchChats,
        cache: &mut SearchCache,
        cancel: &CancellationToken,
    ) -> Result<ChatMatches> {
        let query = Query::new(&request.text)?;
        cache.set_question(request.text.clone());
        let mut found = ChatMatches { matches: Vec::new(), problems: Vec::new() };
        for saved in Self::latest(home, "") {
            if found.matches.len() >= request.limit || cancel.is_cancelled() {
                break;
            }
            match cache.get(&saved.path, || saved.first_match(&query)).cloned() {
                Ok(None) => {}
                Ok(Some((_, excerpt))) => {
                    found.matches.extend(saved.describe(home).map(|chat| ChatMatch { chat, excerpt }))
                }
                Err(error) => found.problems.push(format!("{error:#}")),
            }
        }
        Ok(found)
    }

    /// The offset of its line, and an excerpt.
    pub(super) fn first_match(&self, query: &Query) -> Result<Option<(u64, String)>> {
        let mut file = BufReader::with_capacity(64 << 10, journal::open_to_read(&self.path)?);
        let mut line = Vec::new();
        let mut offset = 0;
        while file.read_until(b'\n', &mut line).with_context(|| format!("cannot read {}", self.path.display()))? > 0 {
            if query.in_line.is_match(&line)
                && let Some(excerpt) = self.texts_in(&line).iter().find_map(|text| query.excerpt_of(text))
            {
                return Ok(Some((offset, excerpt)));
            }
            offset += line.len() as u64;
            line.clear();
        }
        Ok(None)
    }

    fn texts_in(&self, line: &[u8]) -> Vec<String> {
        let entries = match self.source {
            ChatSource::Clotho => Vec::from_iter(serde_json::from_slice(line).ok()),
            ChatSource::PythonClotho => match Turn::parse(line) {
                Some(Turn::Entries(entries)) => entries,
                Some(Turn::Summary(text)) => return vec![text],
                Some(Turn::System { .. } | Turn::Compaction) | None => Vec::new(),
            },
        };
        entries.into_iter().flat_map(texts_of).collect()
    }
}

impl Query {
    pub(super) fn new(text: &str) -> Result<Self> {
        if text.trim().is_empty() || text.len() > MAX_TEXT {
            bail_usage!("give a text to search for, of at most {MAX_TEXT} bytes");
        }

        // JSON has a short escape for these characters, and may write any other as `\u`.
        let plain_parts = text.split(|c: char| c.is_control() || matches!(c, '"' | '\\' | '/'));
        let longest = plain_parts.max_by_key(|part| part.len()).unwrap_or_default();
        Ok(Self {
            in_text: Regex::new(&format!("(?i){}", regex::escape(text)))?,
            in_line: regex::bytes::Regex::new(&format!(r"(?i:{})|\\u", regex::escape(longest)))?,
        })
    }

    pub(super) fn is_in(&self, entry: &Entry) -> bool {
        texts_of(entry.clone()).iter().any(|text| self.in_text.is_match(text))
    }

    fn excerpt_of(&self, text: &str) -> Option<String> {
        let found = self.in_text.find(text)?.start();
        let line_start = text[..found].rfind('\n').map_or(0, |position| position + 1);
        let start = text.ceil_char_boundary(found.saturating_sub(LEAD)).max(line_start);
        let mark = if start > line_start { "…" } else { "" };
        Some(format!("{mark}{}", one_line(&text[start..], MAX_EXCERPT)))
    }
}

fn texts_of(entry: Entry) -> Vec<String> {
    match entry {
        Entry::User { parts } | Entry::Result { parts, .. } => vec![text_of(&parts)],
        Entry::Summary { text, .. } => vec![text],
        Entry::Assistant(answer) => {
            let calls =
                answer.calls.into_iter().flat_map(|call| [vec![call.name], strings_in(call.arguments)].concat());
            std::iter::once(answer.text).chain(calls).collect()
        }
    }
}

fn strings_in(value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.into_iter().flat_map(strings_in).collect(),
        Value::Object(members) => members.into_iter().flat_map(|(_, member)| strings_in(member)).collect(),
        other => vec![other.to_string()],
    }
}
