//! Fetching an issuer's metadata, by RFC 8414 or OpenID Connect Discovery, and then its keys.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_gateway_upstream::auth::read_metadata;
use clotho_shared::config::Identifier;
use clotho_shared::text::one_line;
use http::StatusCode;
use http::header::ACCEPT;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::keys::KeySet;

/// For the metadata and the keys together.
pub(super) const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1 << 20;
const MAX_QUOTED_ADDRESS: usize = 200;

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeyDocument {
    keys: Vec<serde_json::Value>,
}

/// The issuer has answered, but not with the document.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotThere(String);

/// `known` is the metadata that led to the keys the last time.
pub(super) async fn fetch_keys(
    issuer: &Identifier,
    known: Option<Metadata>,
    network: NetworkPolicy,
) -> Result<(Metadata, KeySet)> {
    let fetch = async {
        if let Some(metadata) = known
            && let Ok(keys) = keys_at(&metadata, issuer, network).await
        {
            return Ok((metadata, keys));
        }
        let metadata = discover(issuer, network).await?;
        let keys = keys_at(&metadata, issuer, network).await?;
        Ok((metadata, keys))
    };
    let outcome = tokio::time::timeout(FETCH_TIMEOUT, fetch).await;
    outcome.map_err(|_| anyhow!("it has not answered within {} s", FETCH_TIMEOUT.as_secs()))?
}

async fn discover(issuer: &Identifier, network: NetworkPolicy) -> Result<Metadata> {
    let mut other_issuer = None;
    let mut last_miss = String::new();
    for address in metadata_addresses(issuer) {
        match get::<Metadata>(&address.parse()?, network).await {
            Ok(metadata) if issuer.spellings().contains(&metadata.issuer) => return Ok(metadata),
            Ok(metadata) => other_issuer = Some(one_line(&metadata.issuer, MAX_QUOTED_ADDRESS)),
            Err(error) => last_miss = error.downcast::<NotThere>()?.0,
        }
    }

    if let Some(name) = other_issuer {
        bail!("its metadata says that the issuer is {name}; if that is right, set `issuer` to it");
    }
    bail!("it has no metadata with a `jwks_uri` ({last_miss})")
}

/// The standards disagree about where an issuer's own path goes, and issuers mix them.
fn metadata_addresses(issuer: &Identifier) -> Vec<String> {
    let origin = issuer.origin();
    let path = issuer.path();
    let mut addresses = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
    ];
    if !path.is_empty() {
        addresses.push(format!("{origin}{path}/.well-known/oauth-authorization-server"));
        addresses.push(format!("{origin}{path}/.well-known/openid-configuration"));
    }
    addresses
}

async fn keys_at(metadata: &Metadata, issuer: &Identifier, network: NetworkPolicy) -> Result<KeySet> {
    let url = Url::parse(&metadata.jwks_uri).context("its `jwks_uri` is not a URL")?;
    ensure!(is_safe_for_keys(&url, issuer.url()), "its `jwks_uri` does not start with https://");
    let document: KeyDocument = get(&url, network).await?;
    Ok(KeySet::new(document.keys))
}

fn is_safe_for_keys(url: &Url, issuer: &Url) -> bool {
    url.scheme() == "https" || (net::is_loopback(url) && net::is_loopback(issuer))
}

async fn get<T: DeserializeOwned>(url: &Url, network: NetworkPolicy) -> Result<T> {
    let request = network.client_for(url).await?.get(url.clone()).header(ACCEPT, "application/json, */*;q=0.1");
    let response = request.send().await.map_err(|error| anyhow!("it cannot be reached: {}", net::cause(&error)))?;

    let path = one_line(url.path(), MAX_QUOTED_ADDRESS);
    let status = response.status();
    ensure!(status == StatusCode::OK, NotThere(format!("{path} answers {status}")));
    let body = net::read_body(response, MAX_DOCUMENT).await?;
    let document = read_metadata(&body, url).and_then(|fields| serde_json::from_value(fields.into()).ok());
    Ok(document.ok_or_else(|| NotThere(format!("{path} is not the JSON that is expected there")))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_without_tls_only_from_loopback_for_an_issuer_there() {
        for (keys, issuer, expected) in [
            ("https://keys.invalid/", "https://issuer.invalid/", true),
            ("http://127.0.0.1:2/", "http://localhost:1/", true),
            ("http://issuer.invalid/", "https://issuer.invalid/", false),
            ("http://keys.invalid/", "http://localhost:1/", false),
            ("http://127.0.0.1:2/", "https://issuer.invalid/", false),
        ] {
            assert_eq!(is_safe_for_keys(&keys.parse().unwrap(), &issuer.parse().unwrap()), expected, "{keys}");
        }
    }
}
