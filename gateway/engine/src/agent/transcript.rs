//! What a chat is made of, in our own terms rather than any provider's.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The result of a call that never got its own.
pub(super) const CANCELLED: &str = "The call was cancelled before it returned.";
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) raw: Option<RawAnswer>,
    /// The provider refused the thinking of the answers before this one, so that is not sent again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) resets_thinking: bool,
    /// What the first release stored in place of `raw`.
    #[serde(rename = "native", skip_serializing)]
    pub(super) legacy_parts: Vec<Value>,
}

/// An answer in its provider's own form, with its thinking and signatures. Only the model that gave it is sent this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RawAnswer {
    pub(super) api: Api,
    pub(super) content: Value,
    /// A digest of the request that was answered, where the provider binds thinking to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prefix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Api {
    Anthropic,
    Responses,
    ChatCompletions,
    Gemini,
    Ollama,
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

impl Answer {
    /// The signatures that the first release stored for each call.
    pub(super) fn legacy_signatures(&self) -> impl Iterator<Item = Option<&str>> {
        let calls = self.legacy_parts.iter().filter_map(|part| part.get("ToolCall"));
        calls.map(|call| call["thought_signatures"][0].as_str())
    }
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
