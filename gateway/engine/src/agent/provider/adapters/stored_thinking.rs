//! The thinking in a stored answer, for a user to read.

use serde_json::Value;

use super::attached_fields::{THINKING_LISTS, THINKING_TEXTS};
use super::{Fields, responses};
use crate::agent::transcript::{Api, RawAnswer};

impl RawAnswer {
    /// It leaves out signatures, and thinking that is encrypted.
    pub(in crate::agent) fn thinking(&self) -> String {
        let items = self.content.as_array().map_or(&[][..], Vec::as_slice);
        match self.api {
            Api::Anthropic => paragraphs(items.iter().map(|block| block.text("thinking"))),
            Api::Responses => responses::thinking_in(items),
            Api::ChatCompletions => attached_thinking(&self.content),
            Api::Gemini => items.iter().filter(|part| part["thought"] == true).map(|part| part.text("text")).collect(),
            Api::Ollama => self.content.text("thinking").into(),
        }
    }
}

/// A server may give the same thinking in several fields, so only one is read.
fn attached_thinking(fields: &Value) -> String {
    let mut texts = THINKING_TEXTS.into_iter().chain(["content"]).map(|field| fields.text(field));
    if let Some(text) = texts.find(|text| !text.is_empty()) {
        return text.into();
    }

    let blocks = THINKING_LISTS.into_iter().flat_map(|field| fields.list(field));
    paragraphs(blocks.flat_map(|block| ["text", "summary", "thinking"].map(|field| block.text(field))))
}

fn paragraphs<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}
