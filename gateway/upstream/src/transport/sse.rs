//! The HTTP+SSE transport of MCP 2024-11-05: one long stream in, and a POST for each message out.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::mux::{CloseOnDrop, Mux};
use super::remote::{EVENT_STREAM, Remote, events, is_event_stream, message_in};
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
            return Err(remote.refusal(response).await);
        }
        if !is_event_stream(&response) {
            return Err(UpstreamError::Unusable("its answer is not an event stream; check its `url`".into()));
        }
        let mut events = events(response);
        let endpoint = loop {
            match events.next().await {
                Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => break event.data.unwrap_or_default(),
                Some(Ok(_)) => tokio::task::consume_budget().await,
                _ => return Err(UpstreamError::Unusable("its event stream ended before it named an endpoint".into())),
            }
        };
        // The credential goes to this endpoint too.
        let endpoint =
            remote.url.join(endpoint.trim()).ok().filter(|endpoint| endpoint.origin() == remote.url.origin());
        let endpoint =
            endpoint.ok_or_else(|| UpstreamError::Unusable("it named an endpoint on another origin".into()))?;

        let inbox = mux.clone();
        let reader = tokio::spawn(async move {
            let _close = CloseOnDrop(inbox.clone());
            loop {
                match events.next().await {
                    Some(Ok(event)) => message_in(event).into_iter().for_each(|message| inbox.receive(message, None)),
                    Some(Err(cause)) => return inbox.close(&format!("its event stream broke: {cause}")),
                    None => return inbox.close("its event stream ended"),
                }
                inbox.ready_for_more().await;
            }
        });
        Ok(Self { remote, endpoint, mux, _reader: AbortOnDropHandle::new(reader) })
    }

    pub(crate) async fn send(&self, line: Bytes) -> Result<(), UpstreamError> {
        let post = |client: &reqwest::Client| {
            client.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json").body(line.clone())
        };
        let reason = match self.remote.send(post).await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) if response.status() == StatusCode::NOT_FOUND => "it has forgotten our session".into(),
            Ok(response) => return Err(self.remote.refusal(response).await),
            Err(UpstreamError::NotSent(reason)) => reason,
            Err(fault) => return Err(fault),
        };
        self.mux.retire(&reason);
        Err(UpstreamError::NotSent(reason))
    }
}
