//! HTTP responses. A reply is plain JSON unless there is something to stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use clotho_shared::json::Json;
use clotho_shared::rpc::{Message, RpcError};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use tokio::time::sleep;

use super::outbox::Outbox;

/// Proxies and clients drop a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) type Refusal = (StatusCode, RpcError);

pub(super) async fn reply(
    side_messages: Outbox,
    mut work: BoxFuture<'static, Option<Message>>,
    is_stateless: bool,
) -> Response {
    let first = tokio::select! {
        biased;
        reply = &mut work => match reply {
            Some(reply) if side_messages.is_empty() => return json(status_of(&reply, is_stateless), &reply),
            reply => {
                work = std::future::ready(reply).boxed();
                None
            }
        },
        first = side_messages.next() => Some(first),
        () = sleep(KEEP_ALIVE) => None,
    };
    stream(first, side_messages, work)
}

pub(super) fn refused((status, error): Refusal) -> Response {
    let mut response = json(status, &Message::Response { id: Json::NULL, outcome: Err(error) });
    response.headers_mut().extend(match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, HeaderValue::from_static("POST"))),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
        _ => None,
    });
    response
}

/// Streams what `work` says on the side, and then its reply. A client that hangs up cancels it.
pub(super) fn stream(
    first: Option<Message>,
    side_messages: Outbox,
    work: BoxFuture<'static, Option<Message>>,
) -> Response {
    let event = |message: &Message| [b"event: message\ndata: ", &message.to_line()[..], b"\n"].concat();
    let comment = || b":\n\n".to_vec();
    let rest = futures::stream::unfold(Some((side_messages, work)), move |state| async move {
        let (side_messages, mut work) = state?;
        let chunk = tokio::select! {
            biased;
            aside = side_messages.next() => event(&aside),
            reply = &mut work => {
                let last = std::iter::from_fn(|| side_messages.try_next()).chain(reply);
                return Some((last.map(|message| event(&message)).collect::<Vec<_>>().concat(), None));
            }
            () = sleep(KEEP_ALIVE) => comment(),
        };
        Some((chunk, Some((side_messages, work))))
    });
    let chunks =
        futures::stream::iter([first.as_ref().map_or_else(comment, event)]).chain(rest).map(Ok::<_, Infallible>);
    (
        [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")],
        [("x-accel-buffering", "no")],
        Body::from_stream(chunks),
    )
        .into_response()
}

pub(super) fn json(status: StatusCode, message: &Message) -> Response {
    let mut response = match message.to_pieces() {
        Some(pieces) => {
            let length: usize = pieces.iter().map(|piece| piece.len()).sum();
            let body = Body::from_stream(futures::stream::iter(pieces.map(Ok::<_, Infallible>)));
            ([(CONTENT_LENGTH, length)], body).into_response()
        }
        None => Response::new(Body::from(message.to_line())),
    };
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// In the old era, 404 would mean that the session is gone.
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

pub(super) fn refusal(status: StatusCode, why: impl Into<String>) -> Refusal {
    (status, RpcError::new(RpcError::INVALID_REQUEST, why))
}
