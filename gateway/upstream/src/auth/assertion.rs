//! `private_key_jwt` (RFC 7523): a client proves who it is with a signed JWT, in place of a secret.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{AssertionAudience, OAuth};
use clotho_shared::files;
use clotho_shared::random_id;
use serde_json::json;

use super::key_formats;
use super::record::{Issuer, since_epoch};
use super::signing_key::SigningKey;

pub(super) const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LIFETIME: Duration = Duration::from_secs(120);

pub(super) struct ClientKey {
    key: SigningKey,
    key_id: Option<String>,
    client_id: String,
    /// Without one, an assertion is for the endpoint that it is sent to. It is never for an address that the issuer
    /// only names, since that could be another issuer's.
    audience: Option<String>,
}

impl ClientKey {
    /// The configured key, if it is this client's. A file is read each time, so it can be replaced while in use.
    pub(super) fn load(oauth: &OAuth, client_id: &str, issuer: &Issuer, redactor: &Redactor) -> Result<Option<Self>> {
        if oauth.client_id.as_deref().or(oauth.client_metadata_url.as_deref()) != Some(client_id) {
            return Ok(None);
        }
        let (text, place) = match (&oauth.private_key, &oauth.private_key_file) {
            (Some(text), _) => (text.expose().into(), oauth.private_key_env.as_deref().unwrap_or("`private_key`")),
            (None, Some(path)) => (read_file(path)?, path.as_str()),
            (None, None) => return Ok(None),
        };

        let unusable = || format!("cannot use the key in {place}");
        let found = key_formats::read(&text).with_context(unusable)?;
        redactor.hide(&text);
        let algorithm = oauth.signing_algorithm.as_deref().or(found.algorithm.as_deref());
        Ok(Some(Self {
            key: SigningKey::new(found.pair, algorithm).with_context(unusable)?,
            key_id: oauth.key_id.clone().or(found.id),
            client_id: client_id.into(),
            audience: issuer.id.clone().filter(|_| oauth.assertion_audience == AssertionAudience::Issuer),
        }))
    }

    /// An issuer accepts each assertion only once.
    pub(super) fn assertion_for(&self, endpoint: &str) -> Result<String> {
        let mut header = json!({"typ": "JWT"});
        if let Some(id) = &self.key_id {
            header["kid"] = id.as_str().into();
        }
        let now = since_epoch(SystemTime::now());
        let claims = json!({
            "iss": self.client_id,
            "sub": self.client_id,
            "aud": self.audience.as_deref().unwrap_or(endpoint),
            "jti": random_id(),
            "iat": now.as_secs(),
            "exp": (now + LIFETIME).as_secs(),
        });
        self.key.sign(header, &claims)
    }
}

fn read_file(path: &str) -> Result<String> {
    let text = run_blocking(|| files::read_text_or_pipe(Path::new(path)));
    let text = text.context("its `private_key_file` must be a text file with a key as PEM or as a JWK")?;
    text.with_context(|| format!("its `private_key_file` {path} does not exist"))
}
