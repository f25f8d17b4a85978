//! What a failed request to a model means, and what to do about it.

use std::time::Duration;

use clotho_gateway_base::net;
use clotho_gateway_base::redact::Redactor;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::MAX_RETRY_DELAY;
use super::draft::MAX_ANSWER;
use super::features::Feature;
use super::http::READ_TIMEOUT;
use crate::agent::Model;
use crate::agent::transcript::Api;

const TOO_LONG_PHRASES: [&str; 8] = [
    "context length",
    "context_length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "token count",
];
/// The codes of passing faults, for errors in a stream, which have no status.
const TRANSIENT_CODES: [&str; 6] =
    ["overloaded", "server_error", "api_error", "rate_limit", "slow_down", "unavailable"];

/// What went wrong with one request.
#[derive(Debug)]
pub(super) enum Failure {
    /// The key cannot be put in a header.
    InvalidKey,
    Connect(String),
    Connection(String),
    Timeout,
    /// The stream was closed before any of an answer had come.
    EndedEarly,
    /// The reply has no events, and starts with this line.
    NotAStream(String),
    Malformed(serde_json::Error),
    TooLarge,
    Reply(Box<ErrorReply>),
}

/// An error in the provider's own words.
#[derive(Debug)]
pub(super) struct ErrorReply {
    status: Option<u16>,
    message: String,
    /// The error's codes, and the parameter that it blames as `param=NAME`.
    codes: String,
    retry_after: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ModelError {
    pub(crate) kind: ErrorKind,
    pub(super) message: String,
    /// The provider's own message and codes, in lower case.
    pub(super) provider_text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// Worth trying again, after this long if the provider says.
    Busy(Option<Duration>),
    Unreachable,
    TooLong,
    Final,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_builder() {
            Self::InvalidKey
        } else if error.is_connect() {
            Self::Connect(net::cause(&error))
        } else {
            Self::Connection(net::cause(&error))
        }
    }
}

impl From<tokio::time::error::Elapsed> for Failure {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}

impl From<ErrorReply> for Failure {
    fn from(reply: ErrorReply) -> Self {
        Self::Reply(Box::new(reply))
    }
}

impl ErrorReply {
    pub(super) fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let mut reply = match serde_json::from_str(body) {
            Ok(json) => Self::of_event(&json),
            // An empty body or an HTML page says less than the status does.
            Err(_) if body.trim().is_empty() || body.trim_start().starts_with('<') => Self::new(status.to_string(), ""),
            Err(_) => Self::new(body.into(), ""),
        };

        let header = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
        let seconds = header("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| header("retry-after"));
        reply.retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(reply.retry_after);
        reply.status = Some(status.as_u16());
        reply
    }

    pub(super) fn of_event(event: &Value) -> Self {
        let event = event.get(0).unwrap_or(event);
        let error = event.get("error").filter(|error| error.is_object()).unwrap_or(event);
        let stated = ["message", "error", "detail"].into_iter().find_map(|key| error[key].as_str());
        let mut message = stated.map_or_else(|| error.to_string(), Into::into);
        // A router puts the real provider's error here.
        if let Some(original) = error["metadata"]["raw"].as_str() {
            message += &format!(": {original}");
        }

        let text = |key: &str| error[key].as_str().unwrap_or_default();
        Self {
            status: error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| *code < 600),
            message,
            codes: format!("{} {} {} param={}", text("type"), text("code"), text("status"), text("param")),
            retry_after: gemini_retry_delay(error),
        }
    }

    /// For an answer whose stop reason says that it failed.
    pub(super) fn new(message: String, code: &str) -> Self {
        Self { status: None, message, codes: code.into(), retry_after: None }
    }

    fn classify(&self, model: &Model) -> ModelError {
        let label = model.label();
        let cause = quote(&self.message, model);
        let text = redactor_for(model).apply(&format!("{} {}", self.message, self.codes)).to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));

        let (kind, message) = if self.status == Some(402) || mentions(&["insufficient_quota", "credit balance"]) {
            (ErrorKind::Final, format!("{label} is out of credit: {cause}"))
        } else if matches!(self.status, Some(401 | 403)) || mentions(&["api key not valid"]) {
            (ErrorKind::Final, format!("{label} refused the key ({cause}); check {}", model.key_source))
        } else if self.status == Some(404) && model.api == Api::Ollama {
            let remedy = format!("run `ollama pull {}`, or check base_url", model.name);
            (ErrorKind::Final, format!("{label} was not found ({cause}); {remedy}"))
        } else if self.status == Some(404) {
            (ErrorKind::Final, format!("{label} was not found ({cause}); check the model's name and base_url"))
        } else if self.status == Some(413) || (self.status != Some(429) && mentions(&TOO_LONG_PHRASES)) {
            let remedy = "set the profile's context_window, or use /chat new";
            (ErrorKind::TooLong, format!("the chat is too long for {label} ({cause}); {remedy}"))
        } else if self.is_transient() && !self.is_mislabelled(&text) {
            let mut message = format!("{label} is busy ({cause})");
            if let Some(wait) = self.retry_after.filter(|wait| *wait > MAX_RETRY_DELAY) {
                message += &format!("; try again in {} s", wait.as_secs());
            }
            (ErrorKind::Busy(self.retry_after), message)
        } else if mentions(&["not support tools", "support tool use"]) {
            (ErrorKind::Final, format!("{label} answered: {cause}; choose a model that can call tools"))
        } else {
            (ErrorKind::Final, format!("{label} answered: {cause}"))
        };
        ModelError { kind, message, provider_text: text }
    }

    fn is_transient(&self) -> bool {
        let codes = self.codes.to_lowercase();
        match self.status {
            Some(status) => matches!(status, 408 | 429 | 500 | 502..),
            None => TRANSIENT_CODES.iter().any(|code| codes.contains(code)),
        }
    }

    /// Local servers answer 500 when a model or its template cannot take the request.
    fn is_mislabelled(&self, text: &str) -> bool {
        let features = [Feature::Images, Feature::ConsecutiveUserMessages];
        self.status == Some(500) && features.iter().any(|feature| feature.is_named_in(text, &[]))
    }
}

