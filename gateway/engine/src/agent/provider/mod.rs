//! One request to a model. Only this module and its children use genai.

mod errors;
mod request;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_shared::profiles::Provider;
use clotho_shared::wire::Tokens;
pub(super) use errors::{ErrorKind, ModelError};
use futures::StreamExt;
use genai::chat::{ChatStreamEvent, ContentPart, StopReason, StreamEnd};
use serde_json::{Value, json};

use super::transcript::Answer;
use super::{Entry, Model, ToolUse, TurnWarning, Update};

const MAX_RETRIES: usize = 5;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

const MAX_ANSWER: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct ToolSpec {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) schema: Value,
}

impl ToolSpec {
    /// Converts one of our own MCP definitions, whose schemas every provider takes.
    pub(super) fn of(definition: &Value) -> Self {
        let text = |key: &str| definition[key].as_str().unwrap_or_default().to_owned();
        Self { name: text("name"), description: text("description"), schema: definition["inputSchema"].clone() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ModelRequest<'a> {
    pub(super) system: &'a str,
    pub(super) entries: &'a [Entry],
    pub(super) tools: &'a [ToolSpec],
}

pub(super) struct Completion {
    pub(super) answer: Answer,
    /// What the request cost, if the provider says.
    pub(super) tokens: Option<Tokens>,
    pub(super) is_truncated: bool,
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
        question: ModelRequest<'_>,
        show: &(dyn Fn(Update) + Sync),
    ) -> Result<Completion, ModelError> {
        match self.ask_with_retries(question, show).await {
            Err(error) if error.kind == ErrorKind::Image && self.takes_images.swap(false, Ordering::Relaxed) => {
                show(Update::Warning(TurnWarning::ImageRefused));
                self.ask_with_retries(question, show).await
            }
            outcome => outcome,
        }
    }

    async fn ask_with_retries(
        &self,
        question: ModelRequest<'_>,
        show: &(dyn Fn(Update) + Sync),
    ) -> Result<Completion, ModelError> {
        let retries = self.model.tuning.retries.unwrap_or(MAX_RETRIES);
        let backoff = ExponentialBuilder::new().with_max_times(retries).with_jitter();
        let is_retryable = |error: &ModelError| match error.kind {
            ErrorKind::Busy(wait) => wait.is_none_or(|wait| wait <= MAX_RETRY_DELAY),
            _ => false,
        };
        // The provider's delay replaces ours, but does not add an attempt.
        let delay = |error: &ModelError, ours: Option<Duration>| match error.kind {
            ErrorKind::Busy(Some(theirs)) if ours.is_some() => Some(theirs),
            _ => ours,
        };
        let warn = |error: &ModelError, delay: Duration| {
            show(Update::Warning(TurnWarning::Retrying { cause: &error.message, delay }));
        };

        let attempt = || self.ask_once(question, show);
        attempt.retry(backoff).when(is_retryable).adjust(delay).notify(warn).await
    }

    async fn ask_once(
        &self,
        question: ModelRequest<'_>,
        show: &(dyn Fn(Update) + Sync),
    ) -> Result<Completion, ModelError> {
        let started = self.client.exec_chat_stream(self.target(), self.request(question), Some(&self.options())).await;
        let mut stream = started.map_err(|error| self.classify_error(&error))?.stream;
        let mut shown = 0;
        let mut thinking = 0;
        let mut in_calls = 0;
        let interrupted = |cause: &str| ModelError {
            kind: ErrorKind::Final,
            message: format!("the answer from {} broke off{cause}", self.model.label()),
        };
        while shown + thinking + in_calls <= MAX_ANSWER {
            match stream.next().await.ok_or_else(|| interrupted(""))? {
                Ok(ChatStreamEvent::Chunk(chunk)) => {
                    shown += chunk.content.len();
                    show(Update::Text(&chunk.content));
                }
                Ok(ChatStreamEvent::ReasoningChunk(chunk)) => {
                    thinking += chunk.content.len();
                    show(Update::Thought(&chunk.content));
                }
                // Each has all of its call's arguments so far.
                Ok(ChatStreamEvent::ToolCallChunk(chunk)) => {
                    let arguments = chunk.tool_call.fn_arguments.as_str().unwrap_or_default();
                    in_calls = arguments.len().max(in_calls + 1);
                }
                // genai makes up an end for a stream that merely stops; a real one has a reason.
                Ok(ChatStreamEvent::End(end))
                    if end.captured_stop_reason.is_none() && self.model.provider != Provider::Openai =>
                {
                    return Err(interrupted(""));
                }
                Ok(ChatStreamEvent::End(end)) => return Ok(self.completion(end)),
                Ok(_) => {}
                Err(error) if shown == 0 => return Err(self.classify_error(&error)),
                Err(error) => return Err(interrupted(&format!(": {}", self.provider_message(&error)))),
            }
        }
        Err(interrupted(&format!(" at the limit of {} MiB", MAX_ANSWER >> 20)))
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
            let prompt = count(usage.prompt_tokens)?;
            let completion = count(usage.completion_tokens).unwrap_or(0);
            Some(Tokens { prompt, completion, total: prompt + completion })
        });

        Completion {
            answer,
            tokens,
            is_truncated: matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_))),
            is_refused: matches!(end.captured_stop_reason, Some(StopReason::ContentFilter(_))),
        }
    }
}
