//! What a chat is made of, in our own terms rather than any provider's.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// About what providers charge for one picture.
const TOKENS_PER_IMAGE: usize = 1500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(crate) enum Entry {
    User {
        parts: Vec<Part>,
    },
    Assistant(Answer),
    Result {
        id: String,
        parts: Vec<Part>,
        is_error: bool,
    },
    /// Replaces everything before it but the last `kept` entries.
    Summary {
        text: String,
        kept: usize,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Answer {
    pub text: String,
    pub calls: Vec<ToolUse>,
    pub(super) model: String,
    /// The answer as its provider gave it, signed thinking included. Only that model is sent this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) native: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolUse {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Part {
    Text { text: String },
    Image { mime_type: String, data: String },
}

impl Part {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

impl Entry {
    pub(super) fn failure(id: &str, text: &str) -> Self {
        Self::Result { id: id.into(), parts: vec![Part::text(text)], is_error: true }
    }

    pub(super) fn tokens(&self) -> usize {
        let part_tokens = |part: &Part| match part {
            Part::Text { text } => estimate_tokens(text),
            Part::Image { .. } => TOKENS_PER_IMAGE,
        };
        let call_tokens = |call: &ToolUse| estimate_tokens(&call.name) + estimate_tokens(&call.arguments.to_string());
        match self {
            Self::User { parts } | Self::Result { parts, .. } => parts.iter().map(part_tokens).sum(),
            Self::Assistant(answer) => {
                estimate_tokens(&answer.text) + answer.calls.iter().map(call_tokens).sum::<usize>()
            }
            Self::Summary { text, .. } => estimate_tokens(text),
        }
    }
}

pub(crate) fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()).filter(|text| !text.is_empty()),
        Part::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// Each provider has its own tokenizer; four bytes to a token is near enough for all of them.
pub(super) fn estimate_tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}
