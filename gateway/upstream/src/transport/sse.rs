//! The HTTP+SSE transport of MCP 2024-11-05: one long stream in, and a POST for each message out.

use std::sync::Arc;

use bytes::Bytes;
use clotho_gateway_base::net;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use clotho_shared::wire::MAX_MESSAGE;
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use reqwest::Response;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::events::{Event, Events};
use super::frames::{Frame, Framer};
use super::mux::{CloseOnDrop, Mux, is_mcp_result};
use super::redirects::{is_inner_address, on_origin_of};
use super::remote::{EVENT_STREAM, Remote, is_event_stream};
use super::session::SESSION_LOST;
use crate::error::UpstreamError;

pub(crate) struct SseTransport {
    pub(crate) remote: Remote,
    endpoint: Url,
    mux: Arc<Mux>,
    _reader: AbortOnDropHandle<()>,
}

impl SseTransport {
    pub(crate) async fn open(remote: Remote, mux: Arc<Mux>) -> Result<Self, UpstreamError> {
        let response = remote.send(|client| client.get(remote.url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
        if !response.status().is_success() {
            return Err(remote.read_failure(response).await.error);
        }
        let is_unlabelled =
            !response.headers().contains_key(CONTENT_TYPE) || net::has_content_type(&response, "text/plain");
        if !is_event_stream(&response) && !is_unlabelled {
            return Err(UpstreamError::Unusable("its answer is not an event stream; check its `url`".into()));
        }

        let mut events = Events::new(response);
        let endpoint = read_endpoint(&mut events, &remote.url).await?;
        let reader = tokio::spawn(read_messages(events, mux.clone()));
        Ok(Self { remote, endpoint, mux, _reader: AbortOnDropHandle::new(reader) })
    }

    pub(crate) async fn send(&self, line: Bytes, request: Option<u64>) -> Result<(), UpstreamError> {
        let post = |client: &reqwest::Client| {
            client.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json").body(line.clone())
        };
        let reason = match self.remote.send(post).await {
            Ok(response) if response.status().is_success() => {
                if let Some(id) = request {
                    self.read_acknowledgement(response, id).await;
                }
                return Ok(());
            }
            Ok(response) if response.status() == StatusCode::NOT_FOUND => SESSION_LOST.into(),
            Ok(response) => return Err(self.remote.read_failure(response).await.error),
            Err(UpstreamError::NotSent(reason)) => reason,
            Err(error) => return Err(error),
        };
        self.mux.stop_accepting(&reason);
        Err(UpstreamError::NotSent(reason))
    }

    /// Some servers put the reply here, and not on the stream. Others put something here that only resembles it.
    async fn read_acknowledgement(&self, response: Response, request: u64) {
        if !net::has_content_type(&response, "application/json") {
            return;
        }
        for frame in Framer::split(net::read_body(response, MAX_MESSAGE).await.unwrap_or_default()) {
            match frame {
                Frame::Message(Message::Response { outcome: Err(error), .. }) => {
                    self.mux.complete(request, Err(UpstreamError::Rpc(error)))
                }
                Frame::Message(Message::Response { outcome: Ok(result), .. }) if is_mcp_result(&result) => {
                    let reply = Message::Response { id: Json::of(&request), outcome: Ok(result) };
                    self.mux.receive_frame(Frame::StrayReply(reply), None)
                }
                _ => {}
            }
        }
    }
}

/// Waits for the event that says where to post messages.
async fn read_endpoint(events: &mut Events, base: &Url) -> Result<Url, UpstreamError> {
    let endpoint = loop {
        match events.next().await {
            Ok(Some(Event::Endpoint(endpoint))) => break endpoint,
            Ok(Some(_)) => {}
            _ => return Err(UpstreamError::Unusable("its event stream ended before it named an endpoint".into())),
        }
    };

    // The credential goes to this endpoint too, so it must be on the same origin.
    match base.join(endpoint.trim_matches('"')) {
        Ok(endpoint) if endpoint.origin() == base.origin() => Ok(endpoint),
        Ok(endpoint) if is_inner_address(&endpoint, base) => Ok(on_origin_of(base, &endpoint)),
        _ => Err(UpstreamError::Unusable("it named an endpoint on another origin".into())),
    }
}

async fn read_messages(mut events: Events, mux: Arc<Mux>) {
    let _close = CloseOnDrop(mux.clone());
    let reason = loop {
        match events.next().await {
            Ok(Some(Event::Frame(frame))) => mux.receive_frame(frame, None),
            Ok(Some(_)) => {}
            Ok(None) => break "its event stream ended".into(),
            Err(cause) => break format!("its event stream broke: {cause}"),
        }
        mux.wait_until_ready().await;
    };
    mux.close(&reason);
}
