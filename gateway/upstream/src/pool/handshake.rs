//! Agreeing on a protocol revision. rmcp does the talking, through our channel.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clotho_shared::config::Era;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, meta};
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientConfig, ClientJsonRpcMessage, ProtocolVersion, ServerJsonRpcMessage};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::error::UpstreamError;
use crate::transport::{Channel, Exchange, Wire, headers};

/// How long a child may ignore `server/discover` before it is also sent `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Agreement {
    pub(crate) era: Era,
    pub(crate) version: String,
    pub(crate) capabilities: Value,
    pub(crate) instructions: Option<String>,
}

pub(crate) fn client_info(channel: &Channel) -> Value {
    json!({"name": channel.client_name, "version": clotho_shared::VERSION})
}

/// What some caller may be able to answer. Whether this one can is settled when the server asks.
pub(crate) fn all_capabilities(channel: &Channel) -> Value {
    let mut capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}});
    if channel.root.is_some() {
        capabilities["roots"] = json!({});
    }
    capabilities
}

/// Tries the era that worked last time, then the other. The caller bounds the time.
pub(crate) async fn negotiate(channel: &Arc<Channel>, remembered: Option<Era>) -> Result<Agreement, UpstreamError> {
    let may_be_other_era = |fault: &UpstreamError| {
        matches!(
            fault,
            UpstreamError::Rpc(_)
                | UpstreamError::Http { .. }
                | UpstreamError::Protocol(_)
                | UpstreamError::Unusable(_)
        )
    };
    if remembered == Some(Era::Initialize) {
        return match attempt(channel, Era::Initialize).await {
            Err(fault) if may_be_other_era(&fault) => attempt(channel, Era::Stateless).await.map_err(|_| fault),
            outcome => outcome,
        };
    }
    let mut probe = pin!(attempt(channel, Era::Stateless));
    match tokio::time::timeout(PROBE_TIMEOUT, &mut probe).await {
        Ok(Err(fault)) if may_be_other_era(&fault) => attempt(channel, Era::Initialize).await,
        Ok(outcome) => outcome,
        // It is slow to start, or ignores what it does not know. Either answer will do.
        Err(_) => {
            let mut initialize = pin!(attempt(channel, Era::Initialize));
            tokio::select! {
                biased;
                probed = &mut probe => if probed.is_ok() { probed } else { initialize.await },
                initialized = &mut initialize => match initialized {
                    Err(fault) if may_be_other_era(&fault) => {
                        tokio::time::timeout(PROBE_TIMEOUT, probe).await.ok().and_then(Result::ok).ok_or(fault)
                    }
                    outcome => outcome,
                },
            }
        }
    }
}

pub(crate) async fn attempt(channel: &Arc<Channel>, era: Era) -> Result<Agreement, UpstreamError> {
    let config = json!({
        "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
        "capabilities": all_capabilities(channel),
        "clientInfo": client_info(channel),
    });
    let config: ClientConfig = serde_json::from_value(config).map_err(anyhow::Error::from)?;
    let mode = match era {
        Era::Initialize => ClientLifecycleMode::Initialize,
        Era::Stateless => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
    };
    let (replies, inbox) = mpsc::channel(1);
    let last_fault = Arc::default();
    let adapter = Adapter { channel: channel.clone(), replies, inbox, last_fault: Arc::clone(&last_fault) };
    let service = serve_client_with_lifecycle(config, adapter, mode).await.map_err(|error| {
        last_fault
            .lock()
            .take()
            .unwrap_or_else(|| UpstreamError::Unusable(format!("its handshake is not valid: {error}")))
    })?;
    let info = service.peer().peer_info().ok_or_else(|| UpstreamError::Unusable("its handshake is empty".into()))?;
    Ok(Agreement {
        era: if info.protocol_version.has_initialize() { Era::Initialize } else { Era::Stateless },
        version: info.protocol_version.to_string(),
        capabilities: json!(info.capabilities),
        instructions: info.instructions.clone(),
    })
}

/// Our channel as rmcp's transport.
struct Adapter {
    channel: Arc<Channel>,
    replies: mpsc::Sender<ServerJsonRpcMessage>,
    inbox: mpsc::Receiver<ServerJsonRpcMessage>,
    /// Why the last message failed. rmcp's errors would hide its kind.
    last_fault: Arc<Mutex<Option<UpstreamError>>>,
}

impl Transport<RoleClient> for Adapter {
    type Error = UpstreamError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), UpstreamError>> + Send + 'static {
        let (channel, replies, last_fault) = (self.channel.clone(), self.replies.clone(), self.last_fault.clone());
        async move {
            let (id, outcome) = match Message::parse(&Json::of(&message).as_bytes().to_vec().into()) {
                Some(Message::Request { id, method, params }) => (Some(id), ask(&channel, &method, &params).await),
                Some(other) => (None, channel.send(other.to_line()).await.map(|()| Json::NULL)),
                None => return Ok(()),
            };
            *last_fault.lock() = outcome.as_ref().err().cloned();
            let reply = match (id, outcome) {
                (Some(id), Ok(result)) => Message::Response { id, outcome: Ok(result) },
                (Some(id), Err(UpstreamError::Rpc(error) | UpstreamError::Http { error: Some(error), .. })) => {
                    Message::Response { id, outcome: Err(error) }
                }
                (_, outcome) => return outcome.map(drop),
            };
            _ = replies.send(serde_json::from_slice(&reply.to_line()).map_err(anyhow::Error::from)?).await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.inbox.recv().await
    }

    async fn close(&mut self) -> Result<(), UpstreamError> {
        Ok(())
    }
}

async fn ask(channel: &Arc<Channel>, method: &str, params: &Json) -> Result<Json, UpstreamError> {
    let params = params.object().unwrap_or_default();
    let stated_version = params.get("_meta").and_then(Json::object).and_then(|stated| stated.text(meta::VERSION));
    let headers = stated_version.map(|version| headers::for_request(&version, method, &Object::default(), &[]));
    let exchange = Exchange::new(method, &params, clotho_gateway_base::timeouts::NO_TIMEOUT);
    let result = channel.exchange(Exchange { headers: headers.unwrap_or_default(), ..exchange }).await?;
    if let (Wire::Streamable(wire), "initialize") = (&channel.wire, method) {
        wire.initialized_as(&result.object().and_then(|result| result.text("protocolVersion")).unwrap_or_default());
    }
    Ok(result)
}
