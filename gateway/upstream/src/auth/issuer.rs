//! Requests to an issuer's token, device and revocation endpoints.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use clotho_gateway_base::net::{self, NetworkPolicy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use futures::future::BoxFuture;
use http::StatusCode;
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, DeviceAuthorizationUrl, EndpointNotSet,
    EndpointSet, ErrorResponse, HttpRequest, HttpResponse, PkceCodeVerifier, RefreshToken, RequestTokenError, Scope,
    StandardDeviceAuthorizationResponse, TokenResponse, TokenUrl,
};
use serde_json::{Map, Value};

use super::Login;
use super::record::{ClientInfo, Issuer, Tokens, since_epoch};

const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const REVOCATION_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const MAX_REPLY: usize = 1 << 20;
/// The error codes after which a retry cannot succeed. The last two are GitHub's.
const PERMANENT_ERRORS: [&str; 5] =
    ["invalid_grant", "invalid_client", "unauthorized_client", "bad_refresh_token", "incorrect_client_credentials"];

#[derive(Debug, thiserror::Error)]
pub(super) enum IssuerError {
    #[error("the issuer answered {code}{description}")]
    Answered { code: String, description: String },
    #[error("{0}")]
    Unreachable(String),
}

impl IssuerError {
    pub(super) fn is_permanent(&self) -> bool {
        matches!(self, Self::Answered { code, .. } if PERMANENT_ERRORS.contains(&code.as_str()))
    }
}

/// Makes one OAuth client's requests to one issuer.
pub(super) struct IssuerClient {
    oauth: BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
    http: LenientClient,
    redactor: Redactor,
    pub(super) issuer: Issuer,
    pub(super) client: ClientInfo,
}

impl IssuerClient {
    pub(super) fn new(issuer: Issuer, client: ClientInfo, resource: Option<String>, login: &Login) -> Result<Self> {
        let redactor = login.redactor.clone();
        let mut oauth = BasicClient::new(ClientId::new(client.client_id.clone()))
            .set_token_uri(TokenUrl::new(issuer.token_endpoint.clone())?)
            .set_auth_type(if uses_basic(&client) { AuthType::BasicAuth } else { AuthType::RequestBody });
        if let Some(secret) = client_secret(&client) {
            redactor.hide(secret);
            oauth = oauth.set_client_secret(ClientSecret::new(secret.into()));
        }

        let http = LenientClient { network: login.settings.network, resource };
        Ok(Self { oauth, http, redactor, issuer, client })
    }

    pub(super) fn resource(&self) -> Option<String> {
        self.http.resource.clone()
    }

    pub(super) async fn exchange_code(
        &self,
        code: &str,
        verifier: &Secret,
        redirect_uri: &str,
    ) -> Result<Tokens, IssuerError> {
        self.redactor.hide_rotating(code);
        self.redactor.hide_rotating(verifier.expose());

        let request = self
            .oauth
            .exchange_code(AuthorizationCode::new(code.into()))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier.expose().into()))
            .add_extra_param("redirect_uri", redirect_uri);
        self.tokens(request.request_async(&self.http).await)
    }

    pub(super) async fn refresh(&self, token: &Secret) -> Result<Tokens, IssuerError> {
        let token = RefreshToken::new(token.expose().into());
        self.tokens(self.oauth.exchange_refresh_token(&token).request_async(&self.http).await)
    }

    pub(super) async fn client_credentials(&self, scopes: &[String]) -> Result<Tokens, IssuerError> {
        let request = self.oauth.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new));
        self.tokens(request.request_async(&self.http).await)
    }

    pub(super) async fn begin_device(
        &self,
        endpoint: &str,
        scopes: &[String],
    ) -> Result<StandardDeviceAuthorizationResponse> {
        let oauth = self.oauth.clone().set_device_authorization_url(DeviceAuthorizationUrl::new(endpoint.into())?);
        let request = oauth.exchange_device_code().add_scopes(scopes.iter().cloned().map(Scope::new));
        Ok(request.request_async(&self.http).await.map_err(|error| self.convert_error(error))?)
    }

    /// Polls until the user has answered or the code has expired.
    pub(super) async fn await_device(
        &self,
        device: &StandardDeviceAuthorizationResponse,
    ) -> Result<Tokens, IssuerError> {
        self.redactor.hide_rotating(device.device_code().secret());
        let wait_between_polls = |interval: Duration| tokio::time::sleep(interval.max(MIN_POLL_INTERVAL));
        let request = self.oauth.exchange_device_access_token(device);
        self.tokens(request.request_async(&self.http, wait_between_polls, None).await)
    }

    /// oauth2 revokes only over https, which would leave out an issuer on loopback.
    pub(super) async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let endpoint =
            self.issuer.revocation_endpoint.as_ref().ok_or_else(|| anyhow!("the issuer offers no revocation"))?;
        let access_token = &tokens.access_token;
        let status = match &tokens.refresh_token {
            Some(refresh_token) => self.revoke_token(endpoint, refresh_token, "refresh_token").await?,
            None => self.revoke_token(endpoint, access_token, "access_token").await?,
        };
        ensure!(status.is_success(), "the issuer answered {status}");

        if tokens.refresh_token.is_some() {
            // The status is ignored: many issuers cannot revoke an access token, and end it with its refresh token.
            self.revoke_token(endpoint, access_token, "access_token").await?;
        }
        Ok(())
    }

    async fn revoke_token(&self, endpoint: &str, token: &Secret, hint: &str) -> Result<StatusCode> {
        let mut form = vec![("token", token.expose()), ("token_type_hint", hint)];
        let mut request = post(self.http.network, endpoint).await?.timeout(REVOCATION_TIMEOUT);
        let secret = client_secret(&self.client);
        if uses_basic(&self.client) {
            request = request.basic_auth(&self.client.client_id, secret);
        } else {
            form.push(("client_id", &self.client.client_id));
            if let Some(secret) = secret {
                form.push(("client_secret", secret));
            }
        }

        let response = request.form(&form).send().await.map_err(|error| anyhow!(net::cause(&error)))?;
        Ok(response.status())
    }

    fn tokens<E: ErrorResponse>(
        &self,
        response: Result<BasicTokenResponse, RequestTokenError<IssuerError, E>>,
    ) -> Result<Tokens, IssuerError> {
        let response = response.map_err(|error| self.convert_error(error))?;
        let join = |scopes: &Vec<Scope>| scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(" ");
        let refresh_token = response.refresh_token().map(RefreshToken::secret).filter(|token| !token.is_empty());
        Ok(Tokens {
            access_token: Secret::new(response.access_token().secret()),
            refresh_token: refresh_token.map(Secret::new),
            scope: response.scopes().map(join),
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
                IssuerError::Answered { code: field("error").unwrap_or_default(), description }
            }
            RequestTokenError::Request(error) => error,
            RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
                IssuerError::Unreachable("the issuer's answer is not an OAuth reply".into())
            }
        }
    }
}