impl ModelError {
    /// For a failure before any text was shown.
    pub(super) fn new(failure: Failure, model: &Model) -> Self {
        let label = model.label();
        let origin = model.base_url.origin().ascii_serialization();
        let cause = failure.cause(model);
        let no_answer = format!("no answer from {label} at {origin}: {cause}");
        match failure {
            Failure::Reply(reply) => reply.classify(model),
            Failure::Connect(_) => Self::of(ErrorKind::Unreachable, no_answer),
            Failure::Connection(_) | Failure::EndedEarly => Self::of(ErrorKind::Busy(None), no_answer),
            Failure::Timeout => Self::of(ErrorKind::Final, no_answer),
            Failure::InvalidKey => Self::of(ErrorKind::Final, format!("{no_answer}; check {}", model.key_source)),
            Failure::NotAStream(_) => Self::of(ErrorKind::Final, format!("{no_answer}; check the profile's base_url")),
            Failure::Malformed(_) | Failure::TooLarge => Self::interrupted(Some(failure), model),
        }
    }

    /// For an answer that has begun. Asking again would show its start twice.
    pub(super) fn interrupted(failure: Option<Failure>, model: &Model) -> Self {
        let cause = failure.map(|failure| format!(": {}", failure.cause(model))).unwrap_or_default();
        Self::of(ErrorKind::Final, format!("the answer from {} broke off{cause}", model.label()))
    }

    fn of(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, provider_text: String::new() }
    }
}

impl Failure {
    fn cause(&self, model: &Model) -> String {
        match self {
            Self::InvalidKey => "the key has a character that cannot be sent".into(),
            Self::Connect(cause) | Self::Connection(cause) => quote(cause, model),
            Self::Timeout => format!("it was silent for {} s", READ_TIMEOUT.as_secs()),
            Self::EndedEarly => "the stream ended before the answer began".into(),
            Self::NotAStream(line) => format!("the reply is not a model's, and starts with {}", quote(line, model)),
            Self::Malformed(error) => format!("an event is not valid JSON ({error})"),
            Self::TooLarge => format!("it is larger than the limit of {} MiB", MAX_ANSWER >> 20),
            Self::Reply(reply) => quote(&reply.message, model),
        }
    }
}

/// The provider's text, without the key that it may repeat.
pub(super) fn quote(text: &str, model: &Model) -> String {
    redactor_for(model).quote(text)
}

fn redactor_for(model: &Model) -> Redactor {
    let redactor = Redactor::default();
    if let Some(key) = &model.key {
        redactor.hide(key.expose());
    }
    redactor
}

fn gemini_retry_delay(error: &Value) -> Option<Duration> {
    let details = error["details"].as_array()?;
    let seconds = details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())?;
    Duration::try_from_secs_f64(seconds).ok()
}
