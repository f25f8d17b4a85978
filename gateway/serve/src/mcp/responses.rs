//! HTTP responses. A reply is plain JSON unless there is something to stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use clotho_shared::json::Json;
use clotho_shared::rpc::{Message, RpcError};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use http::header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::time::sleep;

use super::outbox::Outbox;

/// Proxies and clients drop a connection that is silent for long.
pub(crate) const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
pub(crate) const KEEP_ALIVE_COMMENT: &[u8] = b":\n\n";

/// As the specification spells it.
const USUAL_ACCEPT: &str = "application/json, text/event-stream";

/// Answers one request. It yields `None` if the request is cancelled.
type Work = BoxFuture<'static, Option<Message>>;

/// An error about the HTTP request as a whole. Its body is a JSON-RPC error without an id.
pub(crate) struct HttpError {
    pub(crate) status: StatusCode,
    pub(crate) error: RpcError,
}

impl HttpError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: RpcError::new(RpcError::INVALID_REQUEST, message) }
    }

    pub(crate) fn into_response(self) -> Response {
        let mut response = json(self.status, &Message::Response { id: Json::NULL, outcome: Err(self.error) });
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "POST"),
            StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// The forms of reply that a client reads. It ought to read both, and does unless it names just one.
#[derive(Clone, Copy)]
pub(super) enum Accepts {
    Both,
    OnlyJson,
    OnlyStream,
}

impl Accepts {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        if headers.get(ACCEPT).is_some_and(|list| list == USUAL_ACCEPT) {
            return Self::Both;
        }
        let names = |kind| names_type(headers, kind);
        match (names("application/json"), names("text/event-stream")) {
            (true, false) if !names("*") => Self::OnlyJson,
            (false, true) if !names("*") => Self::OnlyStream,
            _ => Self::Both,
        }
    }
}

pub(super) fn names_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get_all(ACCEPT).iter().any(|list| list.to_str().is_ok_and(|list| list.contains(media_type)))
}

/// Turns the work for one request into its response.
pub(super) struct Responder {
    pub(super) side_messages: Outbox,
    pub(super) work: Work,
    pub(super) is_stateless: bool,
    /// An empty map, for a JSON response to fill.
    pub(super) headers: HeaderMap,
}

impl Responder {
    pub(super) async fn respond(self, accepts: Accepts) -> Response {
        match accepts {
            Accepts::Both => self.json_or_stream().await,
            Accepts::OnlyJson => Box::pin(self.json_unless_asked()).await,
            Accepts::OnlyStream => self.stream(None),
        }
    }

    /// Leaves out progress and log messages. Only a question for the client, which it has said that it takes, needs a
    /// stream.
    async fn json_unless_asked(mut self) -> Response {
        loop {
            tokio::select! {
                biased;
                reply = &mut self.work => return match reply {
                    Some(reply) => self.json(&reply),
                    None => HttpError::new(StatusCode::OK, "the request was cancelled").into_response(),
                },
                message = self.side_messages.next() => if matches!(message, Message::Request { .. }) {
                    return self.stream(Some(message));
                },
            }
        }
    }

    /// Replies with plain JSON if the work ends soon and sends nothing else first, and otherwise with an event stream.
    async fn json_or_stream(mut self) -> Response {
        let first = tokio::select! {
            biased;
            reply = &mut self.work => match reply {
                Some(reply) if self.side_messages.is_empty() => return self.json(&reply),
                reply => {
                    self.work = std::future::ready(reply).boxed();
                    None
                }
            },
            first = self.side_messages.next() => Some(first),
            () = sleep(KEEP_ALIVE_INTERVAL) => None,
        };
        self.stream(first)
    }

    fn json(self, reply: &Message) -> Response {
        json_with_headers(status_of(reply, self.is_stateless), self.headers, reply)
    }

    fn stream(self, first: Option<Message>) -> Response {
        event_stream(first, self.side_messages, self.work)
    }
}

/// Streams the side messages of `work`, and then its reply. A client that disconnects cancels it.
pub(super) fn event_stream(first: Option<Message>, side_messages: Outbox, work: Work) -> Response {
    let first = first.as_ref().map_or_else(|| KEEP_ALIVE_COMMENT.to_vec(), event);
    let rest = futures::stream::unfold(Some((side_messages, work)), |state| async move {
        let (side_messages, mut work) = state?;
        let chunk = tokio::select! {
            biased;
            message = side_messages.next() => event(&message),
            reply = &mut work => return Some((last_events(&side_messages, reply), None)),
            () = sleep(KEEP_ALIVE_INTERVAL) => KEEP_ALIVE_COMMENT.to_vec(),
        };
        Some((chunk, Some((side_messages, work))))
    });

    stream_response(futures::stream::iter([first]).chain(rest))
}

/// A response of server-sent events, which proxies are asked not to buffer.
pub(crate) fn stream_response(chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    let chunks = chunks.map(Ok::<_, Infallible>);
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
    (headers, [("x-accel-buffering", "no")], Body::from_stream(chunks)).into_response()
}

fn last_events(side_messages: &Outbox, reply: Option<Message>) -> Vec<u8> {
    let mut events = Vec::new();
    while let Some(message) = side_messages.try_next() {
        events.extend(event(&message));
    }
    if let Some(reply) = reply {
        events.extend(event(&reply));
    }
    events
}

fn event(message: &Message) -> Vec<u8> {
    [b"event: message\ndata: ", &message.to_line()[..], b"\n"].concat()
}

pub(crate) fn json(status: StatusCode, message: &Message) -> Response {
    json_with_headers(status, HeaderMap::new(), message)
}

fn json_with_headers(status: StatusCode, mut headers: HeaderMap, message: &Message) -> Response {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let body = match message.to_pieces() {
        Some(pieces) => {
            headers.insert(CONTENT_LENGTH, pieces.iter().map(|piece| piece.len()).sum::<usize>().into());
            Body::from_stream(futures::stream::iter(pieces.map(Ok::<_, Infallible>)))
        }
        None => Body::from(message.to_line()),
    };

    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// Only the stateless protocol maps errors to statuses. In the legacy one, 404 would mean that the session is gone.
fn status_of(reply: &Message, is_stateless: bool) -> StatusCode {
    match reply {
        Message::Response { outcome: Err(error), .. } if is_stateless => match error.code {
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::INVALID_PARAMS | RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}
