//! The dashboard's routes and their checks. GET gives the page's files, and `POST /api/NAME` is `_clotho/NAME`.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_engine::requests::{UnknownMethod, decode};
use clotho_shared::json::Json;
use clotho_shared::{Secret, UsageError};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::json;

use super::{Admission, Dashboard, assets};
use crate::mcp::{HttpError, header_text, read_body};

const MAX_BODY: usize = 16 << 20;
/// A login is the only body that is read without a token.
const MAX_LOGIN_BODY: usize = 1024;
const DAEMON_ID: &str = "clotho-daemon";
const PROOF: &str = "clotho-proof";

const SECURITY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

#[derive(Deserialize)]
struct LogIn {
    code: Secret,
}

pub(super) async fn handle(dashboard: Arc<Dashboard>, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let mut response = route(&dashboard, &head, body).await.unwrap_or_else(HttpError::into_response);

    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let daemon_id = &dashboard.daemon.gateway.upstream().instance;
    headers.insert(DAEMON_ID, HeaderValue::from_str(daemon_id).expect("the id is hexadecimal"));
    response
}

async fn route(dashboard: &Dashboard, head: &Parts, body: Incoming) -> Result<Response, HttpError> {
    check_host_and_origin(&head.headers, &head.method).map_err(|cause| HttpError::new(StatusCode::FORBIDDEN, cause))?;

    let path = head.uri.path();
    match (&head.method, path.strip_prefix("/api/")) {
        (&Method::POST, Some("login")) => log_in(dashboard, body).await.map(to_response),
        (&Method::POST, Some(name)) => answer(dashboard, name, head, body).await,
        (_, Some(_)) => Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "send requests with POST")),
        (&Method::GET | &Method::HEAD, None) if let Some(file) = assets::get(path) => Ok(file),
        _ => Err(HttpError::new(StatusCode::NOT_FOUND, "there is no such page; the dashboard is at /")),
    }
}

/// Any port will do, since `ssh -L` may forward another. No setting widens this, as `http.allowed_hosts` does for MCP.
fn check_host_and_origin(headers: &HeaderMap, method: &Method) -> Result<(), &'static str> {
    let authority = header_text(headers, &HOST).unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    if !matches!(host, "127.0.0.1" | "localhost") || port.parse::<u16>().is_err() {
        return Err("the dashboard answers only at 127.0.0.1 and localhost");
    }

    match header_text(headers, &ORIGIN) {
        Some(origin) if origin.strip_prefix("http://") == Some(authority) => Ok(()),
        None if method.is_safe() => Ok(()),
        _ => Err("the dashboard takes requests only from its own page"),
    }
}

async fn log_in(dashboard: &Dashboard, body: Incoming) -> Result<Json, HttpError> {
    let params = read_json(body, MAX_LOGIN_BODY).await?;
    let LogIn { code } = decode(&params).map_err(|error| to_http_error(&error))?;
    let Some(login) = dashboard.log_in(&code) else {
        let message = "this address has been used or has expired; run `clotho ui` for a new one";
        return Err(HttpError::new(StatusCode::UNAUTHORIZED, message));
    };
    Ok(Json::of(&json!({"key": login.key, "folder": login.folder.to_string_lossy()})))
}

async fn answer(dashboard: &Dashboard, name: &str, head: &Parts, body: Incoming) -> Result<Response, HttpError> {
    let token = header_text(&head.headers, &AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    let Some(Admission { operations, proof }) = token.and_then(|token| dashboard.admit(token)) else {
        return Err(HttpError::new(StatusCode::UNAUTHORIZED, "this page is not logged in; run `clotho ui`"));
    };

    let reply = async {
        let params = read_json(body, MAX_BODY).await?;
        let reply = catch_panic(dashboard.daemon.answer(&operations, &format!("_clotho/{name}"), &params)).await;
        reply.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| to_http_error(&error))
    };
    let response = reply.await.map_or_else(HttpError::into_response, to_response);
    Ok(([(PROOF, proof)], response).into_response())
}

async fn read_json(body: Incoming, limit: usize) -> Result<Json, HttpError> {
    let bytes = read_body(body, limit).await?;
    Json::parse(bytes)
        .map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}")))
}

fn to_response(reply: Json) -> Response {
    ([(CONTENT_TYPE, "application/json")], reply.to_string()).into_response()
}

fn to_http_error(error: &anyhow::Error) -> HttpError {
    let status = if error.is::<UnknownMethod>() {
        StatusCode::NOT_FOUND
    } else if error.is::<UsageError>() {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    HttpError::new(status, format!("{error:#}"))
}
