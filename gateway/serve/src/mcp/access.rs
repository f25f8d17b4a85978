//! Which hosts and origins may use the HTTP endpoint, and whether a request's headers agree with its body.

use std::net::IpAddr;

use clotho_gateway_upstream::headers;
use clotho_shared::config::{HttpSettings, Identifier};
use clotho_shared::json::Json;
use clotho_shared::rpc::{RpcError, STATELESS_VERSION, meta};
use http::header::{HOST, ORIGIN};
use http::{HeaderMap, HeaderName};

use super::request::{Request, is_legacy_version, unsupported_version};

/// A value that is not ASCII reads as empty, which passes no check.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

/// A web page can make a browser call a local address under the page's own host name. So the config must list the
/// host name, and the page must come from that same host or be listed too. The endpoint's public URL counts as listed.
pub(super) fn check_host_and_origin(
    headers: &HeaderMap,
    settings: &HttpSettings,
    public_url: Option<&Identifier>,
) -> Result<(), &'static str> {
    let authority = header_text(headers, &HOST).unwrap_or_default();
    let host = without_port(authority);
    let is_address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().is_ok();
    let own_names = [Some("localhost"), public_url.and_then(|public| public.url().host_str())];
    let is_own_name = own_names.into_iter().flatten().any(|name| host.eq_ignore_ascii_case(name));
    if !is_address && !is_own_name && !is_listed(&settings.allowed_hosts, host) {
        return Err("this host name is not in the config's http.allowed_hosts");
    }

    let Some(origin) = header_text(headers, &ORIGIN) else { return Ok(()) };
    let is_same_origin = origin.split_once("://").is_some_and(|(_, rest)| rest == authority)
        || public_url.is_some_and(|public| public.origin() == origin);
    if !is_same_origin && !is_listed(&settings.allowed_origins, origin) {
        return Err("this origin is not in the config's http.allowed_origins");
    }
    Ok(())
}

fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => host,
        _ => authority,
    }
}

fn is_listed(list: &[String], value: &str) -> bool {
    list.iter().any(|listed| listed == "*" || listed.eq_ignore_ascii_case(value))
}

pub(super) fn parse_request(
    headers: &HeaderMap,
    id: Json,
    method: String,
    params: &Json,
    has_session: bool,
) -> Result<Request, RpcError> {
    let mut request = Request::parse(id, method, params)?;
    check_headers_match_body(headers, &mut request, has_session)?;
    Ok(request)
}

/// A proxy may have routed the request by its headers, so a body that says something else must not run.
fn check_headers_match_body(headers: &HeaderMap, request: &mut Request, has_session: bool) -> Result<(), RpcError> {
    let mut checked_version = request.meta.get(meta::VERSION).and_then(Json::as_str);
    // Some clients always send their newest version, but only `initialize` and its reply say which one is in use.
    let is_negotiated = !request.is_stateless && (has_session || request.method == "initialize");
    match header_text(headers, &headers::VERSION) {
        Some(version) if is_negotiated && is_stateless_or_later(version) => {
            // A proxy that sees this version relies on the other headers being checked.
            let has_routing_headers = headers.contains_key("mcp-method") || headers.contains_key("mcp-name");
            checked_version = has_routing_headers.then(|| version.into());
        }
        Some("") => {}
        Some(STATELESS_VERSION) => request.is_stateless = true,
        Some(version) if !request.is_stateless && !is_legacy_version(version) => {
            return Err(unsupported_version(version));
        }
        _ => {}
    }

    let Some(version) = checked_version else { return Ok(()) };
    let mismatch =
        headers::first_mismatch(|name| header_text(headers, name), &version, &request.method, &request.params);
    if let Some(name) = mismatch {
        let message = format!("the {name} header is missing, or differs from the body");
        return Err(RpcError::new(RpcError::HEADER_MISMATCH, message));
    }
    Ok(())
}

/// Versions are dates, so they compare as text.
fn is_stateless_or_later(version: &str) -> bool {
    version.starts_with("20") && version.len() == STATELESS_VERSION.len() && version >= STATELESS_VERSION
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(host: &str, origin: Option<&str>) -> bool {
        let settings = HttpSettings {
            allowed_hosts: vec!["mine.invalid".into()],
            allowed_origins: vec!["https://app.invalid".into()],
            ..Default::default()
        };
        let mut headers = HeaderMap::new();
        headers.insert(HOST, host.parse().unwrap());
        if let Some(origin) = origin {
            headers.insert(ORIGIN, origin.parse().unwrap());
        }
        check_host_and_origin(&headers, &settings, None).is_ok()
    }

    #[test]
    fn only_local_and_listed_names_are_allowed() {
        assert!(is_allowed("127.0.0.1:1", None));
        assert!(is_allowed("[::1]", None));
        assert!(is_allowed("localhost:1", Some("http://localhost:1")));
        assert!(is_allowed("MINE.invalid:1", Some("https://app.invalid")));

        assert!(!is_allowed("other.invalid:1", Some("http://other.invalid:1")));
        assert!(!is_allowed("localhost.other.invalid", None));
        assert!(!is_allowed("", None));
        assert!(!is_allowed("localhost:1", Some("http://localhost:2")));
        assert!(!is_allowed("localhost:1", Some("null")));
    }
}
