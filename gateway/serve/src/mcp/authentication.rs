//! From a request's bearer token to its [`Identity`], or to the answer that refuses it.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use clotho_gateway_core::{GatewayState, OwnConfig};
use clotho_shared::access::Expiry;
use clotho_shared::config::HttpOAuth;
use clotho_shared::digest;
use clotho_shared::wire::HttpProblem;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;

use super::access::header_text;
use super::identity::{Identity, Login};
use super::oauth::{Claims, TokenError, Verifier, resource};
use super::responses::HttpError;

pub(super) struct Authenticator {
    gateway: Arc<GatewayState>,
    needs_token: bool,
    verifier: Mutex<Option<Arc<Verifier>>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("send `Authorization: Bearer TOKEN`, with a token from `clotho token`, or a bundle's CLOTHO_TOKEN")]
    NoToken,
    #[error("log in through OAuth, or send `Authorization: Bearer TOKEN`")]
    NoLogin,
    #[error("the token is unknown or has been revoked; use one from `clotho token`, or a bundle's CLOTHO_TOKEN")]
    Unknown,
    #[error("the token expired at {0}; `clotho token` makes a new one")]
    Expired(Expiry),
    #[error(transparent)]
    Jwt(#[from] TokenError),
    #[error("the token has none of the scopes that grant tools here; log in again, or ask the issuer's owner for one")]
    NoScope,
    #[error("the token's scopes are mapped to toolsets that do not exist; `clotho doctor` names them for the owner")]
    NoToolset,
}

impl Authenticator {
    pub(super) fn new(gateway: Arc<GatewayState>, needs_token: bool) -> Self {
        Self { gateway, needs_token, verifier: Mutex::default() }
    }

