//! A batch over HTTP. Its requests run together, and each reply is written when it is ready, so none is held.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use clotho_shared::rpc::batch::Batch;
use clotho_shared::rpc::{Message, RpcError};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::access::parse_request;
use super::http_sessions::HttpSession;
use super::outbox::new_outbox;
use super::request::Request;
use super::responses::{self, names_type};

/// `permits` has one for each message.
pub(super) fn run(
    batch: Batch,
    headers: &HeaderMap,
    session: &Arc<HttpSession>,
    permits: OwnedSemaphorePermit,
) -> Response {
    let Batch { messages, mut refusals } = batch;
    let outbox = new_outbox();
    let running = FuturesUnordered::new();
    for message in messages {
        let Message::Request { id, method, params } = message else {
            session.mcp.handle(message);
            continue;
        };
        match parse_request(headers, id.clone(), method, &params, !session.mcp.is_shared()).and_then(legacy_only) {
            Ok(mut request) => {
                request.span = session.mcp.begin_span(&request, Some(headers));
                running.push(session.answer(request, outbox.clone()));
            }
            Err(error) => refusals.push(Message::Response { id, outcome: Err(error) }),
        }
    }
    if running.is_empty() && refusals.is_empty() {
        return StatusCode::ACCEPTED.into_response();
    }

    let replies = stream::iter(refusals).chain(running.filter_map(std::future::ready));
    if !names_type(headers, "text/event-stream") && !session.mcp.takes_questions() {
        return json_array(replies, permits);
    }
    let side_messages = outbox.clone();
    let work = async move {
        let _permits = permits;
        replies.for_each(|reply| outbox.send(reply)).await;
        None
    };
    responses::event_stream(None, side_messages, work.boxed())
}

fn legacy_only(request: Request) -> Result<Request, RpcError> {
    if request.is_stateless {
        return Err(RpcError::new(RpcError::INVALID_REQUEST, "the stateless protocol has no batches"));
    }
    Ok(request)
}

fn json_array(replies: impl Stream<Item = Message> + Send + 'static, permits: OwnedSemaphorePermit) -> Response {
    let items = replies.enumerate().flat_map(|(index, reply)| {
        let separator = Bytes::from_static(if index == 0 { b"" } else { b"," });
        stream::iter([separator, reply.to_line()])
    });
    let end = stream::once(async move {
        drop(permits);
        Bytes::from_static(b"]\n")
    });
    let chunks = stream::iter([Bytes::from_static(b"[")]).chain(items).chain(end).map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response()
}
