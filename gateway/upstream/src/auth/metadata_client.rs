//! Makes the requests of rmcp's discovery: under our network policy, and with replies that rmcp can read.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clotho_gateway_base::net;
use clotho_shared::config::Flow;
use http::header::{ACCEPT, LOCATION};
use http::{HeaderValue, Response, StatusCode};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use rmcp::transport::OAuthAddressPolicy;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use serde_json::Value;
use url::Url;

use super::documents::{self, Fields};
use super::issuer::MAX_REPLY;
use super::{LoginSettings, challenge};

const TIMEOUT: Duration = Duration::from_secs(30);

/// An issuer whose metadata does not give the name under which the server lists it.
pub(super) struct IssuerAlias {
    pub(super) listed: String,
    pub(super) stated: Option<String>,
}

impl IssuerAlias {
    pub(super) fn name(&self) -> &str {
        self.stated.as_ref().unwrap_or(&self.listed)
    }

    /// Two such names have their metadata at one address, so they cannot be two issuers.
    pub(super) fn differs_only_by_slash(&self) -> bool {
        self.stated.as_ref().is_some_and(|stated| stated.trim_end_matches('/') == self.listed.trim_end_matches('/'))
    }
}

pub(super) struct MetadataClient {
    settings: LoginSettings,
    /// If so, the server's own address has nothing more to say, and a fault there does not matter.
    has_challenge: bool,
    /// One that is accepted.
    pub(super) alias: Option<IssuerAlias>,
    /// The first address that answered with a fault. Many servers do so for any path that they do not know, so it is
    /// taken for a 404, and matters only if the other addresses lead nowhere.
    pub(super) fault: Mutex<Option<String>>,
    pub(super) seen: Mutex<Seen>,
}

/// What the server said that rmcp does not pass on.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) challenge: Option<String>,
    pub(super) requires_dpop: bool,
}

impl OAuthHttpClient for MetadataClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.fetch(request.request.try_into()?).await?) })
    }
}

impl MetadataClient {
    pub(super) fn new(settings: &LoginSettings, has_challenge: bool, alias: Option<IssuerAlias>) -> Self {
        Self { settings: settings.clone(), has_challenge, alias, fault: Mutex::default(), seen: Mutex::default() }
    }

    async fn fetch(&self, mut request: reqwest::Request) -> Result<Response<Vec<u8>>> {
        let url = request.url().clone();
        let is_server = url == self.settings.url;
        if !is_server {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        }
        let response = self.send(request).await?;
        if is_server && response.status() == StatusCode::UNAUTHORIZED {
            self.seen.lock().challenge = challenge::of(response.headers());
        }

        let mut reply = Response::new(Vec::new());
        if response.status() == StatusCode::NOT_FOUND && self.is_last_guess(&url) {
            *reply.status_mut() = StatusCode::FOUND;
            reply.headers_mut().insert(LOCATION, HeaderValue::from_static("/.well-known/openid-configuration"));
            return Ok(reply);
        }
        if let Some(fault) = fault_of(&response) {
            if !(is_server && self.has_challenge) {
                // The server's own path may hold a key.
                let place = if is_server { "the server" } else { url.as_str() };
                self.fault.lock().get_or_insert_with(|| format!("{place} {fault}"));
            }
            *reply.status_mut() = StatusCode::NOT_FOUND;
            return Ok(reply);
        }

        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        // The server itself is asked only for its challenge, and its body may be a stream that never ends.
        if response.status() == StatusCode::OK && !is_server {
            let body = net::read_body(response, MAX_REPLY).await?;
            if let Some(metadata) = documents::read_metadata(&body, &url) {
                if metadata.get("dpop_bound_access_tokens_required") == Some(&Value::Bool(true)) {
                    self.seen.lock().requires_dpop = true;
                }
                *reply.body_mut() = Value::from(self.apply_settings(metadata)).to_string().into();
            }
        }
        Ok(reply)
    }

