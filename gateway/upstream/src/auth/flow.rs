//! Logging in, in two steps. Nothing stored changes before the second one succeeds.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_shared::config::{Flow, OAuth};
use clotho_shared::wire::LoginStep;
use clotho_shared::{Secret, bail_usage};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, Scope, StandardDeviceAuthorizationResponse};
use url::Url;

use super::discovery::{Discovered, check_endpoint, discover};
use super::issuer::{IssuerClient, IssuerError, remedy_for};
use super::vendors::Vendor;
use super::{Login, LoginSettings};

/// A login that waits for the user.
pub struct PendingLogin {
    login: Arc<Login>,
    client: IssuerClient,
    scopes: Vec<String>,
    pending: PendingStep,
}

enum PendingStep {
    Callback(Callback),
    Device(Box<StandardDeviceAuthorizationResponse>),
}

/// What the address that the browser comes back to is checked against.
struct Callback {
    state: Secret,
    verifier: Secret,
    redirect_uri: String,
    requires_issuer: bool,
    asked_for_consent: bool,
}

impl Callback {
    /// The query of the address that the browser came back to.
    fn answer_in(&self, callback_url: Option<&Secret>) -> Result<HashMap<String, String>> {
        let Some(url) = callback_url.and_then(|url| Url::parse(url.expose().trim()).ok()) else {
            bail_usage!("that is not an address; paste the whole address that the browser was redirected to");
        };

        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        ensure!(
            query.get("state").is_some_and(|given| given == self.state.expose()),
            "that address belongs to another login (its `state` differs)"
        );
        ensure!(
            ["code", "error"].iter().any(|key| query.contains_key(*key)) || !query.contains_key("code_challenge"),
            "that is the address to open; paste the one that the browser is redirected to, even if its page does not load"
        );
        Ok(query)
    }
}

impl PendingLogin {
    pub async fn begin(login: Arc<Login>, redirect_uri: &str, device: bool) -> Result<(LoginStep, Option<Self>)> {
        let redactor = login.redactor.clone();
        Self::try_begin(login, redirect_uri, device)
            .await
            .map_err(|error| anyhow!(redactor.apply(&format!("{error:#}"))))
    }

    async fn try_begin(login: Arc<Login>, redirect_uri: &str, device: bool) -> Result<(LoginStep, Option<Self>)> {
        let settings = &login.settings;
        login.vault.check_writable().await?;
        if settings.oauth.flow == Flow::ClientCredentials {
            // The user may have just fixed the cause of the last failure, such as a key file.
            login.forget_outage();
            login.renew(login.current_token()).await?;
            return Ok((LoginStep::Unattended, None));
        }

        let challenge = login.state.lock().challenge.clone();
        let discovered = discover(settings, challenge.as_deref()).await?;
        login.check_same_issuer(&discovered)?;
        let scopes = scopes_to_request(&login, &discovered);
        let uses_device = device || settings.oauth.flow == Flow::Device;
        let device_endpoint = if uses_device { discovered.device_endpoint() } else { None };
        if uses_device && device_endpoint.is_none() {
            let remedy = if settings.oauth.flow == Flow::Device {
                r#"remove "flow": "device" from the server's `auth`"#
            } else {
                "use --no-browser, and paste the address that the browser is redirected to"
            };
            bail!("this issuer has no device flow; {remedy}");
        }
        if !uses_device {
            discovered.check_browser_login(&settings.oauth)?;
        }

        let dpop_key = discovered.new_dpop_key(&login)?;
        let redirect_uri = settings.oauth.redirect_uri.as_deref().unwrap_or(redirect_uri);
        let client = discovered.client(settings, redirect_uri, &scopes, uses_device, &login.redactor).await?;
        let Some(client) = client else { return Ok((needs_client(&discovered, &settings.url), None)) };

        let client = IssuerClient::new(discovered.issuer(), client, discovered.resource.clone(), dpop_key, &login)?;
        let (step, pending) = match device_endpoint {
            Some(endpoint) => begin_on_device(&client, endpoint, &scopes, settings).await?,
            None => begin_in_browser(&client, &discovered, redirect_uri, &scopes, &settings.oauth)?,
        };
        Ok((step, Some(Self { login, client, scopes, pending })))
    }

    pub async fn finish(mut self, callback_url: Option<&Secret>) -> Result<()> {
        let mut tokens = match &self.pending {
            PendingStep::Device(device) => self.client.await_device(device).await?,
            PendingStep::Callback(callback) => {
                let code = self.authorization_code(callback_url, callback)?;
                self.client.exchange_code(&code, &callback.verifier, &callback.redirect_uri).await?
            }
        };
        tokens.scope.get_or_insert_with(|| self.scopes.join(" "));
        tokens.refresh_scope = Vendor::of(&self.client.issuer).refresh_scope(&self.scopes);
        self.login.store(&self.client, tokens).await
    }

    /// Fails for an address that is not this login's answer, which leaves the login open for the right one.
    pub fn check_address(&self, callback_url: Option<&Secret>) -> Result<()> {
        match &self.pending {
            PendingStep::Callback(callback) => callback.answer_in(callback_url).map(drop),
            PendingStep::Device(_) if callback_url.is_some() => bail_usage!("that address belongs to another login"),
            PendingStep::Device(_) => Ok(()),
        }
    }