    /// An endpoint that needs no token has no public URL either, whatever the config says.
    pub(super) fn oauth<'a>(&self, own: &'a OwnConfig) -> Option<&'a Arc<HttpOAuth>> {
        own.config.settings.http.oauth.as_ref().filter(|_| self.needs_token)
    }

    pub(super) async fn identify(&self, headers: &HeaderMap, own: &OwnConfig) -> Result<Identity, Refusal> {
        let token = bearer_token(headers);
        if let Some(outcome) = token.and_then(|token| self.identify_known(token, own)) {
            return outcome;
        }
        match (token, self.oauth(own)) {
            _ if !self.needs_token => Ok(Identity::Anonymous),
            (None, None) => Err(Refusal::NoToken),
            (None, Some(_)) => Err(Refusal::NoLogin),
            (Some(token), _) => Box::pin(self.identify_new(token, own)).await,
        }
    }

    /// It compares digests, so its timing reveals nothing about a token.
    fn identify_known(&self, token: &str, own: &OwnConfig) -> Option<Result<Identity, Refusal>> {
        let digest = digest(token);
        if let Some(known) = own.access.tokens.iter().find(|known| known.sha256 == digest) {
            return Some(match known.expires {
                Some(expiry) if expiry.has_passed() => Err(Refusal::Expired(expiry)),
                _ => Ok(Identity::Token(known.clone())),
            });
        }
        let settings = self.oauth(own)?;
        let claims = self.verifier_for(settings)?.verified(&digest)?;
        Some(log_in(claims, settings, own))
    }

    async fn identify_new(&self, token: &str, own: &OwnConfig) -> Result<Identity, Refusal> {
        if let Some(settings) = self.oauth(own)
            && !token.starts_with("clotho_")
        {
            let verifier = self.verifier_for(settings).ok_or(TokenError::IssuerUnavailable)?;
            return log_in(verifier.verify(token).await?, settings, own);
        }

        // The token may have been created a moment ago.
        self.gateway.refresh(false).await;
        self.identify_known(token, &self.gateway.own.load()).unwrap_or(Err(Refusal::Unknown))
    }

    /// Whether logins are the only way in, and none can be checked yet.
    pub(super) fn lacks_its_only_keys(&self) -> bool {
        self.needs_token
            && self.gateway.own.load().access.tokens.is_empty()
            && self.verifier().is_some_and(|verifier| !verifier.has_keys())
    }

    pub(super) fn refuse(&self, refusal: &Refusal) -> Response {
        let (status, error) = match refusal {
            Refusal::NoToken | Refusal::NoLogin => (StatusCode::UNAUTHORIZED, None),
            Refusal::NoScope => (StatusCode::FORBIDDEN, Some("insufficient_scope")),
            // Another login would not help with these two, so they have no challenge.
            Refusal::NoToolset => return HttpError::new(StatusCode::FORBIDDEN, refusal.to_string()).into_response(),
            Refusal::Jwt(TokenError::IssuerUnavailable) => {
                return HttpError::new(StatusCode::SERVICE_UNAVAILABLE, refusal.to_string()).into_response();
            }
            _ => (StatusCode::UNAUTHORIZED, Some("invalid_token")),
        };

        let own = self.gateway.own.load();
        let mut parameters = self.oauth(&own).map(|oauth| resource::challenge_parameters(oauth)).unwrap_or_default();
        if let Some(error) = error {
            parameters.extend([format!(r#"error="{error}""#), format!(r#"error_description="{refusal}""#)]);
        }
        let mut response = HttpError::new(status, refusal.to_string()).into_response();
        if let Ok(challenge) = HeaderValue::from_str(format!("Bearer {}", parameters.join(", ")).trim_end()) {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }

    /// The protected resource metadata, if that is what the path is for. It needs no token.
    pub(super) fn metadata(&self, path: &str, own: &OwnConfig) -> Option<Response> {
        let settings = self.oauth(own).filter(|settings| resource::is_metadata_path(path, settings))?;
        let metadata = resource::metadata(settings, &self.verifier_for(settings)?.issuer_name());
        Some(([(CONTENT_TYPE, "application/json")], metadata.to_string()).into_response())
    }

    /// Keeps the keys of whichever issuer the config names. It never returns.
    pub(super) async fn follow_issuer(&self) {
        let mut changes = self.gateway.upstream().changes.subscribe();
        loop {
            let verifier = self.verifier();
            let replaced = async {
                while self.verifier().as_ref().map(Arc::as_ptr) == verifier.as_ref().map(Arc::as_ptr) {
                    _ = changes.changed().await;
                }
            };
            match &verifier {
                Some(verifier) if self.needs_token => tokio::select! {
                    () = Box::pin(verifier.keep_keys_fresh(&self.gateway)) => {}
                    () = replaced => {}
                },
                Some(_) => {
                    self.gateway.set_http_problem(Some(HttpProblem {
                        cause: "`http.oauth` is ignored, since --http-no-auth lets in every local client".into(),
                        remedy: "start the daemon without that flag".into(),
                    }));
                    replaced.await;
                }
                None => replaced.await,
            }
            self.gateway.set_http_problem(None);
        }
    }

    /// The config is read under the lock, so that a slow request cannot bring back an earlier issuer.
    fn verifier(&self) -> Option<Arc<Verifier>> {
        let mut verifier = self.verifier.lock();
        let own = self.gateway.own.load();
        let settings = own.config.settings.http.oauth.as_ref();
        verifier.take_if(|verifier| settings.is_none_or(|settings| !verifier.settings.accepts_same_tokens(settings)));

        let settings = settings?;
        Some(verifier.get_or_insert_with(|| Arc::new(Verifier::new(settings.clone()))).clone())
    }

    /// `None` if the config has just changed.
    fn verifier_for(&self, settings: &HttpOAuth) -> Option<Arc<Verifier>> {
        self.verifier().filter(|verifier| verifier.settings.accepts_same_tokens(settings))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, &AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn log_in(claims: Arc<Claims>, settings: &Arc<HttpOAuth>, own: &OwnConfig) -> Result<Identity, Refusal> {
    if claims.expires.has_passed() {
        return Err(TokenError::Expired.into());
    }
    let exists = |name: &String| own.config.settings.toolsets.contains_key(name);
    match settings.toolsets_for(&claims.scopes) {
        Some(names) if names.is_empty() => Err(Refusal::NoScope),
        Some(names) if !names.iter().any(exists) => Err(Refusal::NoToolset),
        toolsets => Ok(Identity::Login(Box::new(Login { settings: settings.clone(), claims, toolsets }))),
    }
}
