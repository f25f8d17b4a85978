//! What a provider's refusal means, and what to do about it.

use std::time::Duration;

use clotho_gateway_base::net;
use clotho_gateway_base::redact::Redactor;
use serde_json::Value;

use super::{LONGEST_WAIT, ModelClient};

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
    pub(super) fn explain(&self, error: &genai::Error) -> ModelError {
        let error = innermost(error);
        let (model, label, said) = (self.model, self.model.label(), self.said(error));
        let body = body_of(error).unwrap_or_default();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| body.to_lowercase().contains(phrase));
        let (kind, message) = match error.status().map(|status| status.as_u16()) {
            status if matches!(status, Some(401 | 403)) || mentions(&["api key not valid"]) => {
                (ErrorKind::Final, format!("{label} refused the key ({said}); check {}", model.key_source))
            }
            Some(404) => {
                (ErrorKind::Final, format!("{label} was not found ({said}); check the model's name and base_url"))
            }
            _ if mentions(&["insufficient_quota", "credit balance"]) => {
                (ErrorKind::Final, format!("{label} is out of credit: {said}"))
            }
            status
                if matches!(status, Some(408 | 429 | 500..)) && !mentions(&["image"])
                    || mentions(&["overloaded_error"]) =>
            {
                let wait = retry_after(error, &body);
                let too_long =
                    wait.filter(|wait| *wait > LONGEST_WAIT).map(|wait| format!("; try again in {} s", wait.as_secs()));
                (ErrorKind::Busy(wait), format!("{label} is busy ({said}){}", too_long.unwrap_or_default()))
            }
            _ if mentions(&[
                "context length",
                "context_length",
                "context size",
                "context window",
                "prompt is too long",
                "token count",
            ]) =>
            {
                (
                    ErrorKind::TooLong,
                    format!(
                        "the chat is too long for {label} ({said}); set the profile's context_window, or use /chat new"
                    ),
                )
            }
            _ if mentions(&["image", "vision", "multimodal"]) => {
                (ErrorKind::Image, format!("{label} answered: {said}"))
            }
            None if body.is_empty() => (
                ErrorKind::Final,
                format!("no answer from {label} at {}: {said}", model.base_url.origin().ascii_serialization()),
            ),
            _ => (ErrorKind::Final, format!("{label} answered: {said}")),
        };
        ModelError { kind, message }
    }

    /// The provider's own words, without the key that it may quote.
    pub(super) fn said(&self, error: &genai::Error) -> String {
        let text = match (body_of(error), error) {
            (Some(body), _) => {
                let json: Value = serde_json::from_str(&body).unwrap_or_default();
                let message = ["/error/message", "/0/error/message", "/message", "/error"]
                    .into_iter()
                    .find_map(|path| json.pointer(path)?.as_str());
                let status = error
                    .status()
                    .map(|status| status.to_string())
                    .filter(|_| body.trim().is_empty() || body.starts_with('<'));
                message.map(String::from).or(status).unwrap_or(body)
            }
            (None, genai::Error::WebStream { error, .. }) => net::cause(error.as_ref()),
            (None, other) => net::cause(other),
        };
        let redactor = Redactor::default();
        self.model.key.iter().for_each(|key| redactor.hide(key.expose()));
        redactor.quote(&text)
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
        json["error"]["details"]
            .as_array()?
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
    };
    let seconds =
        header("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| header("retry-after")).or_else(in_body)?;
    Duration::try_from_secs_f64(seconds).ok()
}
