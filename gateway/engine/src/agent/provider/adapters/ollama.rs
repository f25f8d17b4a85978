//! Ollama's own chat API, which unlike its OpenAI form can set the context window. The raw answer is its thinking.

use serde_json::{Value, json};
use url::Url;

use super::chat_completions::tool_of;
use super::{Adapter, Fields, endpoint, non_empty, thinking, without_nulls};
use crate::agent::TokenCounts;
use crate::agent::provider::Stop;
use crate::agent::provider::draft::Draft;
use crate::agent::provider::errors::Failure;
use crate::agent::provider::prompt::{Call, Message, Prompt, Step};
use crate::agent::transcript::{Api, RawAnswer};
use crate::agent::{Model, Part, text_of};

#[derive(Default)]
pub(super) struct Ollama {
    thinking: String,
}

impl Adapter for Ollama {
    fn url(&self, model: &Model) -> Url {
        endpoint(model, "api/chat")
    }

    fn body(&mut self, prompt: &Prompt) -> Value {
        let mut messages = vec![json!({"role": "system", "content": prompt.system})];
        for message in &prompt.messages {
            match message {
                Message::User(parts) => messages.push(user_message(parts)),
                Message::Step(step) => {
                    messages.push(assistant_message(step));
                    messages.extend(step.calls.iter().map(result_message));
                    messages.extend(step.images_message().as_deref().map(user_message));
                }
            }
        }

        without_nulls(json!({
            "model": prompt.model.name,
            "stream": true,
            "think": thinking::ollama(prompt),
            // Otherwise it silently drops the messages that do not fit, as when a model takes less than `num_ctx`.
            "truncate": false,
            "options": without_nulls(json!({
                // Its default can be as low as 4,096.
                "num_ctx": prompt.model.window,
                "num_predict": prompt.model.max_output_tokens,
                "temperature": prompt.temperature(),
                "top_p": prompt.top_p(),
            })),
            "tools": non_empty(prompt.tools.iter().map(tool_of)),
            "messages": messages,
        }))
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let message = &event["message"];
        self.thinking.push_str(message.text("thinking"));
        draft.add_thought(message.text("thinking"));
        draft.add_text(message.text("content"));
        for call in message.list("tool_calls") {
            draft.count(call);
            draft.add_call(call.text("id"), call["function"].text("name"), &call["function"]["arguments"]);
        }

        if event["done"] == true {
            let tokens = TokenCounts::new(event.number("prompt_eval_count"), event.number("eval_count"));
            draft.set_tokens(tokens.with_cache(event.number("prompt_eval_cached_count"), None));
            if event["done_reason"] == "length" {
                draft.stop = Some(Stop::Truncated);
            }
            draft.complete();
        }
        Ok(())
    }

    fn finish(&mut self, _draft: &mut Draft) -> Option<RawAnswer> {
        let has_thinking = !self.thinking.is_empty();
        has_thinking.then(|| RawAnswer { api: Api::Ollama, content: json!({"thinking": self.thinking}), prefix: None })
    }
}

fn user_message(parts: &[Part]) -> Value {
    let images = parts.iter().filter_map(|part| match part {
        Part::Image { data, .. } => Some(json!(data)),
        Part::Text { .. } => None,
    });
    without_nulls(json!({"role": "user", "content": text_of(parts), "images": non_empty(images)}))
}

fn assistant_message(step: &Step) -> Value {
    let call_of = |call: &Call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}});
    without_nulls(json!({
        "role": "assistant",
        "content": step.text.unwrap_or_default(),
        "thinking": step.raw.map(|raw| &raw.content["thinking"]),
        "tool_calls": non_empty(step.calls.iter().map(call_of)),
    }))
}

fn result_message(call: &Call) -> Value {
    json!({"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": call.result_text()})
}
