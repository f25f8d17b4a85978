//! OpenAI's Responses API, with nothing stored at the provider. The raw answer is its list of output items.

use std::collections::HashMap;

use serde_json::{Value, json};
use url::Url;

use super::{Adapter, Fields, append, endpoint, non_empty, thinking, without_nulls};
use crate::agent::TokenCounts;
use crate::agent::provider::draft::{Draft, as_object};
use crate::agent::provider::errors::{ErrorReply, Failure};
use crate::agent::provider::features::Feature;
use crate::agent::provider::prompt::{Call, Message, Prompt, Step};
use crate::agent::provider::{Stop, ToolSpec};
use crate::agent::transcript::{Api, RawAnswer};
use crate::agent::{Model, Part};

#[derive(Default)]
pub(super) struct Responses {
    items: Vec<Value>,
    /// Where each item is in `items`, by its id or else by its index in the stream.
    positions: HashMap<String, usize>,
    finished_items: usize,
    is_refusal: bool,
}

impl Adapter for Responses {
    fn url(&self, model: &Model) -> Url {
        endpoint(model, "responses")
    }

    fn body(&mut self, prompt: &Prompt) -> Value {
        let mut input = Vec::new();
        for message in &prompt.messages {
            match message {
                Message::User(parts) => input.push(user_message(parts)),
                Message::Step(step) => {
                    input.extend(answer_items(step));
                    input.extend(step.calls.iter().map(result_item));
                    input.extend(step.images_message().as_deref().map(user_message));
                }
            }
        }

        without_nulls(json!({
            "model": prompt.model.name,
            "stream": true,
            "store": false,
            "instructions": prompt.system,
            "tools": non_empty(prompt.tools.iter().map(tool_of)),
            "input": input,
            "reasoning": thinking::responses(prompt),
            "include": prompt.may_use(Feature::EncryptedReasoning).then_some(["reasoning.encrypted_content"]),
            "max_output_tokens": prompt.model.max_output_tokens,
            "temperature": prompt.temperature(),
            "top_p": prompt.top_p(),
        }))
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        match event.text("type").trim_start_matches("response.") {
            "output_text.delta" => draft.add_text(event.text("delta")),
            "refusal.delta" => {
                self.is_refusal = true;
                draft.add_text(event.text("delta"));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => draft.add_thought(event.text("delta")),
            "reasoning_summary_part.done" => draft.add_thought("\n\n"),
            "output_item.added" => {
                if event["item"]["type"] == "message" && draft.has_text() {
                    draft.add_text("\n\n");
                }
                self.set_item(event, draft);
            }
            "output_item.done" => {
                self.finished_items += 1;
                show_unstreamed_thinking(std::slice::from_ref(&event["item"]), draft);
                self.set_item(event, draft);
            }
            "function_call_arguments.delta" | "function_call_arguments.done" => self.add_arguments(event, draft),
            "completed" | "done" => self.read_ending("completed", &event["response"], draft)?,
            ending @ ("incomplete" | "failed") => self.read_ending(ending, &event["response"], draft)?,
            // From a server that does not stream.
            "" if event["output"].is_array() => self.read_ending("completed", event, draft)?,
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) -> Option<RawAnswer> {
        let mut items = std::mem::take(&mut self.items);
        items.retain_mut(|item| match item.text("type") {
            "function_call" => finish_call(item, draft),
            "message" => !item.list("content").is_empty(),
            _ => true,
        });

        // The text came only in deltas.
        if draft.has_text() && !items.iter().any(|item| item["type"] == "message") {
            let first_call = items.iter().position(|item| item["type"] == "function_call");
            items.insert(first_call.unwrap_or(items.len()), assistant_message(draft.text()));
        }
        Some(RawAnswer { api: Api::Responses, content: items.into(), prefix: None })
    }
}

impl Responses {
    fn set_item(&mut self, event: &Value, draft: &mut Draft) {
        let item = &event["item"];
        if !item.is_object() {
            return;
        }

        draft.count(item);
        let id = [item.text("id"), item.text("call_id")].into_iter().find(|id| !id.is_empty());
        let keys = [id.map(Into::into), event.number("output_index").map(|index| index.to_string())];
        let keys: Vec<String> = keys.into_iter().flatten().collect();

        // A server may change an item's id between events, or give all items the same index.
        let known = keys.iter().find_map(|key| self.positions.get(key).copied());
        let is_same = |position: &usize| {
            let earlier = &self.items[*position];
            let call_ids = [earlier.text("call_id"), item.text("call_id")];
            earlier["type"] == item["type"] && (call_ids[0] == call_ids[1] || call_ids.contains(&""))
        };
        let position = known.filter(is_same).unwrap_or(self.items.len());
        self.positions.extend(keys.into_iter().map(|key| (key, position)));
        match self.items.get_mut(position) {
            Some(earlier) => {
                let streamed_arguments = std::mem::replace(earlier, item.clone())["arguments"].take();
                if item["arguments"] == "" || (item["arguments"].is_null() && !streamed_arguments.is_null()) {
                    earlier["arguments"] = streamed_arguments;
                }
            }
            None => self.items.push(item.clone()),
        }
    }

    fn add_arguments(&mut self, event: &Value, draft: &mut Draft) {
        let keys = [event.text("item_id").to_owned(), event["output_index"].to_string()];
        let position = keys.iter().find_map(|key| self.positions.get(key).copied());
        let Some(position) = position.or(self.items.len().checked_sub(1)) else { return };

        let item = &mut self.items[position];
        let whole = event.text("arguments");
        if whole.is_empty() {
            draft.count(&event["delta"]);
            append(item, "arguments", event.text("delta"));
        } else if item["arguments"] != whole {
            draft.count(&event["arguments"]);
            item["arguments"] = whole.into();
        }
    }

    fn read_ending(&mut self, event_status: &str, response: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let status = if event_status == "completed" { response.text("status") } else { event_status };
        if matches!(status, "failed" | "cancelled") {
            let reply = match &response["error"] {
                Value::Null => ErrorReply::new(format!("the response has the status {status}"), ""),
                _ => ErrorReply::of_event(response),
            };
            return Err(reply.into());
        }

        // Some servers send the items only here, and others leave this list empty.
        let output = response.list("output");
        if output.len() > self.finished_items && output.len() >= self.items.len() {
            self.items = output.iter().filter(|item| item.is_object()).cloned().collect();
        }
        show_unstreamed_thinking(&self.items, draft);
        self.read_messages(draft);

        let usage = &response["usage"];
        let details = &usage["input_tokens_details"];
        let tokens = TokenCounts::new(usage.number("input_tokens"), usage.number("output_tokens"));
        draft.set_tokens(tokens.with_cache(details.number("cached_tokens"), details.number("cache_write_tokens")));
        draft.stop = Some(match (status, response["incomplete_details"].text("reason")) {
            ("incomplete", "content_filter") => Stop::Refused(Some("content_filter".into())),
            ("incomplete", "" | "max_output_tokens" | "max_tokens") => Stop::Truncated,
            ("incomplete", reason) => return Err(ErrorReply::new(format!("incomplete ({reason})"), reason).into()),
            _ if self.is_refusal => Stop::Refused(None),
            _ => Stop::Done,
        });
        draft.complete();
        Ok(())
    }

    /// Takes the text from the finished messages, if none came in deltas.
    fn read_messages(&mut self, draft: &mut Draft) {
        let was_streamed = draft.has_text();
        let messages = self.items.iter().filter(|item| item["type"] == "message");
        for part in messages.flat_map(|message| message.list("content")) {
            self.is_refusal |= part["type"] == "refusal";
            if !was_streamed {
                draft.add_text(part.text("text"));
                draft.add_text(part.text("refusal"));
            }
        }
    }
}

/// Takes the thinking from finished items, if none came in deltas. After the answer's text it is too late.
fn show_unstreamed_thinking(items: &[Value], draft: &mut Draft) {
    if !draft.has_shown_anything() {
        draft.add_thought(&thinking_in(items));
    }
}

pub(super) fn thinking_in(items: &[Value]) -> String {
    let reasoning = items.iter().filter(|item| item["type"] == "reasoning");
    let parts = reasoning.flat_map(|item| match item.list("summary") {
        [] => item.list("content"),
        summary => summary,
    });
    parts.map(|part| part.text("text")).collect::<Vec<_>>().join("\n\n")
}

/// Returns whether the item is a new call.
fn finish_call(item: &mut Value, draft: &mut Draft) -> bool {
    let id = item["call_id"].as_str().unwrap_or(item.text("id"));
    let Some(call) = draft.add_call(id, item.text("name"), &item["arguments"]) else { return false };

    item["call_id"] = call.id.as_str().into();
    item["name"] = call.name.as_str().into();
    if !call.arguments.is_object() || !item.text("arguments").starts_with('{') {
        item["arguments"] = as_object(&call.arguments).to_string().into();
    }
    true
}

fn answer_items(step: &Step) -> Vec<Value> {
    let Some(items) = step.raw.and_then(|raw| raw.content.as_array()) else {
        return step.text.map(assistant_message).into_iter().chain(step.calls.iter().map(call_item)).collect();
    };

    // Reasoning without its content is only a reference, and the provider has stored nothing.
    let is_reference = |item: &Value| {
        item["type"] == "reasoning" && item.text("encrypted_content").is_empty() && item.list("content").is_empty()
    };
    let mut kept: Vec<_> = items.iter().filter(|item| !is_reference(item)).cloned().collect();
    if kept.len() < items.len() {
        // An item that has its id is refused without the reasoning that led to it.
        for members in kept.iter_mut().filter_map(Value::as_object_mut) {
            members.shift_remove("id");
        }
    }
    kept
}

fn user_message(parts: &[Part]) -> Value {
    let content_of = |part: &Part| match part {
        Part::Text { text } => json!({"type": "input_text", "text": text}),
        Part::Image { mime_type, data } => {
            json!({"type": "input_image", "detail": "auto", "image_url": format!("data:{mime_type};base64,{data}")})
        }
    };
    json!({"type": "message", "role": "user", "content": parts.iter().map(content_of).collect::<Value>()})
}

fn assistant_message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn call_item(call: &Call) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()})
}

fn result_item(call: &Call) -> Value {
    json!({"type": "function_call_output", "call_id": call.id, "output": call.result_text()})
}

/// Strict mode is the default in this API, and it would make each optional parameter required.
fn tool_of(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": false,
    })
}
