//! Builds genai's request from a chat, in the form that each provider accepts.

use std::sync::atomic::Ordering;
use std::time::Duration;

use clotho_shared::profiles::Provider;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, MessageContent, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::json;

use super::{ModelClient, ModelRequest, ToolSpec};
use crate::agent::transcript::Answer;
use crate::agent::{Entry, Part, ToolUse, text_of};

/// A local model may think for minutes before its first word.
const READ_TIMEOUT: Duration = Duration::from_secs(600);
const IMAGE_NOTE: &str = "[An image was here, but this model does not take it.]";

impl ModelClient<'_> {
    pub(super) fn target(&self) -> ServiceTarget {
        let model = self.model;
        let adapter = match model.provider {
            Provider::Anthropic => AdapterKind::Anthropic,
            Provider::Openai if model.uses_responses => AdapterKind::OpenAIResp,
            Provider::Openai => AdapterKind::OpenAI,
            Provider::Gemini => AdapterKind::Gemini,
            Provider::Ollama => AdapterKind::Ollama,
        };

        // genai insists on a key, and a local server ignores it.
        let auth = AuthData::from_single(model.key.as_ref().map_or("none", |key| key.expose()));
        ServiceTarget {
            endpoint: Endpoint::from_owned(model.base_url.as_str()),
            auth,
            model: ModelIden::new(adapter, model.name.as_str()),
        }
    }

    pub(super) fn options(&self) -> ChatOptions {
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            // For Gemini this would also ask for thoughts, which not all of its models have.
            .with_capture_reasoning_content(self.model.provider != Provider::Gemini)
            .with_stream_read_timeout(READ_TIMEOUT);
        options.max_tokens = self.model.max_output_tokens;
        options.temperature = self.model.tuning.temperature;
        options.top_p = self.model.tuning.top_p;
        match (&self.model.key, self.model.provider) {
            (Some(key), Provider::Ollama) => {
                options.with_extra_headers([("Authorization", format!("Bearer {}", key.expose()))])
            }
            _ => options,
        }
    }

    pub(super) fn request(&self, question: ModelRequest) -> ChatRequest {
        let mut messages = Vec::new();
        for group in question.entries.chunk_by(|_, next| matches!(next, Entry::Result { .. })) {
            match &group[0] {
                Entry::User { parts } => messages.push(ChatMessage::user(self.content(parts))),
                Entry::Summary { text, .. } => {
                    messages.push(ChatMessage::user(format!("A summary of this chat so far:\n\n{text}")))
                }
                Entry::Assistant(answer) => {
                    messages.push(self.assistant_message(answer));
                    messages.extend(self.result_messages(&answer.calls, &group[1..]));
                }
                Entry::Result { .. } => {}
            }
        }

        // Anthropic caches only up to a mark; the others cache automatically.
        if let Some(last) = messages.last_mut().filter(|_| self.model.provider == Provider::Anthropic) {
            last.options = Some(CacheControl::Ephemeral.into());
        }

        let tool = |spec: &ToolSpec| {
            Tool::new(spec.name.as_str()).with_description(&spec.description).with_schema(spec.schema.clone())
        };
        let mut request = ChatRequest::new(messages).with_system(question.system);
        if !question.tools.is_empty() {
            request.tools = Some(question.tools.iter().map(tool).collect());
        }
        request
    }

    fn assistant_message(&self, answer: &Answer) -> ChatMessage {
        let native = answer.native.clone().filter(|_| answer.model == self.model.label());
        let thinking =
            native.and_then(|native| serde_json::from_value::<Vec<ContentPart>>(native).ok()).unwrap_or_default();
        let (signed_calls, mut parts): (Vec<_>, Vec<_>) = thinking.into_iter().partition(ContentPart::is_tool_call);
        if !answer.text.trim().is_empty() {
            parts.push(ContentPart::Text(answer.text.clone()));
        }
        for (index, call) in answer.calls.iter().enumerate() {
            let signed = signed_calls.get(index).and_then(ContentPart::as_tool_call);
            parts.push(ContentPart::ToolCall(ToolCall {
                call_id: self.call_id(call),
                fn_name: call.name.clone(),
                fn_arguments: if call.arguments.is_object() { call.arguments.clone() } else { json!({}) },
                thought_signatures: signed.and_then(|signed| signed.thought_signatures.clone()),
            }));
        }
        ChatMessage::assistant(MessageContent::from_parts(parts))
    }

    /// Results in the order of their calls. Only Anthropic takes images and `is_error` inside one.
    fn result_messages(&self, calls: &[ToolUse], results: &[Entry]) -> Vec<ChatMessage> {
        let mut messages = Vec::new();
        let mut blocks = Vec::new();
        let mut images = Vec::new();
        for call in calls {
            let (parts, is_error) = find_result(call, results);
            let parts = self.supported_parts(parts);
            if self.model.provider == Provider::Anthropic {
                blocks.push(anthropic_result(&self.call_id(call), &parts, is_error));
                continue;
            }

            let prefix = if is_error { "Error: " } else { "" };
            let mut text = format!("{prefix}{}", text_of(&parts));
            let own_images: Vec<_> = parts.into_iter().filter(|part| matches!(part, Part::Image { .. })).collect();
            if !own_images.is_empty() {
                text.push_str("\n[Its image follows.]");
                images.push(Part::text(format!("From {}:", call.name)));
                images.extend(own_images);
            }
            messages.push(ToolResponse::new(self.call_id(call), text).with_fn_name(&call.name).into());
        }

        if !blocks.is_empty() {
            messages.push(ChatMessage::tool(MessageContent::from_parts(blocks)));
        }
        if !images.is_empty() {
            messages.push(ChatMessage::user(self.content(&images)));
        }
        messages
    }

    /// An id from another provider may have characters that Anthropic refuses.
    fn call_id(&self, call: &ToolUse) -> String {
        match self.model.provider {
            Provider::Anthropic => call.id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
            _ => call.id.clone(),
        }
    }

    fn content(&self, parts: &[Part]) -> MessageContent {
        let convert = |part| match part {
            Part::Text { text } => ContentPart::Text(text),
            Part::Image { mime_type, data } => ContentPart::from_binary_base64(mime_type, data, None),
        };
        MessageContent::from_parts(self.supported_parts(parts).into_iter().map(convert).collect::<Vec<_>>())
    }

    /// Providers refuse blank text, and some refuse images.
    fn supported_parts(&self, parts: &[Part]) -> Vec<Part> {
        let kept = parts.iter().filter_map(|part| match part {
            Part::Text { text } if text.trim().is_empty() => None,
            Part::Image { .. } if !self.takes_images.load(Ordering::Relaxed) => Some(Part::text(IMAGE_NOTE)),
            part => Some(part.clone()),
        });

        let kept: Vec<_> = kept.collect();
        if kept.is_empty() { vec![Part::text("[empty]")] } else { kept }
    }
}

/// Returns the parts of a call's result, and whether it is an error. A missing result counts as one.
fn find_result<'a>(call: &ToolUse, results: &'a [Entry]) -> (&'a [Part], bool) {
    for entry in results {
        if let Entry::Result { id, parts, is_error } = entry
            && *id == call.id
        {
            return (parts, *is_error);
        }
    }
    (&[], true)
}

fn anthropic_result(call_id: &str, parts: &[Part], is_error: bool) -> ContentPart {
    let to_block = |part: &Part| match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { mime_type, data } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}})
        }
    };

    let content: Vec<_> = parts.iter().map(to_block).collect();
    let result = json!({"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error});
    ContentPart::from_custom(result, None)
}
