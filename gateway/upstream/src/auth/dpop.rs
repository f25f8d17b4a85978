//! DPoP (RFC 9449): a login's tokens are bound to a key, and each request carries a proof signed with it.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair as _};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::Secret;
use clotho_shared::random_id;
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;
use reqwest::{Request, Response};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Position;

use super::record::since_epoch;
use super::signing_key::{KeyPair, SigningKey, base64url};
use super::{challenge, clock};
use crate::error::AuthError;

pub(super) const SCHEME: &str = "DPoP";
pub(super) const ALGORITHM: &str = "ES256";
pub(super) const USE_NONCE: &str = "use_dpop_nonce";
pub(super) const INVALID_PROOF: &str = "invalid_dpop_proof";
const PROOF_HEADER: &str = "dpop";
const NONCE_HEADER: &str = "dpop-nonce";

/// The key of one login. It is stored as PKCS#8 in Base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Secret", into = "Secret")]
pub(super) struct DpopKey(Arc<ParsedKey>);

struct ParsedKey {
    stored: Secret,
    signing: SigningKey,
    public_jwk: Value,
    thumbprint: String,
}

/// The last nonce that one peer gave.
pub(super) type Nonce = Arc<Mutex<Option<String>>>;

/// Makes the proofs for one peer: the issuer, or the server.
pub(crate) struct Prover {
    pub(super) key: DpopKey,
    pub(super) nonce: Nonce,
    /// The token that goes with each proof. The issuer gets none.
    pub(super) access_token: Option<Secret>,
}

impl DpopKey {
    pub(super) fn generate() -> Result<Self> {
        let pkcs8 = EcdsaKeyPair::generate(&P256).and_then(|pair| pair.to_pkcs8v1());
        let pkcs8 = pkcs8.map_err(|_| anyhow!("cannot make a DPoP key"))?;
        Secret::new(BASE64_STANDARD.encode(pkcs8)).try_into()
    }

    pub(super) fn thumbprint(&self) -> &str {
        &self.0.thumbprint
    }

    pub(super) fn hide_from(&self, redactor: &Redactor) {
        redactor.hide_rotating(self.0.stored.expose());
    }
}

impl TryFrom<Secret> for DpopKey {
    type Error = anyhow::Error;

    fn try_from(stored: Secret) -> Result<Self> {
        let pkcs8 = BASE64_STANDARD.decode(stored.expose())?;
        let pair = EcdsaKeyPair::from_pkcs8(&P256, &pkcs8).map_err(|_| anyhow!("it is not a P-256 key"))?;

        // The point is a tag, and then its two coordinates.
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        // A thumbprint is the hash of exactly these members, in this order (RFC 7638).
        let public_jwk = json!({"crv": "P-256", "kty": "EC", "x": base64url(x), "y": base64url(y)});
        let thumbprint = hash(&public_jwk.to_string());

        let signing = SigningKey::new(KeyPair::Ecdsa { pair, algorithm: ALGORITHM }, None)?;
        Ok(Self(Arc::new(ParsedKey { stored, signing, public_jwk, thumbprint })))
    }
}

impl From<DpopKey> for Secret {
    fn from(key: DpopKey) -> Self {
        key.0.stored.clone()
    }
}

impl fmt::Debug for DpopKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.thumbprint())
    }
}

impl Prover {
    /// Adds a proof that holds for this one request.
    pub(crate) fn sign(&self, request: &mut Request) -> Result<()> {
        let url = request.url();
        let mut claims = json!({
            "jti": random_id(),
            "htm": request.method().as_str(),
            "htu": format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]),
            "iat": since_epoch(SystemTime::now()).as_secs(),
        });
        if let Some(token) = &self.access_token {
            claims["ath"] = hash(token.expose()).into();
        }
        if let Some(nonce) = self.nonce.lock().as_deref() {
            claims["nonce"] = nonce.into();
        }

        let key = &self.key.0;
        let proof = key.signing.sign(json!({"typ": "dpop+jwt", "jwk": key.public_jwk}), &claims)?;
        let mut proof = HeaderValue::try_from(proof)?;
        proof.set_sensitive(true);
        request.headers_mut().insert(PROOF_HEADER, proof);
        Ok(())
    }

    /// Keeps a response's nonce for the next proof. Returns whether it has one.
    pub(crate) fn keep_nonce(&self, response: &HeaderMap) -> bool {
        let Some(nonce) = nonce_in(response) else { return false };
        *self.nonce.lock() = Some(nonce.into());
        true
    }

    /// A peer that no longer gives nonces may refuse every proof that has one.
    pub(super) fn drop_stale_nonce(&self, refusal: &HeaderMap) {
        *self.nonce.lock() = nonce_in(refusal).map(Into::into);
    }

    /// Fails if a server's 401 is about the proof, which neither a renewal nor a new login would change.
    pub(crate) fn check_refusal(
        &self,
        response: &Response,
        is_token_new: bool,
        redactor: &Redactor,
    ) -> Result<(), AuthError> {
        let params = challenge_params(response);
        let skew = clock::describe_skew(response.headers());
        let is_about_proof = matches!(params.error.as_deref(), Some(USE_NONCE | INVALID_PROOF));
        let may_be_about_time = is_token_new && skew.is_some();
        if !is_about_proof && !may_be_about_time {
            return Ok(());
        }

        self.drop_stale_nonce(response.headers());
        let reason = params.error_description.or(params.error);
        let reason = reason.map(|text| format!(" ({})", redactor.quote(&text))).unwrap_or_default();
        let remedy = skew.unwrap_or_else(|| "try again, and check that `url` is the server's own address".into());
        Err(AuthError::Unavailable(format!(
            "the login is kept, but the server refused its DPoP proof{reason}; {remedy}"
        )))
    }
}

/// Whether a server refused a request, which so has not run, and its nonce may be all that was missing.
pub(crate) fn may_want_nonce(response: &Response) -> bool {
    response.status() == StatusCode::UNAUTHORIZED && !challenge_params(response).is_invalid_token()
}

/// `None` if the challenge does not say. A framework may refuse any expired token in the name of `Bearer`.
pub(super) fn is_required_by(header: &str) -> Option<bool> {
    match challenge::part(header, "Bearer") {
        Some(bearer) if bearer.contains("invalid_token") => None,
        Some(_) => Some(false),
        None => Some(challenge::offers(header, SCHEME)),
    }
}

fn challenge_params(response: &Response) -> WWWAuthenticateParams {
    let header = challenge::of(response.headers()).unwrap_or_default();
    WWWAuthenticateParams::parse(&challenge::part(&header, SCHEME).unwrap_or(header), response.url())
}

fn nonce_in(response: &HeaderMap) -> Option<&str> {
    response.get(NONCE_HEADER)?.to_str().ok().filter(|nonce| !nonce.is_empty())
}

fn hash(text: &str) -> String {
    base64url(digest(&SHA256, text.as_bytes()))
}
