//! Finding a server's issuer, and becoming its client.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use clotho_shared::config::{Flow, OAuth};
use reqwest::redirect::Policy;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::{Value, json};
use url::Url;

use super::LoginSettings;
use super::issuer::{self, MAX_REPLY};
use super::record::{ClientInfo, Issuer};

const TIMEOUT: Duration = Duration::from_secs(30);
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

pub(super) struct Discovered {
    pub(super) metadata: AuthorizationMetadata,
    /// What to send as `resource`, if anything.
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
}

pub(super) async fn discover(settings: &LoginSettings, challenge: Option<&str>) -> Result<Discovered> {
    let convert_error = |error: AuthError| anyhow!("cannot find out where to log in: {}", net::cause(&error));
    // This fails if the policy forbids the server's own address.
    drop(settings.network.builder_for(&settings.url).await?);
    let manager = match settings.network {
        // rmcp's own client still refuses a private address that a public server names.
        NetworkPolicy::AnyAddress => AuthorizationManager::new(settings.url.clone()).await,
        network => {
            AuthorizationManager::new_with_oauth_http_client(settings.url.clone(), Arc::new(PolicyClient(network)))
                .await
        }
    };
    let mut manager = manager.map_err(convert_error)?;

    let metadata = manager.resolve_metadata_from_challenge(challenge).await.map_err(convert_error)?.metadata;
    manager.set_metadata(metadata.clone());
    let scopes = match settings.oauth.scopes.as_slice() {
        [] => manager.select_initial_scopes(&[]).await,
        configured => configured.to_vec(),
    };

    // rmcp exposes the resource that it found only as part of an authorization URL.
    manager.configure_client_id("discovery").map_err(convert_error)?;
    let advertised = match manager.get_authorization_url(&[]).await {
        Ok(url) => resource_parameter(&Url::parse(&url)?),
        Err(error) if settings.oauth.flow == Flow::Code => return Err(convert_error(error)),
        Err(_) => Some(settings.url.to_string()),
    };
    let resource = settings.oauth.resource.clone().or(advertised).filter(|resource| !resource.is_empty());

    let discovered = Discovered { metadata, resource, scopes };
    discovered.check_endpoints(&settings.url)?;
    Ok(discovered)
}

fn resource_parameter(url: &Url) -> Option<String> {
    let (_, value) = url.query_pairs().filter(|(key, _)| key == "resource").last()?;
    Some(value.into())
}

impl Discovered {
    pub(super) fn issuer(&self) -> Issuer {
        Issuer {
            id: self.metadata.issuer.clone(),
            token_endpoint: self.metadata.token_endpoint.clone(),
            revocation_endpoint: self.text("revocation_endpoint").map(Into::into),
        }
    }

    pub(super) fn device_endpoint(&self) -> Option<&str> {
        self.text("device_authorization_endpoint")
    }

    pub(super) fn has_flag(&self, key: &str) -> bool {
        self.metadata.additional_fields.get(key) == Some(&Value::Bool(true))
    }

    /// The client to log in as, in the order of the spec. `None` if the user must register one.
    pub(super) async fn client(
        &self,
        settings: &LoginSettings,
        redirect_uri: &str,
        scopes: &[String],
        is_device: bool,
        redactor: &Redactor,
    ) -> Result<Option<ClientInfo>> {
        if let Some(client) = self.configured_client(&settings.oauth, redirect_uri) {
            return Ok(Some(client));
        }
        let Some(endpoint) = &self.metadata.registration_endpoint else { return Ok(None) };

        let request = self.registration_request(redirect_uri, scopes, is_device);
        let mut client = register(settings.network, endpoint, &request, redactor).await?;
        client.client_secret = client.client_secret.filter(|secret| !secret.expose().is_empty());
        if client.token_endpoint_auth_method.is_none() {
            client.token_endpoint_auth_method = Some(self.auth_method(client.client_secret.as_ref()).into());
        }
        Ok(Some(client))
    }

    /// The configured client id, or else the metadata document if the issuer supports one.
    fn configured_client(&self, oauth: &OAuth, redirect_uri: &str) -> Option<ClientInfo> {
        let (client_id, client_secret) = match (&oauth.client_id, &oauth.client_metadata_url) {
            (Some(client_id), _) => (client_id, oauth.client_secret.clone()),
            (None, Some(document)) if self.has_flag("client_id_metadata_document_supported") => (document, None),
            (None, _) => return None,
        };
        Some(ClientInfo {
            client_id: client_id.clone(),
            token_endpoint_auth_method: Some(self.auth_method(client_secret.as_ref()).into()),
            client_secret,
            redirect_uris: Some(vec![redirect_uri.into()]),
        })
    }