    fn authorization_code(&self, callback_url: Option<&Secret>, callback: &Callback) -> Result<String> {
        let mut query = callback.answer_in(callback_url)?;
        // RFC 9207: a code from another issuer must not be sent to this one.
        match query.get("iss") {
            Some(given) => self.check_issuer(given)?,
            None => ensure!(
                !callback.requires_issuer,
                "the answer does not name its issuer, though the issuer says it would"
            ),
        }

        if let Some(error) = query.get("error") {
            let description = query.get("error_description").map(|text| format!(" ({text})")).unwrap_or_default();
            let text = format!("{error}{description}").to_lowercase();
            let remedy = if callback.asked_for_consent && ["consent", "prompt"].iter().any(|word| text.contains(word)) {
                r#"; to log in without prompt=consent, set "authorize_params": {"prompt": ""} in the server's `auth`"#
            } else {
                remedy_for(error)
            };
            bail!("the issuer answered {}{remedy}", self.login.redactor.quote(&format!("{error}{description}")));
        }
        query.remove("code").context("the issuer's answer has no code")
    }

    /// Some servers publish another issuer's endpoints under their own name, and that issuer answers under its own.
    fn check_issuer(&self, given: &str) -> Result<()> {
        let accepted = [&self.client.issuer.id, &self.login.settings.oauth.trusted_issuer];
        ensure!(
            accepted.iter().any(|name| name.as_deref() == Some(given)),
            "the answer came from another issuer, {}, so its code was not used; only if you know that this server's logins belong there, set `trusted_issuer` in its `auth` to that",
            self.login.redactor.quote(given)
        );
        Ok(())
    }
}

/// The step that asks the user to register a client with the issuer.
fn needs_client(discovered: &Discovered, server: &Url) -> LoginStep {
    let metadata = &discovered.metadata;
    LoginStep::NeedsClient {
        issuer: metadata.issuer.clone().unwrap_or_else(|| metadata.authorization_endpoint.clone()),
        server_url: server.origin().ascii_serialization(),
        has_device_flow: discovered.device_endpoint().is_some(),
    }
}

fn begin_in_browser(
    client: &IssuerClient,
    discovered: &Discovered,
    redirect_uri: &str,
    scopes: &[String],
    settings: &OAuth,
) -> Result<(LoginStep, PendingStep)> {
    let oauth = BasicClient::new(ClientId::new(client.client.client_id.clone()))
        .set_auth_uri(AuthUrl::new(discovered.metadata.authorization_endpoint.clone())?);
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let mut request = oauth
        .authorize_url(CsrfToken::new_random)
        .set_pkce_challenge(challenge)
        .add_scopes(scopes.iter().cloned().map(Scope::new))
        .add_extra_param("redirect_uri", redirect_uri);
    if let Some(resource) = &discovered.resource {
        request = request.add_extra_param("resource", resource);
    }
    if let Some(key) = client.dpop_key() {
        request = request.add_extra_param("dpop_jkt", key.thumbprint());
    }
    let params = Vendor::of(&client.issuer).authorize_params(settings, scopes);
    for (name, value) in &params {
        request = request.add_extra_param(*name, *value);
    }

    let (url, state) = request.url();
    let url = without_replaced_params(url, oauth.auth_uri().url());
    let pending = PendingStep::Callback(Callback {
        state: Secret::new(state.into_secret()),
        verifier: Secret::new(verifier.into_secret()),
        redirect_uri: redirect_uri.into(),
        requires_issuer: discovered.has_flag("authorization_response_iss_parameter_supported"),
        asked_for_consent: params.get("prompt") == Some(&"consent"),
    });
    Ok((LoginStep::Browser { url: url.into(), redirect_uri: redirect_uri.into(), scopes: scopes.into() }, pending))
}

/// An endpoint may come with a query. Of a parameter that is there twice, an issuer might take either, so ours replaces it.
fn without_replaced_params(mut address: Url, endpoint: &Url) -> Url {
    let mut preset: Vec<_> = address.query_pairs().into_owned().collect();
    let ours = preset.split_off(endpoint.query_pairs().count());
    preset.retain(|(name, _)| ours.iter().all(|(other, _)| other != name));
    address.query_pairs_mut().clear().extend_pairs(preset).extend_pairs(ours);
    address
}

async fn begin_on_device(
    client: &IssuerClient,
    endpoint: &str,
    scopes: &[String],
    settings: &LoginSettings,
) -> Result<(LoginStep, PendingStep)> {
    let begun = client.begin_device(endpoint, scopes, &settings.oauth.authorize_params).await;
    let device = begun.map_err(|error| match error.downcast_ref() {
        Some(IssuerError::Answered { code, .. }) if code == "device_flow_disabled" => {
            anyhow!("{error}; tick \"Enable Device Flow\" in the app's settings")
        }
        _ => error,
    })?;
    let url = device.verification_uri().url().to_string();
    check_endpoint(&url, &settings.url)?;
    let step = LoginStep::Device { url, user_code: device.user_code().secret().clone(), scopes: scopes.into() };
    Ok((step, PendingStep::Device(Box::new(device))))
}

/// After a tool asked for more, the new login keeps what the old one had.
fn scopes_to_request(login: &Login, discovered: &Discovered) -> Vec<String> {
    let missing = login.state.lock().missing_scopes.clone();
    let granted = match login.tokens() {
        Some(tokens) if !missing.is_empty() => tokens.scopes(),
        _ => Vec::new(),
    };

    let mut scopes = Vec::new();
    for scope in granted.into_iter().chain(discovered.scopes.iter().cloned()).chain(missing) {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    scopes
}
