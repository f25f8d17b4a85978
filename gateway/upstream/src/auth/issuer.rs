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
use super::record::{ClientInfo, Issuer, Tokens, since_1970};

/// The answers that mean "never", as opposed to "not now". The last two are GitHub's.
const DEFINITE_REFUSALS: [&str; 5] =
    ["invalid_grant", "invalid_client", "unauthorized_client", "bad_refresh_token", "incorrect_client_credentials"];

#[derive(Debug, thiserror::Error)]
pub(super) enum IssuerError {
    #[error("the issuer answered {code}{description}")]
    Answered { code: String, description: String },
    #[error("{0}")]
    Unreachable(String),
}

impl IssuerError {
    pub(super) fn is_definite(&self) -> bool {
        matches!(self, Self::Answered { code, .. } if DEFINITE_REFUSALS.contains(&code.as_str()))
    }
}

/// One client's side of the talk with one issuer.
pub(super) struct IssuerClient {
    oauth: BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
    http: Tolerant,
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
        if let Some(secret) = secret_of(&client) {
            redactor.hide(secret);
            oauth = oauth.set_client_secret(ClientSecret::new(secret.into()));
        }
        Ok(Self { oauth, http: Tolerant { network: login.settings.network, resource }, redactor, issuer, client })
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
        [code, verifier.expose()].into_iter().for_each(|secret| self.redactor.hide_for_now(secret));
        let request = self.oauth.exchange_code(AuthorizationCode::new(code.into()));
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(verifier.expose().into()));
        self.tokens(request.add_extra_param("redirect_uri", redirect_uri).request_async(&self.http).await)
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
        Ok(request.request_async(&self.http).await.map_err(|error| self.explain(error))?)
    }

    /// Polls until the person has answered or the code has expired.
    pub(super) async fn await_device(
        &self,
        device: &StandardDeviceAuthorizationResponse,
    ) -> Result<Tokens, IssuerError> {
        self.redactor.hide_for_now(device.device_code().secret());
        let unhurried = |interval: Duration| tokio::time::sleep(interval.max(Duration::from_secs(1)));
        self.tokens(self.oauth.exchange_device_access_token(device).request_async(&self.http, unhurried, None).await)
    }

    /// oauth2 revokes only over https, which would leave out an issuer on loopback.
    pub(super) async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let endpoint =
            self.issuer.revocation_endpoint.as_ref().ok_or_else(|| anyhow!("the issuer offers no revocation"))?;
        let refresh = tokens.refresh_token.as_ref().map(|token| (token, "refresh_token"));
        for (index, (token, hint)) in refresh.into_iter().chain([(&tokens.access_token, "access_token")]).enumerate() {
            let mut form = vec![("token", token.expose()), ("token_type_hint", hint)];
            let mut request = post(self.http.network, endpoint).await?.timeout(Duration::from_secs(10));
            if uses_basic(&self.client) {
                request = request.basic_auth(&self.client.client_id, secret_of(&self.client));
            } else {
                form.push(("client_id", &self.client.client_id));
                form.extend(secret_of(&self.client).map(|secret| ("client_secret", secret)));
            }
            let status = request.form(&form).send().await.map_err(|error| anyhow!(net::cause(&error)))?.status();
            // Many issuers cannot revoke an access token, and end it with its refresh token.
            ensure!(status.is_success() || index > 0, "the issuer answered {status}");
        }
        Ok(())
    }

    fn tokens<E: ErrorResponse>(
        &self,
        response: Result<BasicTokenResponse, RequestTokenError<IssuerError, E>>,
    ) -> Result<Tokens, IssuerError> {
        let response = response.map_err(|error| self.explain(error))?;
        let join = |scopes: &Vec<Scope>| scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(" ");
        Ok(Tokens {
            access_token: Secret::new(response.access_token().secret()),
            refresh_token: response
                .refresh_token()
                .map(RefreshToken::secret)
                .filter(|token| !token.is_empty())
                .map(Secret::new),
            scope: response.scopes().map(join),
            expires_in: response.expires_in().map(|lifetime| lifetime.as_secs()),
            issued_at_ms: u64::try_from(since_1970(SystemTime::now()).as_millis()).ok(),
        })
    }

    fn explain<E: ErrorResponse>(&self, error: RequestTokenError<IssuerError, E>) -> IssuerError {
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

fn secret_of(client: &ClientInfo) -> Option<&str> {
    let is_public = client.token_endpoint_auth_method.as_deref() == Some("none");
    client.client_secret.as_ref().filter(|_| !is_public).map(Secret::expose)
}

/// Adds `resource` to each request, and mends the replies of issuers that bend the standard.
struct Tolerant {
    network: NetworkPolicy,
    resource: Option<String>,
}

impl<'c> AsyncHttpClient<'c> for Tolerant {
    type Error = IssuerError;
    type Future = BoxFuture<'c, Result<HttpResponse, IssuerError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let unreachable = |cause: String| IssuerError::Unreachable(format!("cannot reach the issuer: {cause}"));
            let (head, body) = request.into_parts();
            let mut form = url::form_urlencoded::Serializer::for_suffix(String::from_utf8_lossy(&body).into_owned(), 0)
                .extend_pairs(self.resource.iter().map(|resource| ("resource", resource)))
                .finish();
            let request =
                post(self.network, &head.uri.to_string()).await.map_err(|error| unreachable(error.to_string()))?;
            let request = request.headers(head.headers).body(std::mem::take(&mut form));
            let response = request.timeout(Duration::from_secs(30)).send().await;
            let response = response.map_err(|error| unreachable(net::cause(&error)))?;
            let status = response.status();
            if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
                return Err(unreachable(format!("it answered {status}")));
            }
            let body = net::read_body(response, 1 << 20).await.map_err(|error| unreachable(error.to_string()))?;
            Ok(standard_reply(status, &body))
        })
    }
}

fn standard_reply(status: StatusCode, body: &[u8]) -> HttpResponse {
    let as_form = |_| url::form_urlencoded::parse(body).map(|(key, value)| (key.into(), value.into())).collect();
    let mut fields: Map<String, Value> = serde_json::from_slice(body).unwrap_or_else(as_form);
    for key in ["expires_in", "interval"] {
        if let Some(seconds) = fields.get(key).and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()))
        {
            fields.insert(key.into(), (seconds as u64).into());
        }
    }
    fields.entry("token_type").or_insert("bearer".into());
    let is_error = fields.get("error").is_some_and(Value::is_string) || !status.is_success();
    let mut reply = HttpResponse::new(Value::Object(fields).to_string().into_bytes());
    *reply.status_mut() = if is_error { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    reply
}
