//! Requests to an issuer's token, device and revocation endpoints.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, DeviceAuthorizationUrl, EndpointNotSet, EndpointSet,
    ErrorResponse, PkceCodeVerifier, RefreshToken, RequestTokenError, Scope, StandardDeviceAuthorizationResponse,
    TokenResponse, TokenUrl,
};
use serde_json::Value;

use super::assertion::ClientKey;
use super::dpop::{self, DpopKey, Prover};
use super::lenient_client::{LenientClient, assertion_fields};
use super::record::{ClientInfo, Issuer, PRIVATE_KEY_JWT, Tokens, since_epoch};
use super::{Login, documents};

const REVOCATION_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const MAX_REPLY: usize = 1 << 20;
pub(super) const SECRET_BASIC: &str = "client_secret_basic";
pub(super) const SECRET_POST: &str = "client_secret_post";

/// The error codes after which renewing a login again cannot succeed.
const PERMANENT_ERRORS: [&str; 16] = [
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    // Dex, and others that have no code of their own for a dead refresh token.
    "invalid_request",
    "invalid_token",
    // OpenID Connect.
    "consent_required",
    "interaction_required",
    "login_required",
    // GitHub.
    "bad_refresh_token",
    "incorrect_client_credentials",
    // Slack.
    "bad_client_secret",
    "invalid_client_id",
    "invalid_refresh_token",
    "token_expired",
    "token_revoked",
];

type OAuthClient = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

#[derive(Debug, thiserror::Error)]
pub(super) enum IssuerError {
    #[error("the issuer answered {code}{description}{remedy}")]
    Answered { code: String, description: String, remedy: &'static str },
    /// It refused something signed while the clocks disagree, so the login itself may be valid.
    #[error("the issuer answered {answer}; {skew}")]
    WrongTime { answer: String, skew: String },
    #[error("{0}")]
    Unreachable(String),
}

impl IssuerError {
    pub(super) fn is_permanent(&self) -> bool {
        matches!(self, Self::Answered { code, .. } if PERMANENT_ERRORS.contains(&code.as_str()))
    }

    fn refuses_client(&self) -> bool {
        matches!(self, Self::Answered { code, .. } if is_about_client(code))
    }
}

/// Besides the standard's `invalid_client`, issuers answer so with `unauthorized_client`, or a 401 without a code.
fn is_about_client(code: &str) -> bool {
    matches!(code, "invalid_client" | "unauthorized_client" | "401 Unauthorized")
}

/// The end of a message about this error code, if a setting may help.
pub(super) fn remedy_for(code: &str) -> &'static str {
    match code {
        "invalid_scope" => r#"; set `scopes` in the server's `auth`, or to [""] for none"#,
        "invalid_target" => r#"; set `resource` in the server's `auth`, or to "" for none"#,
        _ => "",
    }
}

