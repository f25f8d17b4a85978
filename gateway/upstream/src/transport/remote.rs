//! What both HTTP transports share: authenticated requests, error responses and bounded event streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clotho_gateway_base::net;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::rpc::Message;
use clotho_shared::wire::MAX_MESSAGE;
use futures::{Stream, StreamExt};
use http::header::{CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use reqwest::{Client, RequestBuilder, Response};
use sse_stream::{Sse, SseStream};
use url::Url;

use crate::auth::{AuthError, Credential};
use crate::error::UpstreamError;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";
/// Other callers may replace the token more than once while a request is being retried.
const MAX_TOKEN_CHANGES: usize = 4;
const MAX_ERROR_BODY: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) client: Client,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) credential: Credential,
    pub(crate) redactor: Redactor,
}

impl Remote {
    /// Sends a request with the credential. A 401 means that it did not run, so it is sent again
    /// whenever there is another token to try.
    pub(crate) async fn send(&self, build: impl Fn(&Client) -> RequestBuilder) -> Result<Response, UpstreamError> {
        let mut may_renew = true;
        for _ in 0..MAX_TOKEN_CHANGES {
            let token = self.credential.bearer().await?;
            let mut request = build(&self.client).headers(self.headers.clone());
            if let Some(token) = &token {
                request = request.bearer_auth(token.expose());
            }
            let response = request.send().await.map_err(|error| self.transport_error(&error))?;

            let challenge = auth_challenge(&response);
            match response.status() {
                StatusCode::UNAUTHORIZED => {
                    self.credential.after_401(token, challenge.as_deref(), &mut may_renew).await?
                }
                StatusCode::FORBIDDEN => {
                    if let Some(error) = self.credential.after_403(challenge.as_deref()) {
                        return Err(error.into());
                    }
                    return Ok(response);
                }
                _ => return Ok(response),
            }
        }
        Err(AuthError::Unavailable("the server refused every token that it was given".into()).into())
    }

    /// The error in a response that is not a success.
    pub(crate) async fn response_error(&self, response: Response) -> UpstreamError {
        let status = response.status();
        if status.is_redirection()
            && let Some(target) = self.redirect_target(&response)
        {
            let origin = target.origin().ascii_serialization();
            let detail = format!(", pointing to {origin}; if you trust that, put it in `url`");
            return UpstreamError::Http { status, detail, error: None };
        }

        let body = net::read_body(response, MAX_ERROR_BODY).await.unwrap_or_default();
        let text = body.trim_ascii();
        let (detail, error) = match Message::parse(&body) {
            Some(Message::Response { outcome: Err(error), .. }) if !status.is_server_error() => {
                return UpstreamError::Rpc(error);
            }
            Some(Message::Response { outcome: Err(error), .. }) => {
                (format!(": {}", self.redactor.quote(&error.to_string())), Some(error))
            }
            _ if text.is_empty() || text.starts_with(b"<") => (String::new(), None),
            _ => (format!(": {}", self.redactor.quote(&String::from_utf8_lossy(text))), None),
        };
        UpstreamError::Http { status, detail, error }
    }

    fn redirect_target(&self, response: &Response) -> Option<Url> {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        self.url.join(location).ok()
    }

    fn transport_error(&self, error: &reqwest::Error) -> UpstreamError {
        let origin = self.url.origin().ascii_serialization();
        let cause = net::cause(error);
        if !error.is_connect() {
            UpstreamError::Lost(format!("the connection to {origin} broke: {cause}"))
        } else if cause.contains("UnknownIssuer") {
            UpstreamError::NotSent(format!(
                "the certificate of {origin} is from an unknown CA; add that CA to the system's, or set SSL_CERT_FILE"
            ))
        } else {
            UpstreamError::NotSent(format!("cannot connect to {origin}: {cause}"))
        }
    }
}

/// All `WWW-Authenticate` headers, joined into one.
fn auth_challenge(response: &Response) -> Option<String> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE);
    let challenges = headers.iter().filter_map(|value| value.to_str().ok());
    challenges.map(String::from).reduce(|all, next| format!("{all}, {next}"))
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success()
        && content_type.is_some_and(|value| value.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

/// The events of a response. One that passes the size limit is an error.
pub(crate) fn events(response: Response) -> impl Stream<Item = Result<Sse, String>> + Send + Unpin {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counted = unfinished.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(net::cause(&error)))?;
        if counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE {
            return Err(std::io::Error::other(format!(
                "an event is larger than the limit of {} MiB",
                MAX_MESSAGE >> 20
            )));
        }
        Ok(chunk)
    });
    Box::pin(SseStream::from_bytes_stream(chunks)).map(move |event| {
        unfinished.store(0, Ordering::Relaxed);
        event.map_err(|error| net::cause(&error))
    })
}

/// The message in an event, if it carries one.
pub(crate) fn parse_message(event: Sse) -> Option<Message> {
    if !matches!(event.event.as_deref(), None | Some("message" | "")) {
        return None;
    }
    Message::parse(&event.data?.into())
}
