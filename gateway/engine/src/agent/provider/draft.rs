//! An answer while it streams in.

use std::collections::HashMap;

use clotho_gateway_base::journal;
use clotho_shared::json::Json;
use serde_json::{Value, json};

use super::errors::Failure;
use super::{Completion, Show, Stop};
use crate::agent::transcript::{Answer, RawAnswer};
use crate::agent::{Model, TokenCounts, ToolUse, Update};

pub(super) const MAX_ANSWER: usize = 8 << 20;
/// About what a member or an item costs in memory, besides its text.
const NODE_SIZE: usize = 64;

pub(super) struct Draft<'a> {
    pub(super) tokens: TokenCounts,
    pub(super) stop: Option<Stop>,
    /// Nothing follows, even if the server leaves the connection open.
    pub(super) is_complete: bool,
    show: Show<'a>,
    text: String,
    calls: Vec<ToolUse>,
    /// Where each id is in `calls`.
    positions: HashMap<String, usize>,
    shown_bytes: usize,
    kept_bytes: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(show: Show<'a>) -> Self {
        Self {
            tokens: TokenCounts::default(),
            stop: None,
            is_complete: false,
            show,
            text: String::new(),
            calls: Vec::new(),
            positions: HashMap::new(),
            shown_bytes: 0,
            kept_bytes: 0,
        }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    pub(super) fn has_shown_anything(&self) -> bool {
        self.shown_bytes > 0
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn has_begun(&self) -> bool {
        self.shown_bytes > 0 || self.kept_bytes > 0 || self.tokens.total() > 0
    }

    pub(super) fn add_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.shown_bytes += text.len();
            (self.show)(Update::Text(text));
        }
    }

    pub(super) fn add_thought(&mut self, text: &str) {
        if !text.is_empty() {
            self.shown_bytes += text.len();
            (self.show)(Update::Thought(text));
        }
    }

    /// Returns the call as it will run, or `None` if the server has sent it before.
    pub(super) fn add_call(&mut self, id: &str, name: &str, arguments: &Value) -> Option<&ToolUse> {
        let arguments = parse_arguments(arguments);
        // A provider refuses a chat in which a call has no name.
        let name = if name.is_empty() { "unnamed" } else { name };
        let earlier = self.positions.get(id).map(|position| &self.calls[*position]);
        if earlier.is_some_and(|earlier| earlier.name == name && earlier.arguments == arguments) {
            return None;
        }

        // Some servers give every call the same id, or none.
        let id = if id.is_empty() || earlier.is_some() { format!("call_{}", journal::new_id()) } else { id.into() };
        self.positions.insert(id.clone(), self.calls.len());
        self.calls.push(ToolUse { id, name: name.into(), arguments });
        self.calls.last()
    }

    /// Does nothing unless the provider gave a count.
    pub(super) fn set_tokens(&mut self, tokens: TokenCounts) {
        if tokens.total() > 0 {
            self.tokens = tokens;
        }
    }

    /// Marks the end of the stream, which is a normal one unless a reason came before it.
    pub(super) fn complete(&mut self) {
        self.stop.get_or_insert(Stop::Done);
        self.is_complete = true;
    }

    /// Counts a part of an event that the adapter keeps against the limit on an answer's size.
    pub(super) fn count(&mut self, kept: &Value) {
        self.kept_bytes += size_of(kept);
    }

    pub(super) fn check_size(&self) -> Result<(), Failure> {
        if self.shown_bytes.max(self.kept_bytes) > MAX_ANSWER { Err(Failure::TooLarge) } else { Ok(()) }
    }

    pub(super) fn take_completion(&mut self, model: &Model, raw: Option<RawAnswer>, stop: Stop) -> Completion {
        let text = std::mem::take(&mut self.text);
        let calls = std::mem::take(&mut self.calls);
        let answer = Answer { text, calls, model: model.label(), raw, ..Answer::default() };
        Completion { answer, tokens: (self.tokens.total() > 0).then(|| self.tokens.into()), stop }
    }
}

/// Arguments come as an object or as its text. Other text is kept, so that the model can be told what is wrong.
pub(super) fn parse_arguments(arguments: &Value) -> Value {
    match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => match Json::parse(text.clone()) {
            Ok(json) => json.unquoted().to_value_lossy(),
            Err(_) => arguments.clone(),
        },
        _ => arguments.clone(),
    }
}

/// Providers refuse a chat in which a call's arguments are not an object.
pub(super) fn as_object(arguments: &Value) -> Value {
    if arguments.is_object() { arguments.clone() } else { json!({}) }
}

fn size_of(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| NODE_SIZE + size_of(item)).sum(),
        Value::Object(members) => {
            NODE_SIZE + members.iter().map(|(key, member)| NODE_SIZE + key.len() + size_of(member)).sum::<usize>()
        }
        _ => 0,
    }
}
