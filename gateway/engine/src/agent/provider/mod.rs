//! One request to a model. This is the only module that knows genai.

mod errors;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_shared::profiles::Provider;
use clotho_shared::wire::Tokens;
pub(super) use errors::{ErrorKind, ModelError};
use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, StopReason,
    StreamEnd, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};

use super::transcript::Answer;
use super::{Entry, Model, Part, ToolUse, Update, text_of};

const MAX_RETRIES: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A local model may think for minutes before its first word.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);
const MAX_ANSWER: usize = 8 << 20;
const IMAGE_NOTE: &str = "[An image was here, but this model does not take it.]";

#[derive(Clone)]
pub(super) struct ToolSpec {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) schema: Value,
}

impl ToolSpec {
    /// From one of our own MCP definitions, whose schemas every provider takes.
    pub(super) fn of(definition: &Value) -> Self {
        let text = |key: &str| definition[key].as_str().unwrap_or_default().to_owned();
        Self { name: text("name"), description: text("description"), schema: definition["inputSchema"].clone() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub(super) system: &'a str,
    pub(super) entries: &'a [Entry],
    pub(super) tools: &'a [ToolSpec],
}

pub(super) struct Completion {
    pub(super) answer: Answer,
    /// What the request cost, if the provider says.
    pub(super) tokens: Option<Tokens>,
    pub(super) is_cut_short: bool,
    pub(super) is_refused: bool,
}

pub(super) struct ModelClient<'a> {
    model: &'a Model,
    client: genai::Client,
    takes_images: AtomicBool,
}

impl<'a> ModelClient<'a> {
    pub(super) async fn new(model: &'a Model) -> anyhow::Result<Self> {
        // Only the user names a model's address, and a local model is the usual reason to.
        let http = NetworkPolicy::AnyAddress.client_for(&model.base_url).await?;
        let client = genai::Client::builder().with_reqwest(http).build()?;
        Ok(Self { model, client, takes_images: AtomicBool::new(true) })
    }

    /// Streams an answer to `show`. A busy provider is asked again, unless it has begun to answer.
    pub(super) async fn ask(
        &self,
        question: Question<'_>,
        show: &(dyn Fn(Update) + Sync),
    ) -> Result<Completion, ModelError> {
        let ask = || {
            (|| self.ask_once(question, show))
                .retry(
                    ExponentialBuilder::new()
                        .with_max_times(self.model.tuning.retries.unwrap_or(MAX_RETRIES))
                        .with_jitter(),
                )
                .when(
                    |error| matches!(error.kind, ErrorKind::Busy(wait) if wait.is_none_or(|wait| wait <= LONGEST_WAIT)),
                )
                .adjust(
                    |error, ours| {
                        if let ErrorKind::Busy(Some(theirs)) = error.kind { ours.and(Some(theirs)) } else { ours }
                    },
                )
                .notify(|error, wait| {
                    show(Update::Warning(&format!("{error}; trying again in {:.0} s", wait.as_secs_f32().ceil())))
                })
        };
        match ask().await {
            Err(error) if error.kind == ErrorKind::Image && self.takes_images.swap(false, Ordering::Relaxed) => {
                show(Update::Warning("the model refused an image, and gets a note in its place"));
                ask().await
            }
            outcome => outcome,
        }
    }

    async fn ask_once(&self, question: Question<'_>, show: &(dyn Fn(Update) + Sync)) -> Result<Completion, ModelError> {
        let started = self.client.exec_chat_stream(self.target(), self.request(question), Some(&self.options())).await;
        let mut stream = started.map_err(|error| self.explain(&error))?.stream;
        let mut shown = 0;
        let mut thinking = 0;
        let broken = |cause: &str| ModelError {
            kind: ErrorKind::Final,
            message: format!("the answer from {} broke off{cause}", self.model.label()),
        };
        while shown + thinking <= MAX_ANSWER {
            match stream.next().await.ok_or_else(|| broken(""))? {
                Ok(ChatStreamEvent::Chunk(chunk)) => {
                    shown += chunk.content.len();
                    show(Update::Text(&chunk.content));
                }
                Ok(ChatStreamEvent::ReasoningChunk(chunk)) => {
                    thinking += chunk.content.len();
                    show(Update::Thought(&chunk.content));
                }
                // genai makes up an end for a stream that merely stops; a real one has a reason.
                Ok(ChatStreamEvent::End(end))
                    if end.captured_stop_reason.is_none() && self.model.provider != Provider::Openai =>
                {
                    return Err(broken(""));
                }
                Ok(ChatStreamEvent::End(end)) => return Ok(self.completion(end)),
                Ok(_) => {}
                Err(error) if shown == 0 => return Err(self.explain(&error)),
                Err(error) => return Err(broken(&format!(": {}", self.said(&error)))),
            }
        }
        Err(broken(&format!(" at the limit of {} MiB", MAX_ANSWER >> 20)))
    }

