//! The HTTP+SSE transport of MCP 2024-11-05: one long stream in, and a POST for each message out.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use sse_stream::Sse;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::mux::{CloseOnDrop, Mux};
use super::remote::{EVENT_STREAM, Remote, events, is_event_stream, parse_message};
use crate::error::UpstreamError;

pub(crate) struct SseTransport {
    remote: Remote,
    endpoint: Url,
    mux: Arc<Mux>,
    _reader: AbortOnDropHandle<()>,
}

impl SseTransport {
    pub(crate) async fn open(remote: Remote, mux: Arc<Mux>) -> Result<Self, UpstreamError> {
        let response = remote.send(|client| client.get(remote.url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
        if !response.status().is_success() {
            return Err(remote.response_error(response).await);
        }
        if !is_event_stream(&response) {
            return Err(UpstreamError::Unusable("its answer is not an event stream; check its `url`".into()));
        }

        let mut events = events(response);
        let endpoint = read_endpoint(&mut events, &remote.url).await?;
        let reader = tokio::spawn(read_messages(events, mux.clone()));
        Ok(Self { remote, endpoint, mux, _reader: AbortOnDropHandle::new(reader) })
    }

    pub(crate) async fn send(&self, line: Bytes) -> Result<(), UpstreamError> {
        let post = |client: &reqwest::Client| {
            client.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json").body(line.clone())
        };
        let reason = match self.remote.send(post).await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) if response.status() == StatusCode::NOT_FOUND => "it no longer recognises the session".into(),
            Ok(response) => return Err(self.remote.response_error(response).await),
            Err(UpstreamError::NotSent(reason)) => reason,
            Err(error) => return Err(error),
        };
        self.mux.stop_accepting(&reason);
        Err(UpstreamError::NotSent(reason))
    }
}

/// Waits for the event that says where to post messages.
async fn read_endpoint(
    events: &mut (impl Stream<Item = Result<Sse, String>> + Unpin),
    base: &Url,
) -> Result<Url, UpstreamError> {
    let endpoint = loop {
        match events.next().await {
            Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => break event.data.unwrap_or_default(),
            Some(Ok(_)) => tokio::task::consume_budget().await,
            _ => return Err(UpstreamError::Unusable("its event stream ended before it named an endpoint".into())),
        }
    };

    // The credential goes to this endpoint too, so it must be on the same origin.
    match base.join(endpoint.trim()) {
        Ok(endpoint) if endpoint.origin() == base.origin() => Ok(endpoint),
        _ => Err(UpstreamError::Unusable("it named an endpoint on another origin".into())),
    }
}

async fn read_messages(mut events: impl Stream<Item = Result<Sse, String>> + Unpin, mux: Arc<Mux>) {
    let _close = CloseOnDrop(mux.clone());
    let reason = loop {
        let event = match events.next().await {
            Some(Ok(event)) => event,
            Some(Err(cause)) => break format!("its event stream broke: {cause}"),
            None => break "its event stream ended".into(),
        };
        if let Some(message) = parse_message(event) {
            mux.receive(message, None);
        }
        mux.wait_until_ready().await;
    };
    mux.close(&reason);
}