    fn registration_request(&self, redirect_uri: &str, scopes: &[String], is_device: bool) -> Value {
        let method = if self.supports_method("none") == Some(false) { self.secret_method() } else { "none" };
        let mut grants = vec!["authorization_code", "refresh_token"];
        if is_device {
            grants.push(DEVICE_GRANT);
        }

        let mut request = json!({
            "client_name": "clotho",
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": grants,
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            request["scope"] = scopes.join(" ").into();
        }
        request
    }

    fn auth_method(&self, client_secret: Option<&Secret>) -> &'static str {
        if client_secret.is_some() { self.secret_method() } else { "none" }
    }

    /// An issuer that lists no methods, as GitHub does, is most likely to accept the secret in the body.
    fn secret_method(&self) -> &'static str {
        if self.supports_method("client_secret_basic") == Some(true) {
            "client_secret_basic"
        } else {
            "client_secret_post"
        }
    }

    fn supports_method(&self, method: &str) -> Option<bool> {
        let methods = self.metadata.additional_fields.get("token_endpoint_auth_methods_supported")?.as_array()?;
        Some(methods.iter().any(|listed| listed == method))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.metadata.additional_fields.get(key)?.as_str()
    }

    fn check_endpoints(&self, server: &Url) -> Result<()> {
        let metadata = &self.metadata;
        let optional =
            [metadata.registration_endpoint.as_deref(), self.device_endpoint(), self.text("revocation_endpoint")];
        let required = [metadata.authorization_endpoint.as_str(), &metadata.token_endpoint];
        for endpoint in required.into_iter().chain(optional.into_iter().flatten()) {
            check_endpoint(endpoint, server)?;
        }
        Ok(())
    }
}

/// What an issuer names gets opened in a browser or sent secrets, so it must be no less safe than
/// the server that the user chose.
pub(super) fn check_endpoint(endpoint: &str, server: &Url) -> Result<()> {
    let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("the issuer names {endpoint:?}, which is not a web address"))?;
    ensure!(!net::is_cleartext(&url) || net::is_cleartext(server), "the issuer names {url}, which is not encrypted");
    ensure!(
        !net::is_loopback(&url) || net::is_loopback(server),
        "a remote issuer names {url}, which is on this machine"
    );
    Ok(())
}

/// Makes rmcp's requests under a policy.
struct PolicyClient(NetworkPolicy);

impl OAuthHttpClient for PolicyClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = reqwest::Request::try_from(request.request)?;
            let builder = self.0.builder_for(request.url()).await?;
            let client = builder.redirect(Policy::none()).timeout(TIMEOUT).build()?;
            let response = client.execute(request).await?;

            let mut reply = http::Response::new(Vec::new());
            *reply.status_mut() = response.status();
            *reply.headers_mut() = response.headers().clone();
            *reply.body_mut() = net::read_body(response, MAX_REPLY).await?.into();
            Ok(reply)
        })
    }
}

async fn register(network: NetworkPolicy, endpoint: &str, request: &Value, redactor: &Redactor) -> Result<ClientInfo> {
    let sent = issuer::post(network, endpoint).await?.json(request).timeout(TIMEOUT).send().await;
    let response = sent.map_err(|error| anyhow!("cannot reach the issuer to register: {}", net::cause(&error)))?;
    let status = response.status();
    let body = net::read_body(response, MAX_REPLY).await?;
    if !status.is_success() {
        let message = redactor.quote(&String::from_utf8_lossy(&body));
        bail!(
            "the issuer refused to register clotho ({status}: {message}); register an app there, and set `auth.client_id`"
        );
    }
    serde_json::from_slice(&body).map_err(|_| anyhow!("the issuer's answer to the registration has no client_id"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_cannot_lead_to_a_less_safe_place() {
        let server = "https://mcp.example.invalid/".parse().unwrap();
        assert!(check_endpoint("https://login.example.invalid/token", &server).is_ok());
        for endpoint in
            ["javascript:alert(1)", "file:///etc/passwd", "http://example.invalid/", "http://127.0.0.1:9/", "-x"]
        {
            assert!(check_endpoint(endpoint, &server).is_err(), "{endpoint}");
        }
    }
}
