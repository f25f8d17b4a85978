//! Finding a server's issuer, and checking that it may be used.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net;
use clotho_shared::config::OAuth;
use clotho_shared::http_url;
use clotho_shared::text::one_line;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource,
    ProtectedResourceMetadataInvalidReason as InvalidResource,
};
use serde_json::Value;
use url::Url;

use super::dpop::{self, DpopKey};
use super::metadata_client::{IssuerAlias, MetadataClient};
use super::record::Issuer;
use super::{Login, LoginSettings};

const MAX_QUOTED_ADDRESS: usize = 300;

pub(super) struct Discovered {
    pub(super) metadata: AuthorizationMetadata,
    /// If not, the endpoints are the default ones of the protocol version 2025-03-26.
    pub(super) is_published: bool,
    /// What to send as `resource`, if anything.
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
    /// Whether the server takes only tokens that are bound to a key. `None` if it has not said.
    requires_dpop: Option<bool>,
}

pub(super) async fn discover(settings: &LoginSettings, challenge: Option<&str>) -> Result<Discovered> {
    // This fails if the policy forbids the server's own address.
    drop(settings.network.builder_for(&settings.url).await?);

    let client = Arc::new(MetadataClient::new(settings, challenge.is_some(), None));
    let mut found = look_up(settings, challenge, &client).await;
    if let Some(alias) = found.as_ref().err().and_then(|error| issuer_alias(error.downcast_ref()?)) {
        check_trusted(&alias, &settings.oauth).map_err(|refusal| match client.fault.lock().take() {
            // Another issuer's metadata may have been found only because this one's is down.
            Some(fault) => anyhow!("{fault}, so first try again later; {refusal}"),
            None => refusal,
        })?;
        let client = Arc::new(MetadataClient::new(settings, challenge.is_some(), Some(alias)));
        found = look_up(settings, challenge, &client).await;
    }

    let discovered = found.map_err(|error| anyhow!("cannot find out where to log in: {}", describe(&error)))?;
    discovered.check_endpoints(&settings.url)?;
    Ok(discovered)
}

async fn look_up(
    settings: &LoginSettings,
    challenge: Option<&str>,
    client: &Arc<MetadataClient>,
) -> Result<Discovered> {
    let mut manager = AuthorizationManager::new_with_oauth_http_client(settings.url.clone(), client.clone()).await?;
    let resolution = manager.resolve_metadata_from_challenge(challenge).await;

    // A guess must not stand in for metadata that is only unavailable for now.
    let is_missing = match &resolution {
        Ok(found) => found.source != AuthorizationMetadataSource::ProtectedResourceMetadata,
        Err(error) => matches!(error, AuthError::AuthorizationServersUnavailable { .. }),
    };
    if is_missing && let Some(fault) = client.fault.lock().take() {
        bail!(fault);
    }

    let resolution = resolution?;
    let mut metadata = resolution.metadata;
    if let Some(alias) = client.alias.as_ref().filter(|alias| metadata.issuer.as_ref() == Some(&alias.listed)) {
        metadata.issuer = Some(alias.name().into());
    }
    manager.set_metadata(metadata.clone());
    let scopes = match settings.oauth.scopes.as_slice() {
        [] => manager.select_initial_scopes(&[]).await,
        configured => configured.iter().filter(|scope| !scope.is_empty()).cloned().collect(),
    };
    let resource = match &settings.oauth.resource {
        Some(configured) => configured.clone(),
        None => advertised_resource(manager, &settings.url).await?,
    };
    let resource = Some(resource).filter(|resource| !resource.is_empty());

    let seen = client.seen.lock();
    let challenge = challenge.or(seen.challenge.as_deref());
    let requires_dpop = if seen.requires_dpop { Some(true) } else { challenge.and_then(dpop::is_required_by) };
    Ok(Discovered { metadata, is_published: resolution.source.is_discovered(), resource, scopes, requires_dpop })
}

/// rmcp shows the resource that it found only as part of an authorization address, so one is made, and never opened.
async fn advertised_resource(mut manager: AuthorizationManager, server: &Url) -> Result<String> {
    let mut placeholder = AuthorizationMetadata::default();
    placeholder.authorization_endpoint = server.to_string();
    placeholder.token_endpoint = server.to_string();
    placeholder.code_challenge_methods_supported = Some(vec!["S256".into()]);
    manager.set_metadata(placeholder);
    manager.configure_client_id("discovery")?;

    let address = Url::parse(&manager.get_authorization_url(&[]).await?)?;
    let resource = address.query_pairs().filter(|(key, _)| key == "resource").last();
    Ok(resource.map(|(_, value)| value.into()).unwrap_or_default())
}

fn issuer_alias(error: &AuthError) -> Option<IssuerAlias> {
    match error {
        AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer } => {
            Some(IssuerAlias { listed: expected_issuer.clone(), stated: Some(received_issuer.clone()) })
        }
        AuthError::AuthorizationServerMissingIssuer { expected_issuer } => {
            Some(IssuerAlias { listed: expected_issuer.clone(), stated: None })
        }
        _ => None,
    }
}

