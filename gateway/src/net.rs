//! The one way that HTTP clients are made, so that MCP, OAuth and model traffic all follow the
//! same certificates and proxy variables.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::{Bytes, BytesMut};
use reqwest::redirect::Policy;
use rustls_platform_verifier::ConfigVerifierExt;
use url::{Host, Url};

const MAX_REDIRECTS: usize = 5;

/// The system's roots are read once, on first use; each client still has its own connections.
static TLS: LazyLock<Result<rustls::ClientConfig, rustls::Error>> =
    LazyLock::new(rustls::ClientConfig::with_platform_verifier);

/// A pooled client that follows redirects only within one origin, so credentials stay there.
pub(crate) fn client() -> Result<reqwest::Client> {
    let tls = TLS
        .clone()
        .map_err(|error| anyhow!("cannot load CA certificates ({error}); install them, or set SSL_CERT_FILE"))?;
    let same_origin = Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(same_origin)
        .user_agent(concat!("clotho/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .pool_idle_timeout(Duration::from_secs(50));
    Ok(builder.build()?)
}

/// The body, unless it is longer than `limit` bytes.
pub(crate) async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Bytes> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| anyhow!(cause(&error)))? {
        ensure!(body.len() + chunk.len() <= limit, "the reply is larger than the limit of {} MiB", limit >> 20);
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// The deepest cause of a failed request. The outer ones quote the URL, which may hold a key.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    deepest.to_string().split(" for url (").next().unwrap_or_default().to_owned()
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Whether others on the network could read what is sent there.
pub(crate) fn is_cleartext(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_http_that_leaves_the_machine_is_cleartext() {
        let check = |url: &str| is_cleartext(&url.parse().unwrap());
        assert!(
            check("http://example.invalid/")
                && check("http://localhost.example.invalid/")
                && check("http://192.0.2.1/")
        );
        assert!(!check("https://example.invalid/") && !check("http://LOCALHOST:1/") && !check("http://[::1]/"));
    }
}
