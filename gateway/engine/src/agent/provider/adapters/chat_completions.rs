//! OpenAI's Chat Completions API, as the many servers that roughly follow it speak it.
//!
//! The raw answer holds only the fields that the server attached to its message, and under `tool_calls` to each call.
//! Its `content` is the thinking that came as a part of the content.

use clotho_shared::Thinking;
use serde_json::{Value, json};
use url::Url;

use super::attached_fields::AttachedFields;
use super::call_fragments::CallFragments;
use super::{Adapter, Fields, append, endpoint, non_empty, without_nulls};
use crate::agent::TokenCounts;
use crate::agent::provider::draft::Draft;
use crate::agent::provider::errors::{ErrorReply, Failure};
use crate::agent::provider::features::Feature;
use crate::agent::provider::prompt::{Message, Prompt, Step};
use crate::agent::provider::{Stop, ToolSpec};
use crate::agent::transcript::{Api, RawAnswer};
use crate::agent::{Model, Part, text_of};

/// OpenAI's models that take only `max_completion_tokens`.
const REASONING_MODELS: [&str; 5] = ["gpt-5", "gpt-6", "o1", "o3", "o4"];

#[derive(Default)]
pub(super) struct ChatCompletions {
    calls: CallFragments,
    attached: AttachedFields,
    is_refusal: bool,
}

impl Adapter for ChatCompletions {
    fn url(&self, model: &Model) -> Url {
        endpoint(model, "chat/completions")
    }

    fn body(&mut self, prompt: &Prompt) -> Value {
        self.calls = CallFragments::new(prompt.tools.iter().map(|tool| tool.name.clone()).collect());

        let mut messages = vec![json!({"role": "system", "content": prompt.system})];
        for message in &prompt.messages {
            match message {
                Message::User(parts) => add_user_message(&mut messages, parts, prompt),
                Message::Step(step) => {
                    messages.push(assistant_message(step, prompt));
                    for call in &step.calls {
                        messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": call.result_text()}));
                    }
                    if let Some(images) = step.images_message() {
                        add_user_message(&mut messages, &images, prompt);
                    }
                }
            }
        }

        let is_reasoning_model = REASONING_MODELS.iter().any(|start| prompt.model.name.starts_with(start));
        let takes_max_tokens = !is_reasoning_model && prompt.may_use(Feature::MaxTokensField);
        let limit_field = if takes_max_tokens { "max_tokens" } else { "max_completion_tokens" };
        without_nulls(json!({
            "model": prompt.model.name,
            "stream": true,
            "tools": non_empty(prompt.tools.iter().map(tool_of)),
            "messages": messages,
            "stream_options": prompt.may_use(Feature::StreamOptions).then(|| json!({"include_usage": true})),
            limit_field: prompt.model.max_output_tokens,
            "reasoning_effort": prompt.thinking().map(Thinking::effort),
            "temperature": prompt.temperature(),
            "top_p": prompt.top_p(),
        }))
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        for usage in [&event["usage"], &event["x_groq"]["usage"], &event["choices"][0]["usage"]] {
            draft.set_tokens(tokens_of(usage));
        }

        // Only one answer is asked for, but some servers give its text and its calls as separate choices.
        for choice in event.list("choices") {
            if choice["error"].is_object() {
                return Err(ErrorReply::of_event(choice).into());
            }

            self.attached.add_delta(&choice["delta"], draft);
            self.read_text(&choice["delta"], draft);
            self.read_calls(&choice["delta"], draft);
            if choice["message"].is_object() {
                self.read_message(&choice["message"], draft);
                if choice["delta"].is_null() {
                    draft.stop.get_or_insert(Stop::Done);
                }
            }
            read_finish_reason(choice.text("finish_reason"), draft)?;
        }
        Ok(())
    }

    fn read_done(&mut self, draft: &mut Draft) {
        draft.complete();
    }

    fn finish(&mut self, draft: &mut Draft) -> Option<RawAnswer> {
        if self.is_refusal && draft.stop == Some(Stop::Done) {
            draft.stop = Some(Stop::Refused(None));
        }

        let mut attached_to_calls = Vec::new();
        for call in std::mem::take(&mut self.calls).finish() {
            if draft.add_call(&call.id, &call.name, &call.arguments).is_some() {
                attached_to_calls.push(call.attached);
            }
        }

        let mut attached = std::mem::take(&mut self.attached.0);
        if attached_to_calls.iter().any(|fields| !fields.is_empty()) {
            attached.insert("tool_calls".into(), attached_to_calls.into());
        }
        (!attached.is_empty()).then(|| RawAnswer { api: Api::ChatCompletions, content: attached.into(), prefix: None })
    }
}

