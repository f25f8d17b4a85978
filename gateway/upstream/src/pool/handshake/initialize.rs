//! The legacy protocol's handshake. A server should ignore capabilities that it does not know, and answer with a
//! version of its own. Many refuse instead, so a refusal is followed by a more modest offer.

use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, RpcError};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Negotiated, all_capabilities, client_info};
use crate::error::UpstreamError;
use crate::transport::{Channel, Exchange, Transport};

const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_VERSION_LENGTH: usize = 32;

pub(super) async fn run(channel: &Channel) -> Result<Negotiated, UpstreamError> {
    let all_offers = capability_offers(channel);
    let mut offers = all_offers.as_slice();
    let mut versions = VERSIONS.as_slice();
    let mut first_refusal = None;
    loop {
        let refusal = match offer(channel, versions[0], &offers[0]).await {
            Err(error) if may_accept_less(&error) => error,
            outcome => return outcome,
        };
        if let Transport::Streamable(transport) = &channel.transport {
            transport.reset().await;
        }

        match (versions, offers) {
            ([_, _, ..], [_]) => versions = &versions[1..],
            ([_, _, ..], _) if is_about_version(&refusal) => versions = &versions[1..],
            (_, [_, _, ..]) => offers = &offers[1..],
            _ => return Err(first_refusal.unwrap_or(refusal)),
        }
        first_refusal.get_or_insert(refusal);
    }
}

/// All capabilities, then those without extensions, then those of 2025-06-18, then those of 2024-11-05, then none.
fn capability_offers(channel: &Channel) -> Vec<Value> {
    let all = all_capabilities(channel);
    let without_extensions = without(&all, "extensions");
    let mut without_modes = without_extensions.clone();
    without_modes["elicitation"] = json!({});
    let without_elicitation = without(&without_extensions, "elicitation");

    let mut offers = vec![all, without_extensions, without_modes, without_elicitation, json!({})];
    offers.dedup();
    offers
}

fn without(capabilities: &Value, name: &str) -> Value {
    let mut fewer = capabilities.clone();
    if let Some(capabilities) = fewer.as_object_mut() {
        capabilities.remove(name);
    }
    fewer
}

async fn offer(channel: &Channel, version: &str, capabilities: &Value) -> Result<Negotiated, UpstreamError> {
    let params = Object::default()
        .with("protocolVersion", Json::of(version))
        .with("capabilities", Json::of(capabilities))
        .with("clientInfo", Json::of(&client_info(channel)));
    let result = channel.exchange(Exchange::new("initialize", &params, NO_TIMEOUT)).await?;
    if ["protocolVersion", "capabilities", "serverInfo"].iter().all(|key| result.get(key).is_none()) {
        return Err(UpstreamError::Unusable(
            "its answer to initialize is not MCP; check its `command` or `url`".into(),
        ));
    }

    // Listing and calling have worked alike in every version, so one that we do not know is worth trying.
    let stated = result.object().and_then(|result| result.text("protocolVersion"));
    let version = stated.as_deref().filter(|stated| is_version(stated)).unwrap_or(version);
    if let Transport::Streamable(transport) = &channel.transport {
        transport.set_version(version);
    }

    let initialized = Message::Notification { method: "notifications/initialized".into(), params: Json::EMPTY_OBJECT };
    match channel.send(initialized.to_line()).await {
        Err(error @ (UpstreamError::NotSent(_) | UpstreamError::Auth(_))) => Err(error),
        // It agreed to a version that it then refuses in the header.
        Err(error) if may_accept_less(&error) && is_about_version(&error) => Err(error),
        // Some servers cannot handle a notification. If more is wrong, the listing will say so.
        Ok(()) | Err(_) => Ok(Negotiated::new(version, &result)),
    }
}

fn is_version(text: &str) -> bool {
    (1..=MAX_VERSION_LENGTH).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn may_accept_less(error: &UpstreamError) -> bool {
    match error {
        UpstreamError::Rpc(error) => error.code != RpcError::METHOD_NOT_FOUND,
        UpstreamError::Http { status, .. } => {
            [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY, StatusCode::INTERNAL_SERVER_ERROR]
                .contains(status)
        }
        _ => false,
    }
}

fn is_about_version(error: &UpstreamError) -> bool {
    let lists_versions = |error: &RpcError| error.data.as_ref().is_some_and(|data| data.get("supported").is_some());
    let words = error.to_string().to_lowercase();
    let names_version = words.contains("version") && !words.contains("capabilit") && !words.contains("elicitation");
    names_version || error.rpc_error().is_some_and(lists_versions)
}
