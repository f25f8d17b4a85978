//! The fields that a Chat Completions server adds to its message, joined from their pieces so that they can go back.

use serde_json::{Map, Value, json};

use super::{Fields, append};
use crate::agent::provider::draft::Draft;

const STANDARD_FIELDS: [&str; 6] = ["role", "content", "refusal", "tool_calls", "function_call", "index"];
/// Thinking streams as text under one or more of these names.
pub(super) const THINKING_TEXTS: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_text", "thinking"];
/// OpenRouter's and LiteLLM's lists of signed blocks.
pub(super) const THINKING_LISTS: [&str; 2] = ["reasoning_details", "thinking_blocks"];

#[derive(Default)]
pub(super) struct AttachedFields(pub(super) Map<String, Value>);

impl AttachedFields {
    pub(super) fn add_delta(&mut self, delta: &Value, draft: &mut Draft) {
        let thoughts = THINKING_TEXTS.map(|field| delta.text(field));
        draft.add_thought(thoughts.into_iter().find(|thought| !thought.is_empty()).unwrap_or_default());

        for (field, value) in fields_of(delta) {
            self.add(field, value, draft);
        }

        // Mistral's thinking is a part of the content.
        for thought in delta.list("content").iter().flat_map(|part| part.list("thinking")) {
            draft.add_thought(thought.text("text"));
            self.add("content", &thought["text"], draft);
        }
    }

    /// A whole message replaces what the deltas gave.
    pub(super) fn add_message(&mut self, message: &Value, draft: &mut Draft) {
        for (field, value) in fields_of(message) {
            draft.count(&json!({field: value}));
            self.0.insert(field.clone(), value.clone());
        }
    }

    fn add(&mut self, field: &str, value: &Value, draft: &mut Draft) {
        if !self.0.contains_key(field) {
            draft.count(&json!({field: null}));
        }

        let is_text = field == "content" || THINKING_TEXTS.contains(&field);
        match (self.0.entry(field).or_insert(Value::Null), value) {
            (Value::String(text), Value::String(more)) if is_text => text.push_str(more),
            (kept, Value::Array(pieces)) if THINKING_LISTS.contains(&field) => return add_blocks(kept, pieces, draft),
            (kept, value) if kept == value || (value == "" && !kept.is_null()) => return,
            (Value::Array(items), Value::Array(more)) => items.extend(more.iter().cloned()),
            (Value::Object(members), Value::Object(more)) => members.extend(more.clone()),
            (kept, value) => *kept = value.clone(),
        }
        draft.count(value);
    }
}

fn fields_of(message: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let fields = message.as_object().into_iter().flatten();
    fields.filter(|(field, value)| !STANDARD_FIELDS.contains(&field.as_str()) && !value.is_null())
}

/// Joins the pieces of each block, since a signature is for the block's whole text.
fn add_blocks(kept: &mut Value, pieces: &[Value], draft: &mut Draft) {
    if !kept.is_array() {
        *kept = json!([]);
    }
    let Value::Array(blocks) = kept else { return };

    for piece in pieces {
        let text_field = match piece.text("type") {
            "reasoning.text" => Some("text"),
            "reasoning.summary" => Some("summary"),
            "thinking" => Some("thinking"),
            _ => None,
        };
        match (blocks.last_mut(), text_field) {
            (Some(block), Some(text_field)) if continues(piece, block) => extend_block(block, piece, text_field, draft),
            _ => {
                draft.count(piece);
                blocks.push(piece.clone());
            }
        }
    }
}

fn continues(piece: &Value, block: &Value) -> bool {
    let is_open = block.text("signature").is_empty() || block["signature"] == piece["signature"];
    is_open && block["type"] == piece["type"] && block["index"] == piece["index"]
}

fn extend_block(block: &mut Value, piece: &Value, text_field: &str, draft: &mut Draft) {
    let repeats_text = !piece.text("signature").is_empty() && piece[text_field] == block[text_field];
    if !repeats_text {
        draft.count(&piece[text_field]);
        append(block, text_field, piece.text(text_field));
    }

    for (field, value) in piece.as_object().into_iter().flatten() {
        if field != text_field && !value.is_null() && value != "" && block[field] != *value {
            draft.count(&json!({field: value}));
            block[field] = value.clone();
        }
    }
}