impl ChatCompletions {
    /// A whole message is the answer of a server that does not stream. After deltas, it may repeat them.
    fn read_message(&mut self, message: &Value, draft: &mut Draft) {
        if self.attached.0.is_empty() {
            self.attached.add_delta(message, draft);
        } else {
            self.attached.add_message(message, draft);
        }
        if !draft.has_text() {
            self.read_text(message, draft);
        }
        if self.calls.is_empty() {
            self.read_calls(message, draft);
        }
    }

    fn read_text(&mut self, delta: &Value, draft: &mut Draft) {
        draft.add_text(delta.text("content"));
        for part in delta.list("content") {
            draft.add_text(part.text("text"));
        }
        self.is_refusal |= !delta.text("refusal").is_empty();
        draft.add_text(delta.text("refusal"));
    }

    fn read_calls(&mut self, delta: &Value, draft: &mut Draft) {
        for fragment in delta.list("tool_calls") {
            self.calls.add(fragment, draft);
        }
        // The older form, which some servers send beside the newer one.
        if delta["function_call"].is_object() && delta.list("tool_calls").is_empty() {
            self.calls.add(&json!({"index": 0, "function": delta["function_call"]}), draft);
        }
    }
}

fn read_finish_reason(reason: &str, draft: &mut Draft) -> Result<(), Failure> {
    match reason.to_lowercase().as_str() {
        "" | "null" => {}
        "length" | "max_tokens" | "model_length" => draft.stop = Some(Stop::Truncated),
        "content_filter" | "sensitive" => draft.stop = Some(Stop::Refused(Some(reason.into()))),
        "error" | "network_error" | "abort" | "insufficient_system_resource" => {
            return Err(ErrorReply::new(format!("its finish reason is {reason}"), "server_error").into());
        }
        _ => _ = draft.stop.get_or_insert(Stop::Done),
    }
    Ok(())
}

fn assistant_message(step: &Step, prompt: &Prompt) -> Value {
    let raw = step.raw.filter(|_| prompt.may_use(Feature::AttachedFields));
    let attached = raw.map_or(&Value::Null, |raw| &raw.content);

    let calls = step.calls.iter().enumerate().map(|(position, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        let call = json!({"id": call.id, "type": "function", "function": function});
        with_attached(call, &attached["tool_calls"][position])
    });
    let message = json!({"role": "assistant", "content": step.text});
    let mut message = with_attached(message, attached);
    if let Some(calls) = non_empty(calls) {
        message["tool_calls"] = calls.into();
    }

    if let Some(thought) = attached["content"].as_str() {
        let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": thought}]});
        let text = step.text.map(|text| json!({"type": "text", "text": text}));
        message["content"] = [thinking].into_iter().chain(text).collect();
    }
    if !prompt.may_use(Feature::AnswersWithoutReasoning) {
        append(&mut message, "reasoning_content", "");
    }
    message
}

fn with_attached(mut object: Value, attached: &Value) -> Value {
    for (field, value) in attached.as_object().into_iter().flatten() {
        if object.get(field).is_none() {
            object[field] = value.clone();
        }
    }
    object
}

fn add_user_message(messages: &mut Vec<Value>, parts: &[Part], prompt: &Prompt) {
    let follows_result = messages.last().is_some_and(|last| last["role"] == "tool");
    if follows_result && !prompt.may_use(Feature::UserMessageAfterResult) {
        messages.push(json!({"role": "assistant", "content": "I have the results."}));
    }
    messages.push(user_message(parts));
}

/// Text alone goes as a string, which is all that some servers take.
fn user_message(parts: &[Part]) -> Value {
    if parts.iter().all(|part| matches!(part, Part::Text { .. })) {
        return json!({"role": "user", "content": text_of(parts)});
    }

    let content_of = |part: &Part| match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { mime_type, data } => {
            json!({"type": "image_url", "image_url": {"url": format!("data:{mime_type};base64,{data}")}})
        }
    };
    json!({"role": "user", "content": parts.iter().map(content_of).collect::<Value>()})
}

pub(super) fn tool_of(tool: &ToolSpec) -> Value {
    let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
    json!({"type": "function", "function": function})
}

fn tokens_of(usage: &Value) -> TokenCounts {
    let input = usage.number("prompt_tokens");
    // Some servers, such as xAI's, count thinking only in the total.
    let rest_of_total = usage.number("total_tokens").zip(input).map(|(total, input)| total.saturating_sub(input));
    let output = usage.number("completion_tokens").max(rest_of_total);

    let details = &usage["prompt_tokens_details"];
    let cached = details.number("cached_tokens").or_else(|| usage.number("prompt_cache_hit_tokens"));
    TokenCounts::new(input, output).with_cache(cached, details.number("cache_write_tokens"))
}
