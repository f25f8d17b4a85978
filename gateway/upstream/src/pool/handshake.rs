//! Negotiating a protocol version. rmcp runs the handshake, over our channel.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::config::Era;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, meta};
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientConfig, ClientJsonRpcMessage, ProtocolVersion, ServerJsonRpcMessage};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::error::UpstreamError;
use crate::transport::{Channel, Exchange, Transport, headers};

/// How long a child may ignore `server/discover` before it is also sent `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Negotiated {
    pub(crate) era: Era,
    pub(crate) version: String,
    pub(crate) capabilities: Value,
    pub(crate) instructions: Option<String>,
}

pub(crate) fn client_info(channel: &Channel) -> Value {
    json!({"name": channel.client_name, "version": clotho_shared::VERSION})
}

/// What some caller may be able to answer. Whether a given caller can is decided when the server asks.
pub(crate) fn all_capabilities(channel: &Channel) -> Value {
    let mut capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}});
    if channel.root.is_some() {
        capabilities["roots"] = json!({});
    }
    capabilities
}

fn may_speak_other_protocol(error: &UpstreamError) -> bool {
    matches!(
        error,
        UpstreamError::Rpc(_) | UpstreamError::Http { .. } | UpstreamError::Protocol(_) | UpstreamError::Unusable(_)
    )
}

/// Tries the preferred protocol, then the other. The caller applies the timeout.
pub(crate) async fn negotiate(channel: &Arc<Channel>, preferred: Option<Era>) -> Result<Negotiated, UpstreamError> {
    if preferred == Some(Era::Initialize) {
        return match attempt(channel, Era::Initialize).await {
            Err(error) if may_speak_other_protocol(&error) => attempt(channel, Era::Stateless).await.map_err(|_| error),
            outcome => outcome,
        };
    }

    let mut probe = pin!(attempt(channel, Era::Stateless));
    match tokio::time::timeout(PROBE_TIMEOUT, &mut probe).await {
        Ok(Err(error)) if may_speak_other_protocol(&error) => attempt(channel, Era::Initialize).await,
        Ok(outcome) => outcome,
        // It is slow to start, or ignores what it does not know. Either answer will do.
        Err(_) => {
            let mut initialize = pin!(attempt(channel, Era::Initialize));
            tokio::select! {
                biased;
                probed = &mut probe => if probed.is_ok() { probed } else { initialize.await },
                initialized = &mut initialize => match initialized {
                    Err(error) if may_speak_other_protocol(&error) => {
                        match tokio::time::timeout(PROBE_TIMEOUT, probe).await {
                            Ok(Ok(negotiated)) => Ok(negotiated),
                            _ => Err(error),
                        }
                    }
                    outcome => outcome,
                },
            }
        }
    }
}

pub(crate) async fn attempt(channel: &Arc<Channel>, era: Era) -> Result<Negotiated, UpstreamError> {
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
    let last_error = Arc::default();
    let adapter = RmcpTransport { channel: channel.clone(), replies, inbox, last_error: Arc::clone(&last_error) };
    let service = serve_client_with_lifecycle(config, adapter, mode).await.map_err(|error| {
        let cause = last_error.lock().take();
        cause.unwrap_or_else(|| UpstreamError::Unusable(format!("its handshake is not valid: {error}")))
    })?;

    let info = service.peer().peer_info().ok_or_else(|| UpstreamError::Unusable("its handshake is empty".into()))?;
    Ok(Negotiated {
        era: if info.protocol_version.has_initialize() { Era::Initialize } else { Era::Stateless },
        version: info.protocol_version.to_string(),
        capabilities: json!(info.capabilities),
        instructions: info.instructions.clone(),
    })
}

/// Our channel as rmcp's transport.
struct RmcpTransport {
    channel: Arc<Channel>,
    replies: mpsc::Sender<ServerJsonRpcMessage>,
    inbox: mpsc::Receiver<ServerJsonRpcMessage>,
    /// Why the last message failed. rmcp's errors would hide its kind.
    last_error: Arc<Mutex<Option<UpstreamError>>>,
}

impl rmcp::transport::Transport<RoleClient> for RmcpTransport {
    type Error = UpstreamError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), UpstreamError>> + Send + 'static {
        let channel = self.channel.clone();
        let replies = self.replies.clone();
        let last_error = self.last_error.clone();
        async move {
            let (id, outcome) = match Message::parse(&Json::of(&message).into()) {
                Some(Message::Request { id, method, params }) => {
                    (Some(id), send_request(&channel, &method, &params).await)
                }
                Some(other) => (None, channel.send(other.to_line()).await.map(|()| Json::NULL)),
                None => return Ok(()),
            };
            *last_error.lock() = outcome.as_ref().err().cloned();

            let reply = match (id, outcome) {
                (Some(id), Ok(result)) => Message::Response { id, outcome: Ok(result) },
                (Some(id), Err(UpstreamError::Rpc(error) | UpstreamError::Http { error: Some(error), .. })) => {
                    Message::Response { id, outcome: Err(error) }
                }
                (_, outcome) => return outcome.map(drop),
            };
            let reply = serde_json::from_slice(&reply.to_line()).map_err(anyhow::Error::from)?;
            _ = replies.send(reply).await;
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

async fn send_request(channel: &Arc<Channel>, method: &str, params: &Json) -> Result<Json, UpstreamError> {
    let params = params.object().unwrap_or_default();
    let stated_version = params.get("_meta").and_then(Json::object).and_then(|stated| stated.text(meta::VERSION));
    let mut exchange = Exchange::new(method, &params, NO_TIMEOUT);
    if let Some(version) = stated_version {
        exchange.headers = headers::for_request(&version, method, &Object::default(), &[]);
    }
    let result = channel.exchange(exchange).await?;

    if method == "initialize"
        && let Transport::Streamable(transport) = &channel.transport
    {
        let version = result.object().and_then(|result| result.text("protocolVersion"));
        transport.set_version(&version.unwrap_or_default());
    }
    Ok(result)
}
