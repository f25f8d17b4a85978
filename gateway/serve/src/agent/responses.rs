//! The agent's replies: JSON, event streams and errors.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use clotho_gateway_engine::ops::{AgentFailure, RefusedMessage};
use futures::{Stream, StreamExt};
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Value, json};

use crate::mcp::{HttpError, KEEP_ALIVE_COMMENT, KEEP_ALIVE_INTERVAL, stream_response};

/// About as long as a short turn takes.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(5);

/// Why a request was refused, or a turn failed.
#[derive(Clone)]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) message: String,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), header: None }
    }

    /// For a request that may succeed later.
    pub(super) fn busy(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, message).retry_after(DEFAULT_RETRY_DELAY)
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        let error = Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {allowed}"));
        Self { header: Some(Box::new((ALLOW, HeaderValue::from_static(allowed)))), ..error }
    }

    /// For a turn that has called tools. Proxies and clients send a request again after a 503.
    pub(super) fn without_retry(self) -> Self {
        match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Self::new(StatusCode::INTERNAL_SERVER_ERROR, self.message),
            _ => self,
        }
    }

    /// In the form that Zil's clients read.
    pub(super) fn into_response(self) -> Response {
        let response = json_response(self.status, &json!({"detail": self.message}));
        self.apply_to(response)
    }

    /// Gives a response its status and header.
    pub(super) fn apply_to(self, mut response: Response) -> Response {
        *response.status_mut() = self.status;
        response.headers_mut().extend(self.header.map(|header| *header));
        response
    }

    fn retry_after(self, delay: Duration) -> Self {
        let seconds = (delay.as_secs_f64().ceil() as u64).max(1);
        Self { header: Some(Box::new((RETRY_AFTER, seconds.into()))), ..self }
    }
}

impl From<HttpError> for ApiError {
    fn from(error: HttpError) -> Self {
        Self::new(error.status, error.error.message)
    }
}

impl From<RefusedMessage> for ApiError {
    fn from(refusal: RefusedMessage) -> Self {
        let status = match refusal {
            RefusedMessage::Empty | RefusedMessage::Guardrail(_) => StatusCode::BAD_REQUEST,
            RefusedMessage::TooLong(_) => StatusCode::PAYLOAD_TOO_LARGE,
        };
        Self::new(status, refusal.to_string())
    }
}

impl From<AgentFailure> for ApiError {
    fn from(failure: AgentFailure) -> Self {
        let with_status = |status| Self::new(status, failure.to_string());
        match failure {
            AgentFailure::ModelBusy(delay) => {
                with_status(StatusCode::SERVICE_UNAVAILABLE).retry_after(delay.unwrap_or(DEFAULT_RETRY_DELAY))
            }
            AgentFailure::ModelUnreachable | AgentFailure::ModelError => with_status(StatusCode::BAD_GATEWAY),
            AgentFailure::TooLong => with_status(StatusCode::PAYLOAD_TOO_LARGE),
            AgentFailure::Other => with_status(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}

pub(super) fn json_response(status: StatusCode, body: &Value) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// Sends each line of JSON as one event. The next is asked for only when the client has room for it.
pub(super) fn event_stream(events: impl Stream<Item = String> + Send + 'static) -> Response {
    stream_response(futures::stream::unfold(events.boxed(), |mut events| async move {
        let chunk = match tokio::time::timeout(KEEP_ALIVE_INTERVAL, events.next()).await {
            Ok(event) => format!("data: {}\n\n", event?).into_bytes(),
            Err(_) => KEEP_ALIVE_COMMENT.to_vec(),
        };
        Some((chunk, events))
    }))
}
