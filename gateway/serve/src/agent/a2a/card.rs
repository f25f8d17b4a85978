//! The agent card: what the agent can do, and where it answers.

use axum::response::Response;
use clotho_shared::bundle_agent::{PUBLIC_URL_VARIABLE, ReplicaAgent};
use clotho_shared::config::HttpOAuth;
use clotho_shared::skills::Skill;
use http::header::{CACHE_CONTROL, HOST};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Value, json};

use crate::agent::responses::{ApiError, json_response};
use crate::agent::route::A2A_PATH;
use crate::mcp::header_text;

const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub(in crate::agent) struct Card {
    pub(in crate::agent) name: String,
    pub(in crate::agent) version: String,
    description: String,
    /// Where callers reach the replica's root, if that is known without a request.
    root_url: Option<String>,
    /// Which token a caller needs, if it needs one.
    token_hint: Option<String>,
}

impl Card {
    pub(in crate::agent) fn new(agent: &ReplicaAgent, needs_token: bool, oauth: Option<&HttpOAuth>) -> Self {
        let beside_mcp = |oauth: &HttpOAuth| {
            let path = oauth.resource.path();
            format!("{}{}", oauth.resource.origin(), path.strip_suffix("/mcp").unwrap_or(path))
        };
        let configured = agent.settings.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let token_hint = match oauth {
            Some(oauth) => format!("An access token from {}, for the resource {}.", oauth.issuer, oauth.resource),
            None => "The token that this agent's owner gave you.".into(),
        };

        Self {
            name: agent.name.clone(),
            version: agent.version.clone(),
            description: agent.description.clone(),
            root_url: configured.or_else(|| oauth.map(beside_mcp)),
            token_hint: needs_token.then_some(token_hint),
        }
    }

    pub(in crate::agent) fn answer(&self, head: &Parts, skills: &[Skill]) -> Result<Response, ApiError> {
        let mut response = json_response(StatusCode::OK, &self.to_json(head, skills)?);
        // It depends on the request's host, so a cache must not give it to another.
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    }

    fn to_json(&self, head: &Parts, skills: &[Skill]) -> Result<Value, ApiError> {
        let root_url = self.root_url.clone().or_else(|| root_url_of(head)).ok_or_else(|| {
            let message = format!("the request's Host is not a host name, and {PUBLIC_URL_VARIABLE} is not set");
            ApiError::new(StatusCode::BAD_REQUEST, message)
        })?;
        let url = format!("{root_url}{A2A_PATH}");
        let skill_json =
            |skill: &Skill| json!({"id": skill.name, "name": skill.name, "description": skill.description, "tags": []});

        let mut card = json!({
            "protocolVersion": "0.3.0",
            "name": self.name,
            "description": self.description,
            "version": self.version,
            "url": url,
            "preferredTransport": "JSONRPC",
            "additionalInterfaces": [{"url": url, "transport": "JSONRPC"}],
            "capabilities": {"streaming": true, "pushNotifications": false},
            "defaultInputModes": ["text/plain", "application/json"],
            "defaultOutputModes": ["text/plain"],
            "skills": Value::from_iter(skills.iter().map(skill_json)),
        });
        if let Some(hint) = &self.token_hint {
            card["securitySchemes"] = json!({"bearer": {"type": "http", "scheme": "bearer", "description": hint}});
            card["security"] = json!([{"bearer": []}]);
        }
        Ok(card)
    }
}

/// The address that the request was sent to. A caller that lies about it misleads only itself.
fn root_url_of(head: &Parts) -> Option<String> {
    let host = header_text(&head.headers, &HOST).filter(|host| !host.contains('@'))?.parse::<Authority>().ok()?;
    // Each proxy adds the scheme that it was reached by, so the first is the caller's.
    let forwarded = header_text(&head.headers, &FORWARDED_PROTO).and_then(|schemes| schemes.split(',').next());
    let scheme =
        if forwarded.is_some_and(|scheme| scheme.trim().eq_ignore_ascii_case("https")) { "https" } else { "http" };
    Some(format!("{scheme}://{host}"))
}