/// The start of a request to one of an issuer's endpoints, if the policy allows its address.
pub(super) async fn post(network: NetworkPolicy, endpoint: &str) -> Result<reqwest::RequestBuilder> {
    let url = endpoint.parse()?;
    Ok(network.client_for(&url).await?.post(url))
}

fn uses_basic(client: &ClientInfo) -> bool {
    client.token_endpoint_auth_method.as_deref() == Some("client_secret_basic")
}

fn client_secret(client: &ClientInfo) -> Option<&str> {
    let is_public = client.token_endpoint_auth_method.as_deref() == Some("none");
    client.client_secret.as_ref().filter(|_| !is_public).map(Secret::expose)
}

/// Adds `resource` to each request, and fixes the replies of issuers that depart from the standard.
struct LenientClient {
    network: NetworkPolicy,
    resource: Option<String>,
}

impl<'c> AsyncHttpClient<'c> for LenientClient {
    type Error = IssuerError;
    type Future = BoxFuture<'c, Result<HttpResponse, IssuerError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

impl LenientClient {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, IssuerError> {
        let unreachable = |cause: String| IssuerError::Unreachable(format!("cannot reach the issuer: {cause}"));
        let (head, body) = request.into_parts();
        let request =
            post(self.network, &head.uri.to_string()).await.map_err(|error| unreachable(error.to_string()))?;
        let request = request.headers(head.headers).body(self.with_resource(&body)).timeout(TOKEN_TIMEOUT);
        let response = request.send().await.map_err(|error| unreachable(net::cause(&error)))?;

        let status = response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(unreachable(format!("it answered {status}")));
        }
        let body = net::read_body(response, MAX_REPLY).await.map_err(|error| unreachable(error.to_string()))?;
        Ok(normalize_reply(status, &body))
    }

    fn with_resource(&self, form: &[u8]) -> String {
        let mut form = url::form_urlencoded::Serializer::for_suffix(String::from_utf8_lossy(form).into_owned(), 0);
        if let Some(resource) = &self.resource {
            form.append_pair("resource", resource);
        }
        form.finish()
    }
}

fn normalize_reply(status: StatusCode, body: &[u8]) -> HttpResponse {
    let as_form = |_| url::form_urlencoded::parse(body).map(|(key, value)| (key.into(), value.into())).collect();
    let mut fields: Map<String, Value> = serde_json::from_slice(body).unwrap_or_else(as_form);
    for key in ["expires_in", "interval"] {
        let seconds = fields.get(key).and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
        if let Some(seconds) = seconds {
            fields.insert(key.into(), (seconds as u64).into());
        }
    }
    fields.entry("token_type").or_insert("bearer".into());

    let is_error = fields.get("error").is_some_and(Value::is_string) || !status.is_success();
    let mut reply = HttpResponse::new(Value::Object(fields).to_string().into_bytes());
    *reply.status_mut() = if is_error { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    reply
}