    fn target(&self) -> ServiceTarget {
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

    fn options(&self) -> ChatOptions {
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            // For Gemini this would also ask for thoughts, which not all of its models have.
            .with_capture_reasoning_content(self.model.provider != Provider::Gemini)
            .with_stream_read_timeout(SILENCE_LIMIT);
        options.max_tokens = self.model.max_output_tokens;
        (options.temperature, options.top_p) = (self.model.tuning.temperature, self.model.tuning.top_p);
        match (&self.model.key, self.model.provider) {
            (Some(key), Provider::Ollama) => {
                options.with_extra_headers([("Authorization", format!("Bearer {}", key.expose()))])
            }
            _ => options,
        }
    }

    fn request(&self, question: Question) -> ChatRequest {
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
        // Anthropic caches only up to a mark; the others do so unasked.
        if let Some(last) = messages.last_mut().filter(|_| self.model.provider == Provider::Anthropic) {
            last.options = Some(CacheControl::Ephemeral.into());
        }
        let tool = |spec: &ToolSpec| {
            Tool::new(spec.name.as_str()).with_description(&spec.description).with_schema(spec.schema.clone())
        };
        let mut request = ChatRequest::new(messages).with_system(question.system);
        request.tools = (!question.tools.is_empty()).then(|| question.tools.iter().map(tool).collect());
        request
    }

    fn assistant_message(&self, answer: &Answer) -> ChatMessage {
        let native = answer.native.clone().filter(|_| answer.model == self.model.label());
        let thinking =
            native.and_then(|native| serde_json::from_value::<Vec<ContentPart>>(native).ok()).unwrap_or_default();
        let (signed_calls, mut parts): (Vec<_>, Vec<_>) = thinking.into_iter().partition(ContentPart::is_tool_call);
        parts.extend((!answer.text.trim().is_empty()).then(|| ContentPart::Text(answer.text.clone())));
        parts.extend(answer.calls.iter().enumerate().map(|(index, call)| {
            ContentPart::ToolCall(ToolCall {
                call_id: self.call_id(call),
                fn_name: call.name.clone(),
                fn_arguments: if call.arguments.is_object() { call.arguments.clone() } else { json!({}) },
                thought_signatures: signed_calls
                    .get(index)
                    .and_then(|signed| signed.as_tool_call()?.thought_signatures.clone()),
            })
        }));
        ChatMessage::assistant(MessageContent::from_parts(parts))
    }

    /// Results in the order of their calls. Only Anthropic takes images and `is_error` inside one.
    fn result_messages(&self, calls: &[ToolUse], results: &[Entry]) -> Vec<ChatMessage> {
        let results = calls.iter().map(|call| {
            let found = results.iter().find_map(|entry| match entry {
                Entry::Result { id, parts, is_error } if *id == call.id => Some((parts.as_slice(), *is_error)),
                _ => None,
            });
            (call, found.unwrap_or((&[], true)))
        });
        let (mut messages, mut blocks, mut images) = (Vec::new(), Vec::new(), Vec::new());
        for (call, (parts, is_error)) in results {
            let parts = self.acceptable(parts);
            if self.model.provider == Provider::Anthropic {
                let content = parts.iter().map(|part| match part {
                    Part::Text { text } => json!({"type": "text", "text": text}),
                    Part::Image { mime_type, data } => {
                        json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}})
                    }
                });
                let content: Vec<_> = content.collect();
                let block = json!({"type": "tool_result", "tool_use_id": self.call_id(call), "content": content, "is_error": is_error});
                blocks.push(ContentPart::from_custom(block, None));
                continue;
            }
            let own_images: Vec<_> = parts.iter().filter(|part| matches!(part, Part::Image { .. })).cloned().collect();
            let note = if own_images.is_empty() { "" } else { "\n[Its image follows.]" };
            let text = format!("{}{}{note}", if is_error { "Error: " } else { "" }, text_of(&parts));
            messages.push(ToolResponse::new(self.call_id(call), text).with_fn_name(&call.name).into());
            images.extend(
                (!own_images.is_empty())
                    .then(|| Part::text(format!("From {}:", call.name)))
                    .into_iter()
                    .chain(own_images),
            );
        }
        messages.extend((!blocks.is_empty()).then(|| ChatMessage::tool(MessageContent::from_parts(blocks))));
        messages.extend((!images.is_empty()).then(|| ChatMessage::user(self.content(&images))));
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
        MessageContent::from_parts(self.acceptable(parts).into_iter().map(convert).collect::<Vec<_>>())
    }

    /// Providers refuse blank text, and some refuse images.
    fn acceptable(&self, parts: &[Part]) -> Vec<Part> {
        let kept = parts.iter().filter_map(|part| match part {
            Part::Text { text } if text.trim().is_empty() => None,
            Part::Image { .. } if !self.takes_images.load(Ordering::Relaxed) => Some(Part::text(IMAGE_NOTE)),
            part => Some(part.clone()),
        });
        let kept: Vec<_> = kept.collect();
        if kept.is_empty() { vec![Part::text("[empty]")] } else { kept }
    }

    fn completion(&self, end: StreamEnd) -> Completion {
        let mut answer = Answer { model: self.model.label(), ..Answer::default() };
        let mut native = Vec::new();
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::Text(text) => answer.text.push_str(&text),
                ContentPart::ToolCall(mut call) => {
                    // Some compatible servers give every call the same id, or none.
                    let is_usable =
                        !call.call_id.is_empty() && answer.calls.iter().all(|earlier| earlier.id != call.call_id);
                    let id = if is_usable {
                        call.call_id.clone()
                    } else {
                        format!("call_{}", clotho_gateway_base::journal::new_id())
                    };
                    answer.calls.push(ToolUse { id, name: call.fn_name.clone(), arguments: call.fn_arguments.take() });
                    native.push(ContentPart::ToolCall(call));
                }
                thinking => native.push(thinking),
            }
        }
        let is_signed = |part: &ContentPart| part.as_tool_call().is_none_or(|call| call.thought_signatures.is_some());
        answer.native = native.iter().any(is_signed).then(|| json!(native));
        let count = |tokens: Option<i32>| u64::try_from(tokens?).ok();
        let tokens = end.captured_usage.and_then(|usage| {
            let (prompt, completion) = (count(usage.prompt_tokens)?, count(usage.completion_tokens).unwrap_or(0));
            Some(Tokens { prompt, completion, total: prompt + completion })
        });
        Completion {
            answer,
            tokens,
            is_cut_short: matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_))),
            is_refused: matches!(end.captured_stop_reason, Some(StopReason::ContentFilter(_))),
        }
    }
}
