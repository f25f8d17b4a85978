//! Anthropic's Messages API. The raw answer is its list of content blocks.

use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Adapter, Fields, append, endpoint, non_empty, thinking, without_nulls};
use crate::agent::TokenCounts;
use crate::agent::provider::Stop;
use crate::agent::provider::draft::{Draft, as_object};
use crate::agent::provider::errors::Failure;
use crate::agent::provider::features::Feature;
use crate::agent::provider::prompt::{Call, Message, Prompt, Step};
use crate::agent::transcript::{Api, RawAnswer};
use crate::agent::{Model, Part};

/// The API requires a limit on an answer's tokens. These models take less than the default.
const MAX_TOKENS: [(&str, u32); 6] = [
    ("claude-3-haiku", 4096),
    ("claude-3-opus", 4096),
    ("claude-3-5", 8192),
    ("claude-opus-4-0", 32_000),
    ("claude-opus-4-1", 32_000),
    ("claude-opus-4-2025", 32_000),
];
const DEFAULT_MAX_TOKENS: u32 = 64_000;
const FALLBACK_MAX_TOKENS: u32 = 8192;
const INPUT_COUNTS: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

#[derive(Default)]
pub(super) struct Anthropic {
    prefix: Option<String>,
    blocks: Vec<Value>,
    /// Where each of the stream's indexes is in `blocks`.
    positions: HashMap<Option<u64>, usize>,
    input_counts: [u64; 3],
    output_count: u64,
}

impl Adapter for Anthropic {
    fn url(&self, model: &Model) -> Url {
        endpoint(model, "messages")
    }

    fn body(&mut self, prompt: &Prompt) -> Value {
        let tools = prompt.tools.iter();
        let tools = non_empty(
            tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})),
        );

        let mut history = History::new(&json!([prompt.system, tools]));
        for message in &prompt.messages {
            match message {
                Message::User(parts) => history.push("user", parts.iter().map(block_of).collect()),
                Message::Step(step) => history.push_step(step, prompt),
            }
        }
        self.prefix = Some(history.digest());

        // The API caches a request only up to a mark.
        let mut messages = history.messages;
        if let Some(block) = messages.last_mut().and_then(|message| message["content"].as_array_mut()?.last_mut()) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }

        let max_tokens = max_tokens(prompt);
        let (thinking, output_config) = thinking::anthropic(prompt, max_tokens);
        without_nulls(json!({
            "model": prompt.model.name,
            "stream": true,
            "system": prompt.system,
            "tools": tools,
            "messages": messages,
            "max_tokens": max_tokens,
            "thinking": thinking,
            "output_config": output_config,
            "temperature": prompt.temperature(),
            "top_p": prompt.top_p(),
        }))
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        match event.text("type") {
            "message_start" => self.read_usage(&event["message"]["usage"], draft),
            "content_block_start" => self.start_block(event.number("index"), &event["content_block"], draft),
            "content_block_delta" => self.read_delta(event.number("index"), &event["delta"], draft),
            "message_delta" => {
                self.read_usage(&event["usage"], draft);
                read_stop_reason(&event["delta"], draft);
            }
            "message_stop" => draft.complete(),
            // From a server that does not stream.
            "message" => {
                for block in event.list("content") {
                    self.start_block(None, block, draft);
                }
                self.read_usage(&event["usage"], draft);
                read_stop_reason(event, draft);
                draft.complete();
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) -> Option<RawAnswer> {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.retain_mut(|block| match block.text("type") {
            // The API sends blank text, but refuses it in a request.
            "text" => !block.text("text").trim().is_empty(),
            "tool_use" => finish_call(block, draft),
            _ => true,
        });
        Some(RawAnswer { api: Api::Anthropic, content: blocks.into(), prefix: self.prefix.take() })
    }
}

impl Anthropic {
    fn start_block(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft) {
        if !block.is_object() {
            return;
        }

        draft.count(block);
        draft.add_text(block.text("text"));
        draft.add_thought(block.text("thinking"));
        self.positions.insert(index, self.blocks.len());
        self.blocks.push(block.clone());
    }

    fn read_delta(&mut self, index: Option<u64>, delta: &Value, draft: &mut Draft) {
        let (block_type, key) = match delta.text("type") {
            "text_delta" => ("text", "text"),
            "thinking_delta" => ("thinking", "thinking"),
            "signature_delta" => ("thinking", "signature"),
            "input_json_delta" => ("tool_use", "partial_json"),
            _ => return,
        };

        // Compatible servers number their blocks loosely, or leave out a block's start.
        let candidates = [self.positions.get(&index).copied(), self.blocks.len().checked_sub(1)];
        let found = candidates.into_iter().flatten().find(|position| self.blocks[*position]["type"] == block_type);
        let position = found.unwrap_or(self.blocks.len());
        if found.is_none() {
            if block_type == "tool_use" {
                // The input of a tool that the server runs itself.
                return;
            }
            self.start_block(index, &json!({"type": block_type}), draft);
        }

        draft.count(&delta[key]);
        draft.add_text(delta.text("text"));
        draft.add_thought(delta.text("thinking"));
        append(&mut self.blocks[position], key, delta.text(key));
    }

