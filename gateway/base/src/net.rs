//! The one way that HTTP clients are made, so that MCP, OAuth and model traffic all follow the
//! same certificates and proxy variables, and each has a [`NetworkPolicy`].

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::{Bytes, BytesMut};
use clotho_shared::blocking::run_blocking;
use reqwest::ClientBuilder;
use reqwest::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use reqwest::redirect::Policy;
use rustls_platform_verifier::ConfigVerifierExt;
use url::{Host, Url};

pub const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// The system's roots are read once, on first use; each client still has its own connections.
static TLS: LazyLock<Result<rustls::ClientConfig, rustls::Error>> =
    LazyLock::new(rustls::ClientConfig::with_platform_verifier);

/// Which addresses a client may connect to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NetworkPolicy {
    AnyAddress,
    /// None that is private, loopback or link-local.
    PublicOnly,
}

impl NetworkPolicy {
    pub fn allowing_private(is_allowed: bool) -> Self {
        if is_allowed { Self::AnyAddress } else { Self::PublicOnly }
    }

    /// A pooled client for requests to one origin. It follows redirects only within it, so credentials stay there.
    pub async fn client_for(self, url: &Url) -> Result<reqwest::Client> {
        Ok(self.builder_for(url).await?.build()?)
    }

    /// The addresses that were checked are the ones that it connects to, so a name cannot change its answer in between.
    pub async fn builder_for(self, url: &Url) -> Result<ClientBuilder> {
        if self == Self::AnyAddress {
            // A proxy would take a loopback address for its own, and see tokens that were not to leave this machine.
            return Ok(if is_this_machine(url) { builder()?.no_proxy() } else { builder()? });
        }

        let host = url.host_str().unwrap_or_default();
        let target = url.clone();
        let addresses = tokio::task::spawn_blocking(move || target.socket_addrs(|| None)).await?;
        let addresses = addresses.map_err(|error| anyhow!("cannot resolve {host}: {error}"))?;
        ensure!(
            !addresses.iter().any(|address| is_private(address.ip())),
            r#"{host} is a private, loopback or link-local address; to allow those, put "network": {{"private": "allow"}} in the config"#
        );
        Ok(builder()?.resolve_to_addrs(host, &addresses))
    }
}

fn builder() -> Result<ClientBuilder> {
    // The first use reads the system's certificates.
    let loaded = LazyLock::get(&TLS).unwrap_or_else(|| run_blocking(|| &*TLS));
    let tls = loaded
        .clone()
        .map_err(|error| anyhow!("cannot load CA certificates ({error}); install them, or set SSL_CERT_FILE"))?;

    let same_origin = Policy::custom(|attempt| {
        let is_same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if is_same_origin && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(same_origin)
        .user_agent(concat!("clotho/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT))
}

/// The body, unless it is longer than `limit` bytes.
pub async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Bytes> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| anyhow!(cause(&error)))? {
        ensure!(body.len() + chunk.len() <= limit, "the reply is larger than the limit of {} MiB", limit >> 20);
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

pub fn has_content_type(response: &reqwest::Response, expected: &str) -> bool {
    let start = response.headers().get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..expected.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(expected.as_bytes()))
}

/// Where a redirect leads. `None` for any other response.
pub fn redirect_target(response: &reqwest::Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// How long a response asks us to wait, if it says so in seconds.
pub fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let seconds: u32 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// The deepest cause of a failed request. The outer ones quote the URL, which may hold a key.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    deepest.to_string().split(" for url (").next().unwrap_or_default().to_owned()
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Servers often print the address that they listen on, `0.0.0.0`, and that leads to loopback too.
pub fn is_this_machine(url: &Url) -> bool {
    is_loopback(url) || matches!(url.host_str(), Some("0.0.0.0" | "[::]"))
}

/// Anything but a host on the public internet, also where an IPv6 address wraps an IPv4 one.
pub fn is_private(address: IpAddr) -> bool {
    let wrapped = |high: u16, low: u16| is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address {
        IpAddr::V4(address) => matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                wrapped(high, low)
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// Whether others on the network could read what is sent there.
pub fn is_cleartext(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_http_that_leaves_the_machine_is_cleartext() {
        for url in ["http://example.invalid/", "http://localhost.example.invalid/", "http://192.0.2.1/"] {
            assert!(is_cleartext(&url.parse().unwrap()), "{url}");
        }
        for url in ["https://example.invalid/", "http://LOCALHOST:1/", "http://[::1]/"] {
            assert!(!is_cleartext(&url.parse().unwrap()), "{url}");
        }
    }

    #[test]
    fn only_public_addresses_are_not_private() {
        let private = "0.0.0.0 10.1.2.3 127.0.0.2 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:c0a8:1::";
        let public = "203.0.113.9 100.128.0.1 172.32.0.1 2001:db8::1 ::ffff:203.0.113.9";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
