//! What a provider's refusal means, and what to do about it.

use std::time::Duration;

use clotho_gateway_base::net;
use clotho_gateway_base::redact::Redactor;
use serde_json::Value;

use super::{MAX_RETRY_DELAY, ModelClient};

const CONTEXT_OVERFLOW_PHRASES: [&str; 6] =
    ["context length", "context_length", "context size", "context window", "prompt is too long", "token count"];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(in crate::agent) struct ModelError {
    pub(in crate::agent) kind: ErrorKind,
    pub(super) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::agent) enum ErrorKind {
    /// Worth trying again, after this long if the provider says.
    Busy(Option<Duration>),
    TooLong,
    Image,
    Final,
}

impl ModelClient<'_> {
    pub(super) fn classify_error(&self, error: &genai::Error) -> ModelError {
        let error = innermost(error);
        let label = self.model.label();
        let cause = self.provider_message(error);
        let status = error.status().map(|status| status.as_u16());
        let body = body_of(error).unwrap_or_default();
        let lowercase_body = body.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase_body.contains(phrase));
        let is_transient = matches!(status, Some(408 | 429 | 500..)) && !mentions(&["image"]);

        let (kind, message) = if matches!(status, Some(401 | 403)) || mentions(&["api key not valid"]) {
            (ErrorKind::Final, format!("{label} refused the key ({cause}); check {}", self.model.key_source))
        } else if status == Some(404) {
            (ErrorKind::Final, format!("{label} was not found ({cause}); check the model's name and base_url"))
        } else if mentions(&["insufficient_quota", "credit balance"]) {
            (ErrorKind::Final, format!("{label} is out of credit: {cause}"))
        } else if is_transient || mentions(&["overloaded_error"]) {
            let wait = retry_after(error, &body);
            let mut message = format!("{label} is busy ({cause})");
            if let Some(wait) = wait
                && wait > MAX_RETRY_DELAY
            {
                message += &format!("; try again in {} s", wait.as_secs());
            }
            (ErrorKind::Busy(wait), message)
        } else if mentions(&CONTEXT_OVERFLOW_PHRASES) {
            let message = format!(
                "the chat is too long for {label} ({cause}); set the profile's context_window, or use /chat new"
            );
            (ErrorKind::TooLong, message)
        } else if mentions(&["image", "vision", "multimodal"]) {
            (ErrorKind::Image, format!("{label} answered: {cause}"))
        } else if status.is_none() && body.is_empty() {
            let origin = self.model.base_url.origin().ascii_serialization();
            (ErrorKind::Final, format!("no answer from {label} at {origin}: {cause}"))
        } else {
            (ErrorKind::Final, format!("{label} answered: {cause}"))
        };
        ModelError { kind, message }
    }

    /// The provider's own message, without the key that it may quote.
    pub(super) fn provider_message(&self, error: &genai::Error) -> String {
        let text = match (body_of(error), error) {
            (Some(body), _) => message_in(body, error),
            (None, genai::Error::WebStream { error, .. }) => net::cause(error.as_ref()),
            (None, other) => net::cause(other),
        };
        let redactor = Redactor::default();
        if let Some(key) = &self.model.key {
            redactor.hide(key.expose());
        }
        redactor.quote(&text)
    }
}

/// The message in a JSON body. An empty body or an HTML page says less than the status does.
fn message_in(body: String, error: &genai::Error) -> String {
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    for pointer in ["/error/message", "/0/error/message", "/message", "/error"] {
        if let Some(Value::String(message)) = json.pointer(pointer) {
            return message.clone();
        }
    }

    match error.status() {
        Some(status) if body.trim().is_empty() || body.starts_with('<') => status.to_string(),
        _ => body,
    }
}

/// A refusal of a streamed request comes wrapped in an error of the stream.
fn innermost(error: &genai::Error) -> &genai::Error {
    match error {
        genai::Error::WebStream { error: inner, .. } => inner.downcast_ref().unwrap_or(error),
        _ => error,
    }
}

fn body_of(error: &genai::Error) -> Option<String> {
    match error {
        genai::Error::HttpError { body, .. } => Some(body.clone()),
        genai::Error::ChatResponse { body, .. } => Some(body.to_string()),
        genai::Error::WebModelCall { webc_error: genai::webc::Error::ResponseFailedStatus { body, .. }, .. } => {
            Some(body.clone())
        }
        _ => None,
    }
}

/// OpenAI and Anthropic say it in a header, Gemini in the body.
fn retry_after(error: &genai::Error, body: &str) -> Option<Duration> {
    let header = |name| error.headers()?.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    let in_body = || {
        let json: Value = serde_json::from_str(body).ok()?;
        let details = json["error"]["details"].as_array()?;
        details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
    };
    let seconds =
        header("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| header("retry-after")).or_else(in_body)?;
    Duration::try_from_secs_f64(seconds).ok()
}