/// Metadata that gives another issuer's name could lead that issuer's codes elsewhere, so only the user may accept it.
fn check_trusted(alias: &IssuerAlias, oauth: &OAuth) -> Result<()> {
    let name = alias.name();
    if oauth.trusted_issuer.as_deref() == Some(name) || alias.differs_only_by_slash() {
        return Ok(());
    }

    let listed = one_line(&alias.listed, MAX_QUOTED_ADDRESS);
    let name = one_line(name, MAX_QUOTED_ADDRESS);
    let stated = if alias.stated.is_some() { format!("says that it is {name}") } else { "names no issuer".into() };
    bail!(
        r#"issuer mismatch: the metadata of {listed} {stated}; if you trust that, give the server "auth": {{"type": "oauth", "trusted_issuer": "{name}"}}"#
    )
}

fn describe(error: &anyhow::Error) -> String {
    let cause = net::cause(error.as_ref());
    match error.downcast_ref() {
        Some(AuthError::ProtectedResourceMetadataInvalid { reason, .. })
            if **reason != InvalidResource::NotAMetadataDocument =>
        {
            format!("{reason}; set `resource` in the server's `auth` to the one that its tokens are for")
        }
        _ => cause,
    }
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

    /// An issuer that ignores PKCE looks like one that checks it, so it must say that it does. The protocol version
    /// that has no metadata requires PKCE of every server.
    pub(super) fn check_browser_login(&self, oauth: &OAuth) -> Result<()> {
        ensure!(
            !self.metadata.authorization_endpoint.is_empty(),
            "this issuer has no login in a browser; check `flow` in the server's `auth`"
        );
        let has_pkce = self.metadata.code_challenge_methods_supported.iter().flatten().any(|method| method == "S256");
        ensure!(
            has_pkce || !self.is_published || oauth.assume_pkce,
            r#"the issuer does not list S256 in code_challenge_methods_supported, so it may not check PKCE; if you know that it does, as Microsoft Entra and Amazon Cognito do, give the server "auth": {{"type": "oauth", "assume_pkce": true}}"#
        );
        Ok(())
    }

    /// A key for a new login, if it is to use DPoP. What the issuer supports says nothing about the server, and one
    /// that offers both schemes may get proofs wrong behind a proxy. So by default, only a server that needs it gets it.
    pub(super) fn new_dpop_key(&self, login: &Login) -> Result<Option<DpopKey>> {
        let had_key = || login.tokens().is_some_and(|tokens| tokens.dpop_key.is_some());
        if !login.settings.oauth.dpop.or(self.requires_dpop).unwrap_or_else(had_key) {
            return Ok(None);
        }

        let listed = self.metadata.additional_fields.get("dpop_signing_alg_values_supported").and_then(Value::as_array);
        ensure!(
            listed.is_none_or(|algorithms| algorithms.iter().any(|name| name == dpop::ALGORITHM)),
            r#"the issuer does not take DPoP proofs signed with ES256, the only kind that clotho makes; to try without them, set "dpop": false in the server's `auth`"#
        );
        DpopKey::generate().map(Some)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.metadata.additional_fields.get(key)?.as_str()
    }

    fn check_endpoints(&self, server: &Url) -> Result<()> {
        let metadata = &self.metadata;
        let endpoints = [
            Some(metadata.authorization_endpoint.as_str()).filter(|endpoint| !endpoint.is_empty()),
            Some(&metadata.token_endpoint),
            metadata.registration_endpoint.as_deref(),
            self.device_endpoint(),
            self.text("revocation_endpoint"),
        ];
        for endpoint in endpoints.into_iter().flatten() {
            check_endpoint(endpoint, server)?;
        }
        Ok(())
    }
}

/// What an issuer names gets opened in a browser or sent secrets, so it must be no less safe than
/// the server that the user chose.
pub(super) fn check_endpoint(endpoint: &str, server: &Url) -> Result<()> {
    let url = http_url::parse(endpoint);
    let url = url.with_context(|| format!("the issuer names {endpoint:?}, which is not a web address"))?;
    ensure!(!net::is_cleartext(&url) || net::is_cleartext(server), "the issuer names {url}, which is not encrypted");
    ensure!(
        !net::is_this_machine(&url) || net::is_this_machine(server),
        "a remote issuer names {url}, which is on this machine"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_cannot_lead_to_a_less_safe_place() {
        let server = "https://mcp.example.invalid/".parse().unwrap();
        assert!(check_endpoint("https://login.example.invalid/token", &server).is_ok());
        assert!(check_endpoint("https://0.0.0.0/token", &server).is_err());
        for endpoint in
            ["javascript:alert(1)", "file:///etc/passwd", "http://example.invalid/", "http://127.0.0.1:9/", "-x"]
        {
            assert!(check_endpoint(endpoint, &server).is_err(), "{endpoint}");
        }
    }
}
