//! Negotiating a protocol version. rmcp's handshake is not used, since it refuses a server over any oddly typed field.

mod discover;
mod initialize;

use std::pin::pin;
use std::time::Duration;

use clotho_shared::config::Era;
use clotho_shared::json::Json;
use clotho_shared::rpc::{STATELESS_VERSION, apps};
use serde_json::{Map, Value, json};

use crate::error::{AuthError, UpstreamError};
use crate::transport::Channel;

/// How long a child may ignore `server/discover` before it is also sent `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Negotiated {
    pub(crate) era: Era,
    pub(crate) version: String,
    pub(crate) capabilities: Value,
    pub(crate) instructions: Option<String>,
}

impl Negotiated {
    /// Reads the result of `initialize` or `server/discover`.
    fn new(version: &str, result: &Json) -> Self {
        Self {
            era: if version == STATELESS_VERSION { Era::Stateless } else { Era::Initialize },
            version: version.into(),
            capabilities: declared_capabilities(&result.get("capabilities").unwrap_or(Json::NULL)).into(),
            instructions: result.get("instructions").and_then(|text| text.as_str().map(Into::into)),
        }
    }
}

/// Each capability that is declared, as an object.
fn declared_capabilities(capabilities: &Json) -> Map<String, Value> {
    let mut declared = Map::new();
    for (name, details) in capabilities.members() {
        match details.to_value_lossy() {
            Value::Null | Value::Bool(false) => None,
            details @ Value::Object(_) => declared.insert(name.into(), details),
            _ => declared.insert(name.into(), json!({})),
        };
    }
    declared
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
    if channel.shows_apps {
        capabilities["extensions"][apps::EXTENSION] = apps::capability();
    }
    capabilities
}

fn may_speak_other_protocol(error: &UpstreamError) -> bool {
    matches!(
        error,
        UpstreamError::Rpc(_) | UpstreamError::Http { .. } | UpstreamError::Protocol(_) | UpstreamError::Unusable(_)
    )
}

/// Some servers, or the gateways before them, answer 401 to any method that they do not know.
fn is_refused_credential(error: &UpstreamError) -> bool {
    matches!(error, UpstreamError::Auth(AuthError::TokenRefused(_) | AuthError::NeedsLogin { .. }))
}

/// Tries the preferred protocol, then the other. The caller applies the timeout.
pub(crate) async fn negotiate(channel: &Channel, preferred: Option<Era>) -> Result<Negotiated, UpstreamError> {
    if preferred == Some(Era::Initialize) {
        return match attempt(channel, Era::Initialize).await {
            Err(error) if may_speak_other_protocol(&error) => attempt(channel, Era::Stateless).await.map_err(|_| error),
            outcome => outcome,
        };
    }

    let mut probe = pin!(attempt(channel, Era::Stateless));
    match tokio::time::timeout(PROBE_TIMEOUT, &mut probe).await {
        Ok(Err(error)) if may_speak_other_protocol(&error) => attempt(channel, Era::Initialize).await,
        // An HTTP server may drop the one request that it cannot handle.
        Ok(Err(UpstreamError::Lost(_))) if !channel.mux.has_ended() => attempt(channel, Era::Initialize).await,
        Ok(Err(refusal)) if is_refused_credential(&refusal) => {
            attempt(channel, Era::Initialize).await.map_err(|_| refusal)
        }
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

pub(crate) async fn attempt(channel: &Channel, era: Era) -> Result<Negotiated, UpstreamError> {
    match era {
        Era::Initialize => initialize::run(channel).await,
        Era::Stateless => discover::run(channel).await,
    }
}