    /// For a server with a path, rmcp ends here, and does not try OpenID's document at the root as other clients do.
    fn is_last_guess(&self, url: &Url) -> bool {
        let server = &self.settings.url;
        server.path() != "/"
            && url.origin() == server.origin()
            && url.path() == "/.well-known/oauth-authorization-server"
    }

    /// A public server must not lead to a private address, so the connection goes only to addresses that were checked.
    async fn send(&self, request: reqwest::Request) -> Result<reqwest::Response> {
        let url = request.url().clone();
        let mut builder = self.settings.network.builder_for(&url).await?.redirect(Policy::none()).timeout(TIMEOUT);
        if self.settings.network == net::NetworkPolicy::AnyAddress {
            let policy = address_policy(&self.settings.url, self.settings.oauth.private_issuer);
            ensure!(policy.allows_url(&url), "the server names an issuer at a private or reserved address");
            builder = builder.dns_resolver(CheckedResolver { host: url.domain().unwrap_or_default().into(), policy });
        }
        builder.build()?.execute(request).await.map_err(|error| anyhow!(net::cause(&error)))
    }

    /// rmcp has no way to be told of these settings, so they are written into what it reads.
    fn apply_settings(&self, mut metadata: Fields) -> Fields {
        let oauth = &self.settings.oauth;
        if metadata.contains_key("token_endpoint") {
            if let Some(alias) = &self.alias
                && metadata.get("issuer").and_then(Value::as_str) == alias.stated.as_deref()
            {
                metadata.insert("issuer".into(), alias.listed.clone().into());
            }
            if oauth.flow != Flow::Code {
                metadata.entry("authorization_endpoint").or_insert("".into());
            }
        }
        // The resource is checked so that a server cannot ask for another's token. With one configured, its own is unused.
        if oauth.resource.is_some() && metadata.keys().any(|key| key.starts_with("authorization_server")) {
            let mut own = self.settings.url.clone();
            own.set_fragment(None);
            metadata.insert("resource".into(), own.as_str().into());
        }
        metadata
    }
}

fn fault_of(response: &reqwest::Response) -> Option<String> {
    let status = response.status();
    match net::redirect_target(response) {
        Some(target) if target.origin() != response.url().origin() => {
            Some(format!("redirects to another origin, {}", target.origin().ascii_serialization()))
        }
        _ => status.is_server_error().then(|| format!("answered {status}")),
    }
}

fn address_policy(server: &Url, allows_private: bool) -> OAuthAddressPolicy {
    let policy = OAuthAddressPolicy::new(server);
    if allows_private { policy.allowing_private_addresses() } else { policy }
}

/// Checks the addresses of one host. Any other name that it is asked for is a proxy's, which the user chose.
struct CheckedResolver {
    host: String,
    policy: OAuthAddressPolicy,
}

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.host.eq_ignore_ascii_case(name.as_str()).then_some(self.policy);
        Box::pin(async move {
            let mut addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if let Some(policy) = policy {
                addresses = allowed_addresses(name.as_str(), addresses, &policy)?;
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn allowed_addresses(
    host: &str,
    mut addresses: Vec<SocketAddr>,
    policy: &OAuthAddressPolicy,
) -> Result<Vec<SocketAddr>> {
    addresses.retain(|address| policy.allows_resolved_ip(address.ip()));
    ensure!(
        !addresses.is_empty(),
        r#"{host} has no public address; if it is on your own network, set "private_issuer": true in the server's `auth`"#
    );
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_private_address_needs_the_setting_which_opens_nothing_else() {
        let server = "https://mcp.example.invalid/".parse().unwrap();
        let check = |address: &str, allows_private| {
            let resolved = vec![SocketAddr::new(address.parse().unwrap(), 0)];
            allowed_addresses("host", resolved, &address_policy(&server, allows_private))
        };

        assert!(check("203.0.113.9", false).is_ok());
        assert!(check("10.1.2.3", false).unwrap_err().to_string().contains("private_issuer"));
        assert!(check("10.1.2.3", true).is_ok());
        assert!(check("127.0.0.1", true).is_err());
        assert!(check("fe80::1", true).is_err());
    }
}
