//! Asking a model: retries, and fallbacks for what it refuses. Each API's own form is in `adapters`.

mod adapters;
mod draft;
mod errors;
mod events;
mod features;
mod http;
mod meter;
mod prompt;

#[cfg(feature = "fuzzing")]
pub(super) mod fuzz;

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use clotho_shared::wire::Tokens;
pub(crate) use errors::{ErrorKind, ModelError};
use features::{Feature, Features};
use parking_lot::Mutex;
use prompt::Prompt;
use serde_json::Value;

use super::spans::ModelSpan;
use super::transcript::Answer;
use super::{Entry, Model, TurnWarning, Update};

const MAX_RETRIES: usize = 5;
/// Fewer, since the usual cause is a local server that was not started.
const MAX_CONNECT_RETRIES: usize = 2;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

type Show<'a> = &'a (dyn Fn(Update) + Sync);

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
    pub(super) stop: Stop,
}

/// Why an answer ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Stop {
    Done,
    Truncated,
    /// With the provider's reason, unless the model gave its own as the answer's text.
    Refused(Option<String>),
}

pub(super) struct ModelClient<'a> {
    model: &'a Model,
    http: &'a reqwest::Client,
    refused: Mutex<Features>,
}

impl<'a> ModelClient<'a> {
    pub(super) async fn new(model: &'a Model) -> anyhow::Result<Self> {
        let http = model.http_client().await?;
        Ok(Self { model, http, refused: Mutex::new(features::recall(model)) })
    }

    /// Streams an answer to `show`.
    pub(super) async fn ask(&self, request: ModelRequest<'_>, show: Show<'_>) -> Result<Completion, ModelError> {
        let span = ModelSpan::begin(self.model);
        let show = |update: Update| {
            span.observe(&update);
            show(update);
        };
        let outcome = self.ask_with_fallbacks(request, &show).await;
        span.end(&outcome);
        outcome
    }

    /// A model that refuses an optional feature is asked again without it.
    async fn ask_with_fallbacks(&self, request: ModelRequest<'_>, show: Show<'_>) -> Result<Completion, ModelError> {
        let mut refused = self.refused.lock().clone();
        loop {
            let prompt = Prompt::new(self.model, request, &refused);
            let mut error = match self.ask_with_retries(&prompt, show).await {
                Ok(mut completion) => {
                    completion.answer.resets_thinking = refused.remove(&Feature::EarlierThinking);
                    features::remember(self.model, &refused);
                    *self.refused.lock() = refused;
                    return Ok(completion);
                }
                Err(error) => error,
            };

            let Some(feature) = self.feature_to_drop(&error, request, &refused) else {
                match error.kind {
                    // What was remembered may itself be the cause.
                    ErrorKind::Final => features::remember(self.model, &Features::new()),
                    ErrorKind::Unreachable => error.message += "; check that it is running, and the profile's base_url",
                    ErrorKind::Busy(_) | ErrorKind::TooLong => {}
                }
                return Err(error);
            };
            if let Some(warning) = feature.warning() {
                show(Update::Warning(warning));
            }
            refused.insert(feature);
        }
    }

    /// The first feature that the error names and that the request did use.
    fn feature_to_drop(&self, error: &ModelError, request: ModelRequest, refused: &Features) -> Option<Feature> {
        let body = |refused: &Features| adapters::new(self.model.api).body(&Prompt::new(self.model, request, refused));
        let was_used = |feature: &Feature| {
            let mut more = refused.clone();
            more.insert(*feature) && body(&more) != body(refused)
        };
        let candidates: &[Feature] = match error.kind {
            ErrorKind::Final => &Feature::ALL,
            // Room for the answer counts against the window.
            ErrorKind::TooLong => &[Feature::LongAnswers],
            ErrorKind::Busy(_) | ErrorKind::Unreachable => &[],
        };
        // An error may quote the model's name, and one such as `qwen3-thinking` says nothing of what was refused.
        let name = self.model.name.to_lowercase();
        let without_name = error.provider_text.replace(&name, "");
        let is_named = |feature: &Feature| {
            let text = if feature.is_named_in(&name, &[]) { &without_name } else { &error.provider_text };
            feature.is_named_in(text, request.entries)
        };
        candidates.iter().copied().filter(is_named).find(was_used)
    }

    async fn ask_with_retries(&self, prompt: &Prompt<'_>, show: Show<'_>) -> Result<Completion, ModelError> {
        let retries = self.model.tuning.retries.unwrap_or(MAX_RETRIES);
        let backoff = ExponentialBuilder::new().with_max_times(retries).with_jitter();
        let mut failed_connects = 0;
        let is_retryable = move |error: &ModelError| match error.kind {
            ErrorKind::Busy(wait) => wait.is_none_or(|wait| wait <= MAX_RETRY_DELAY),
            ErrorKind::Unreachable => {
                failed_connects += 1;
                failed_connects <= MAX_CONNECT_RETRIES
            }
            ErrorKind::TooLong | ErrorKind::Final => false,
        };
        // The provider's delay replaces ours, but does not add an attempt.
        let delay = |error: &ModelError, ours: Option<Duration>| match error.kind {
            ErrorKind::Busy(Some(theirs)) if ours.is_some() => Some(theirs),
            _ => ours,
        };
        let warn = |error: &ModelError, delay: Duration| {
            show(Update::Warning(TurnWarning::Retrying { cause: &error.message, delay }));
        };

        let attempt = || Box::pin(http::ask(self.http, prompt, show));
        attempt.retry(backoff).when(is_retryable).adjust(delay).notify(warn).await
    }
}