    /// The counts are totals so far, and a later event need not repeat them all.
    fn read_usage(&mut self, usage: &Value, draft: &mut Draft) {
        let given = |key| usage.number(key).filter(|count| *count > 0);
        for (count, key) in self.input_counts.iter_mut().zip(INPUT_COUNTS) {
            *count = given(key).unwrap_or(*count);
        }
        self.output_count = given("output_tokens").unwrap_or(self.output_count);

        // Anthropic counts what it reads from its cache, and what it writes there, apart from the rest of the input.
        let [_, written, read] = self.input_counts.map(Some);
        let input = self.input_counts.into_iter().reduce(u64::saturating_add);
        draft.set_tokens(TokenCounts::new(input, Some(self.output_count)).with_cache(read, written));
    }
}

fn read_stop_reason(message: &Value, draft: &mut Draft) {
    draft.stop = Some(match message.text("stop_reason") {
        "" => return,
        "max_tokens" | "model_context_window_exceeded" => Stop::Truncated,
        "refusal" => Stop::Refused(message["stop_details"]["explanation"].as_str().map(Into::into)),
        _ => Stop::Done,
    });
}

/// Gives a `tool_use` block its whole input. Returns whether it is a new call.
fn finish_call(block: &mut Value, draft: &mut Draft) -> bool {
    let streamed = block.as_object_mut().and_then(|members| members.shift_remove("partial_json"));
    let input = streamed.filter(|text| text != "").unwrap_or_else(|| block["input"].take());
    let Some(call) = draft.add_call(block.text("id"), block.text("name"), &input) else { return false };

    block["id"] = call.id.as_str().into();
    block["name"] = call.name.as_str().into();
    block["input"] = as_object(&call.arguments);
    true
}

/// The messages of a request, and a running digest of all that comes before the next one.
///
/// The API binds a thinking block to the system prompt, the tools and the messages before it, and refuses it once any
/// of those has changed. So an answer's thinking is sent only while the digest is the one that was stored with it.
struct History {
    messages: Vec<Value>,
    hasher: Sha256,
}

impl History {
    fn new(system_and_tools: &Value) -> Self {
        Self { messages: Vec::new(), hasher: Sha256::new_with_prefix(system_and_tools.to_string()) }
    }

    fn digest(&self) -> String {
        format!("{:x}", self.hasher.clone().finalize())
    }

    fn push(&mut self, role: &str, content: Value) {
        let mut message = json!({"role": role});
        message["content"] = content;
        self.hasher.update(message.to_string());
        self.messages.push(message);
    }

    fn push_step(&mut self, step: &Step, prompt: &Prompt) {
        // Some compatible servers bind nothing, and want thinking in every answer.
        let needs_thinking = !prompt.may_use(Feature::AnswersWithoutReasoning);
        let raw = step.raw.filter(|raw| needs_thinking || raw.prefix == Some(self.digest()));
        let mut blocks: Vec<Value> = match raw.and_then(|raw| raw.content.as_array()) {
            Some(blocks) => blocks.clone(),
            None => {
                let text = step.text.map(|text| json!({"type": "text", "text": text}));
                text.into_iter().chain(step.calls.iter().map(call_block)).collect()
            }
        };
        if needs_thinking && !blocks.iter().any(|block| block["type"] == "thinking") {
            blocks.insert(0, json!({"type": "thinking", "thinking": "", "signature": ""}));
        }
        self.push("assistant", blocks.into());

        if !step.calls.is_empty() {
            let failed_calls = step.calls.iter().filter(|call| call.is_error);
            let images = failed_calls.flat_map(Call::labelled_images).map(|part| block_of(&part));
            self.push("user", step.calls.iter().map(result_block).chain(images).collect());
        }
    }
}

fn block_of(part: &Part) -> Value {
    match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { mime_type, data } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}})
        }
    }
}

fn call_block(call: &Call) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
}

/// The API takes only text in an error, so its images follow the results.
fn result_block(call: &Call) -> Value {
    let content: Value = if call.is_error {
        json!([{"type": "text", "text": call.result_text()}])
    } else {
        call.result.iter().map(block_of).collect()
    };
    json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": call.is_error})
}

fn max_tokens(prompt: &Prompt) -> u32 {
    let listed = MAX_TOKENS.into_iter().find(|(name, _)| prompt.model.name.contains(name));
    let default = listed.map_or(DEFAULT_MAX_TOKENS, |(_, tokens)| tokens);
    let default = if prompt.may_use(Feature::LongAnswers) { default } else { default.min(FALLBACK_MAX_TOKENS) };
    prompt.model.max_output_tokens.unwrap_or(default)
}
