//! Who may use the HTTP endpoint, and whether a request's headers agree with its body.

use std::net::IpAddr;

use clotho_gateway_upstream::headers;
use clotho_shared::access::AccessToken;
use clotho_shared::config::HttpSettings;
use clotho_shared::rpc::{RpcError, meta};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, HeaderName};

use super::request::{Request, STATELESS, has_initialize, unsupported_version};

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

/// A web page can make a browser call a local address, under the page's own host name. So a name
/// must be one that the config lists, and a page must be from that same place or listed too.
pub(super) fn check_provenance(headers: &HeaderMap, settings: &HttpSettings) -> Result<(), &'static str> {
    let authority = text(headers, &HOST).unwrap_or_default();
    let host = authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(authority, |(host, _)| host);
    let is_listed =
        |list: &[String], value: &str| list.iter().any(|listed| listed == "*" || listed.eq_ignore_ascii_case(value));
    let is_address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().is_ok();
    if !is_address && !host.eq_ignore_ascii_case("localhost") && !is_listed(&settings.allowed_hosts, host) {
        return Err("this host name is not in the config's http.allowed_hosts");
    }
    match text(headers, &ORIGIN) {
        Some(origin)
            if origin.split_once("://").is_none_or(|(_, place)| place != authority)
                && !is_listed(&settings.allowed_origins, origin) =>
        {
            Err("this origin is not in the config's http.allowed_origins")
        }
        _ => Ok(()),
    }
}

/// Digests are compared, so the time that it takes says nothing about a token.
pub(super) fn identify<'a>(headers: &HeaderMap, tokens: &'a [AccessToken]) -> Option<&'a AccessToken> {
    let (_, token) =
        text(headers, &AUTHORIZATION)?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    let digest = clotho_shared::digest(token.trim());
    tokens.iter().find(|known| known.sha256 == digest)
}

/// A proxy may have routed by the headers, so a body that says something else must not run.
pub(super) fn check_mirrors(headers: &HeaderMap, request: &mut Request) -> Result<(), RpcError> {
    let version = text(headers, &headers::VERSION);
    match version {
        Some(STATELESS) => request.is_stateless = true,
        Some(version) if !request.is_stateless && !has_initialize(version) => return Err(unsupported_version(version)),
        _ => {}
    }
    let Some(stated) = request.meta.text(meta::VERSION) else { return Ok(()) };
    let differs = headers::first_mismatch(|name| text(headers, name), &stated, &request.method, &request.params);
    differs.map_or(Ok(()), |name| {
        Err(RpcError::new(RpcError::HEADER_MISMATCH, format!("the {name} header is missing, or differs from the body")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(host: &str, origin: Option<&str>) -> bool {
        let settings = HttpSettings {
            allowed_hosts: vec!["mine.invalid".into()],
            allowed_origins: vec!["https://app.invalid".into()],
            ..Default::default()
        };
        let headers = [(HOST, host)].into_iter().chain(origin.map(|origin| (ORIGIN, origin)));
        check_provenance(&headers.map(|(name, value)| (name, value.parse().unwrap())).collect(), &settings).is_ok()
    }

    #[test]
    fn only_our_own_names_and_listed_ones_pass() {
        assert!(
            passes("127.0.0.1:1", None) && passes("[::1]", None) && passes("localhost:1", Some("http://localhost:1"))
        );
        assert!(passes("MINE.invalid:1", Some("https://app.invalid")));
        assert!(
            !passes("other.invalid:1", Some("http://other.invalid:1"))
                && !passes("localhost.other.invalid", None)
                && !passes("", None)
        );
        assert!(!passes("localhost:1", Some("http://localhost:2")) && !passes("localhost:1", Some("null")));
    }
}
