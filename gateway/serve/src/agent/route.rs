//! Which of the agent's routes a request is for.

use http::StatusCode;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::responses::ApiError;

pub(super) const A2A_PATH: &str = "/a2a";

pub(super) enum Route {
    Card,
    A2a,
    Zil(ZilRoute),
}

/// Each text is a session's id.
pub(super) enum ZilRoute {
    Invoke,
    Open,
    Send(String),
    Stream(String),
    Cancel(String),
    Close(String),
}

impl Route {
    /// The route, and its path without the session's id.
    pub(super) fn of(head: &Parts) -> Result<(Self, &'static str), ApiError> {
        let segments: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let of_session = |route: fn(String) -> ZilRoute, id: &str| {
            Self::Zil(route(percent_decode_str(id).decode_utf8_lossy().into_owned()))
        };
        let (method, template, route) = match segments[..] {
            [".well-known", "agent-card.json"] => ("GET", "/.well-known/agent-card.json", Self::Card),
            [".well-known", "agent.json"] => ("GET", "/.well-known/agent.json", Self::Card),
            ["a2a"] => ("POST", A2A_PATH, Self::A2a),
            ["invoke"] => ("POST", "/invoke", Self::Zil(ZilRoute::Invoke)),
            ["sessions"] => ("POST", "/sessions", Self::Zil(ZilRoute::Open)),
            ["sessions", "", ..] => return Err(no_such_route()),
            ["sessions", id, "messages"] => ("POST", "/sessions/{id}/messages", of_session(ZilRoute::Send, id)),
            ["sessions", id, "stream"] => ("GET", "/sessions/{id}/stream", of_session(ZilRoute::Stream, id)),
            ["sessions", id, "cancel"] => ("POST", "/sessions/{id}/cancel", of_session(ZilRoute::Cancel, id)),
            ["sessions", id] => ("DELETE", "/sessions/{id}", of_session(ZilRoute::Close, id)),
            _ => return Err(no_such_route()),
        };
        if head.method != method {
            return Err(ApiError::wrong_method(method));
        }
        Ok((route, template))
    }
}

fn no_such_route() -> ApiError {
    let message = "there is no such route; the agent answers at /invoke, /sessions and /a2a, and its tools at /mcp";
    ApiError::new(StatusCode::NOT_FOUND, message)
}