/// What a login's first tokens are asked for with.
#[derive(Clone, Copy)]
enum Grant<'a> {
    Code { code: &'a str, verifier: &'a Secret, redirect_uri: &'a str },
    ClientCredentials { scopes: &'a [String] },
}

/// Makes one OAuth client's requests to one issuer.
pub(super) struct IssuerClient {
    token_url: TokenUrl,
    http: LenientClient,
    redactor: Redactor,
    pub(super) issuer: Issuer,
    pub(super) client: ClientInfo,
}

impl IssuerClient {
    pub(super) fn new(
        issuer: Issuer,
        mut client: ClientInfo,
        resource: Option<String>,
        dpop_key: Option<DpopKey>,
        login: &Login,
    ) -> Result<Self> {
        let redactor = login.redactor.clone();
        if let Some(secret) = &client.client_secret {
            redactor.hide(secret.expose());
        }

        let client_key = ClientKey::load(&login.settings.oauth, &client.client_id, &issuer, &redactor)?;
        if client_key.is_some() {
            let method = Some(PRIVATE_KEY_JWT.into());
            client =
                ClientInfo { token_endpoint_auth_method: method, client_secret: None, repeats_id: false, ..client };
        }
        ensure!(
            client_key.is_some() || !client.has_private_key(),
            "it was made with a private key, which is no longer in the server's `auth`"
        );

        let token_url = TokenUrl::new(issuer.token_endpoint.clone())?;
        let http = LenientClient {
            network: login.settings.network,
            resource,
            client_id: client.repeats_id.then(|| client.client_id.clone()),
            client_key,
            prover: dpop_key.map(|key| Prover { key, nonce: login.issuer_nonce.clone(), access_token: None }),
            clock_skew: Default::default(),
        };
        Ok(Self { token_url, http, redactor, issuer, client })
    }

    pub(super) fn resource(&self) -> Option<String> {
        self.http.resource.clone()
    }

    pub(super) fn dpop_key(&self) -> Option<&DpopKey> {
        self.http.prover.as_ref().map(|prover| &prover.key)
    }

    pub(super) async fn exchange_code(
        &mut self,
        code: &str,
        verifier: &Secret,
        redirect_uri: &str,
    ) -> Result<Tokens, IssuerError> {
        self.redactor.hide_rotating(code);
        self.redactor.hide_rotating(verifier.expose());

        self.first_tokens(Grant::Code { code, verifier, redirect_uri }).await
    }

    pub(super) async fn refresh(&self, token: &Secret, scope: Option<&str>) -> Result<Tokens, IssuerError> {
        let token = RefreshToken::new(token.expose().into());
        let oauth = self.oauth();
        let request = oauth.exchange_refresh_token(&token).add_scopes(scope.map(|scope| Scope::new(scope.into())));
        self.tokens(request.request_async(&self.http).await)
    }

    pub(super) async fn client_credentials(&mut self, scopes: &[String]) -> Result<Tokens, IssuerError> {
        self.first_tokens(Grant::ClientCredentials { scopes }).await
    }

    pub(super) async fn begin_device(
        &self,
        endpoint: &str,
        scopes: &[String],
        params: &BTreeMap<String, String>,
    ) -> Result<StandardDeviceAuthorizationResponse> {
        let oauth = self.oauth().set_device_authorization_url(DeviceAuthorizationUrl::new(endpoint.into())?);
        let mut request = oauth.exchange_device_code().add_scopes(scopes.iter().cloned().map(Scope::new));
        for (name, value) in params.iter().filter(|(_, value)| !value.is_empty()) {
            request = request.add_extra_param(name, value);
        }
        Ok(request.request_async(&self.http).await.map_err(|error| self.convert_error(error))?)
    }

    /// Polls until the user has answered or the code has expired.
    pub(super) async fn await_device(
        &self,
        device: &StandardDeviceAuthorizationResponse,
    ) -> Result<Tokens, IssuerError> {
        self.redactor.hide_rotating(device.device_code().secret());
        let wait_between_polls = |interval: Duration| tokio::time::sleep(interval.max(MIN_POLL_INTERVAL));
        let oauth = self.oauth();
        let request = oauth.exchange_device_access_token(device);
        self.tokens(request.request_async(&self.http, wait_between_polls, None).await)
    }

    /// oauth2 revokes only over https, which would leave out an issuer on loopback.
    pub(super) async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let endpoint =
            self.issuer.revocation_endpoint.as_ref().ok_or_else(|| anyhow!("the issuer offers no revocation"))?;
        let access_token = &tokens.access_token;
        let refusal = match &tokens.refresh_token {
            Some(refresh_token) => self.revoke_token(endpoint, refresh_token, "refresh_token").await?,
            None => self.revoke_token(endpoint, access_token, "access_token").await?,
        };
        if let Some(refusal) = refusal {
            bail!("the issuer answered {refusal}");
        }

        if tokens.refresh_token.is_some() {
            // A refusal is ignored: many issuers cannot revoke an access token, and end it with its refresh token.
            self.revoke_token(endpoint, access_token, "access_token").await?;
        }
        Ok(())
    }

    /// Returns what the issuer answered if it refused.
    async fn revoke_token(&self, endpoint: &str, token: &Secret, hint: &str) -> Result<Option<String>> {
        let assertion = self.http.client_key.as_ref().map(|key| key.assertion_for(endpoint)).transpose()?;
        let mut form = vec![("token", token.expose()), ("token_type_hint", hint)];
        form.extend(assertion.as_deref().into_iter().flat_map(assertion_fields));
        let mut request = post(self.http.network, endpoint).await?.timeout(REVOCATION_TIMEOUT);
        let secret = client_secret(&self.client);
        if let Some(secret) = secret.filter(|_| uses_basic(&self.client)) {
            // RFC 6749, section 2.3.1.
            let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encode(&self.client.client_id), Some(encode(secret)));
            form.extend(self.http.client_id.as_deref().map(|id| ("client_id", id)));
        } else {
            form.push(("client_id", &self.client.client_id));
            if let Some(secret) = secret {
                form.push(("client_secret", secret));
            }
        }

        let response = request.form(&form).send().await.map_err(|error| anyhow!(net::cause(&error)))?;
        let status = response.status();
        if !status.is_success() {
            return Ok(Some(status.to_string()));
        }
        let reply = documents::read_reply(&net::read_body(response, MAX_REPLY).await?);
        Ok(reply.get("error").and_then(Value::as_str).map(Into::into))
    }

    fn oauth(&self) -> OAuthClient {
        let oauth = BasicClient::new(ClientId::new(self.client.client_id.clone()))
            .set_token_uri(self.token_url.clone())
            .set_auth_type(if uses_basic(&self.client) { AuthType::BasicAuth } else { AuthType::RequestBody });
        match client_secret(&self.client) {
            Some(secret) => oauth.set_client_secret(ClientSecret::new(secret.into())),
            None => oauth,
        }
    }

    /// Issuers often want the client's secret in another way than they say. The way that works is kept for renewals.
    async fn first_tokens(&mut self, grant: Grant<'_>) -> Result<Tokens, IssuerError> {
        let outcome = self.request_tokens(grant).await;
        if !outcome.as_ref().is_err_and(IssuerError::refuses_client) || self.client.client_secret.is_none() {
            return outcome;
        }

        let tried = self.client.token_endpoint_auth_method.clone();
        for (method, repeats_id) in [(SECRET_POST, false), (SECRET_BASIC, false), (SECRET_BASIC, true)] {
            if Some(method) == tried.as_deref() && !repeats_id {
                continue;
            }
            self.client.token_endpoint_auth_method = Some(method.into());
            self.client.repeats_id = repeats_id;
            self.http.client_id = repeats_id.then(|| self.client.client_id.clone());

            match self.request_tokens(grant).await {
                Ok(tokens) => return Ok(tokens),
                Err(error) if error.refuses_client() => {}
                // The issuer may have looked at the code, so it is not sent again.
                Err(_) => break,
            }
        }
        // The first attempt may have used up the code, so only its error says what is wrong.
        outcome
    }

    async fn request_tokens(&self, grant: Grant<'_>) -> Result<Tokens, IssuerError> {
        let oauth = self.oauth();
        let response = match grant {
            Grant::Code { code, verifier, redirect_uri } => {
                let request = oauth
                    .exchange_code(AuthorizationCode::new(code.into()))
                    .set_pkce_verifier(PkceCodeVerifier::new(verifier.expose().into()))
                    .add_extra_param("redirect_uri", redirect_uri);
                request.request_async(&self.http).await
            }
            Grant::ClientCredentials { scopes } => {
                let request = oauth.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new));
                request.request_async(&self.http).await
            }
        };
        self.tokens(response)
    }

    fn tokens<E: ErrorResponse>(
        &self,
        response: Result<BasicTokenResponse, RequestTokenError<IssuerError, E>>,
    ) -> Result<Tokens, IssuerError> {
        let response = response.map_err(|error| self.convert_error(error))?;
        let join = |scopes: &Vec<Scope>| scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(" ");
        let refresh_token = response.refresh_token().map(RefreshToken::secret);
        let dpop_key = self.dpop_key().cloned();
        Ok(Tokens {
            is_bound: dpop_key.is_some() && response.token_type().as_ref().eq_ignore_ascii_case(dpop::SCHEME),
            dpop_key,
            access_token: Secret::new(response.access_token().secret()),
            refresh_token: refresh_token.map(Secret::new),
            scope: response.scopes().map(join),
            refresh_scope: None,
            expires_in: response.expires_in().map(|lifetime| lifetime.as_secs()),
            issued_at_ms: u64::try_from(since_epoch(SystemTime::now()).as_millis()).ok(),
        })
    }

    fn convert_error<E: ErrorResponse>(&self, error: RequestTokenError<IssuerError, E>) -> IssuerError {
        match error {
            RequestTokenError::ServerResponse(answer) => {
                let answer = serde_json::to_value(answer).unwrap_or_default();
                let field = |key: &str| answer[key].as_str().map(|text| self.redactor.quote(text));
                let description = field("error_description").map(|text| format!(" ({text})")).unwrap_or_default();
                self.refusal(field("error").unwrap_or_default(), description)
            }
            RequestTokenError::Request(error) => error,
            RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
                IssuerError::Unreachable("the issuer's answer is not an OAuth reply".into())
            }
        }
    }

    fn refusal(&self, code: String, description: String) -> IssuerError {
        let has_key = self.http.client_key.is_some();
        let has_proof = self.http.prover.is_some();
        let is_about_proof = matches!(code.as_str(), dpop::INVALID_PROOF | dpop::USE_NONCE);

        let may_be_about_time = is_about_client(&code) || is_about_proof || code == "invalid_request";
        if (has_key || has_proof)
            && may_be_about_time
            && let Some(skew) = self.http.clock_skew.lock().take()
        {
            return IssuerError::WrongTime { answer: format!("{code}{description}"), skew };
        }

        let remedy = if has_key && is_about_client(&code) {
            r#"; check that it has this key for the client, and `key_id`; some issuers need "assertion_audience": "endpoint""#
        } else if !has_proof && is_about_proof {
            r#"; set "dpop": true in the server's `auth`, and log in again"#
        } else {
            remedy_for(&code)
        };
        IssuerError::Answered { code, description, remedy }
    }
}

/// The start of a request to one of an issuer's endpoints, if the policy allows its address.
pub(super) async fn post(network: NetworkPolicy, endpoint: &str) -> Result<reqwest::RequestBuilder> {
    let url = endpoint.parse()?;
    Ok(network.client_for(&url).await?.post(url))
}

fn uses_basic(client: &ClientInfo) -> bool {
    client.token_endpoint_auth_method.as_deref() == Some(SECRET_BASIC)
}

fn client_secret(client: &ClientInfo) -> Option<&str> {
    let is_public = client.token_endpoint_auth_method.as_deref() == Some("none");
    client.client_secret.as_ref().filter(|_| !is_public).map(Secret::expose)
}
