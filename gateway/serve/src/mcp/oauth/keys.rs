//! An issuer's public keys, and the tokens that they have verified.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::*;
use clotho_shared::config::HttpOAuth;
use clotho_shared::digest;
use jsonwebtoken::Algorithm::{self, ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::claims::{Claims, TokenError};

const MAX_KEYS: usize = 64;
const MAX_VERIFIED: usize = 4096;
const MAX_TOKEN: usize = 32 << 10;
/// None is symmetric, so a public key cannot sign.
const ALGORITHMS: [Algorithm; 9] = [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA];
const RSA_ALGORITHMS: &[Algorithm] = ALGORITHMS.split_at(6).0;

#[derive(Default)]
pub(super) struct KeySet {
    keys: Vec<Key>,
    /// By the token's digest. It is dropped with the keys, so no token outlasts the key that signed it.
    verified: Mutex<HashMap<String, Arc<Claims>>>,
}

struct Key {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    material: DecodingKey,
}

/// A key as it is published. jsonwebtoken's own type would let one unknown key spoil the set.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Jwk {
    kty: String,
    crv: Option<String>,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    key_ops: Option<Vec<String>>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

impl KeySet {
    /// Keys that cannot check a signature are left out.
    pub(super) fn new(published: Vec<Value>) -> Self {
        let keys = published.into_iter().filter_map(|key| Key::of(serde_json::from_value(key).ok()?));
        Self { keys: keys.take(MAX_KEYS).collect(), verified: Mutex::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn verified(&self, digest: &str) -> Option<Arc<Claims>> {
        self.verified.lock().get(digest).cloned()
    }

    pub(super) fn verify(&self, token: &str, settings: &HttpOAuth) -> Result<Arc<Claims>, TokenError> {
        let header = read_header(token)?;
        for key in self.keys.iter().filter(|key| key.may_have_signed(&header)) {
            match Claims::decode(token, &key.material, header.alg, settings) {
                Err(TokenError::UnknownSigner) => {}
                outcome => return Ok(self.remember(token, outcome?)),
            }
        }
        Err(TokenError::UnknownSigner)
    }

    fn remember(&self, token: &str, claims: Claims) -> Arc<Claims> {
        let claims = Arc::new(claims);
        let mut verified = self.verified.lock();
        if verified.len() >= MAX_VERIFIED {
            verified.clear();
        }
        verified.insert(digest(token), claims.clone());
        claims
    }
}

fn read_header(token: &str) -> Result<Header, TokenError> {
    if token.len() > MAX_TOKEN {
        return Err(TokenError::TooLong(MAX_TOKEN >> 10));
    }
    if token.split('.').count() != 3 {
        return Err(TokenError::NotAJwt);
    }
    let header = jsonwebtoken::decode_header(token).ok();
    let header = header.filter(|header| ALGORITHMS.contains(&header.alg)).ok_or(TokenError::Algorithm)?;

    // Most issuers say only `JWT`. One that names a kind, such as `logout+jwt`, must name that of RFC 9068.
    let kind = header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
    if kind.ends_with("+jwt") && kind.trim_start_matches("application/") != "at+jwt" {
        return Err(TokenError::OtherKind);
    }
    Ok(header)
}

impl Key {
    fn of(jwk: Jwk) -> Option<Self> {
        let is_for_signatures = jwk.purpose.is_none_or(|purpose| purpose == "sig")
            && jwk.key_ops.is_none_or(|operations| operations.iter().any(|name| name == "verify"));
        if !is_for_signatures {
            return None;
        }

        let (algorithms, material) = match (jwk.kty.as_str(), jwk.crv.as_deref()) {
            ("RSA", _) => (RSA_ALGORITHMS, DecodingKey::from_rsa_raw_components(&number(&jwk.n?)?, &number(&jwk.e?)?)),
            ("EC", Some("P-256")) => (&[ES256][..], DecodingKey::from_ec_components(&jwk.x?, &jwk.y?).ok()?),
            ("EC", Some("P-384")) => (&[ES384][..], DecodingKey::from_ec_components(&jwk.x?, &jwk.y?).ok()?),
            ("OKP", Some("Ed25519")) => (&[EdDSA][..], DecodingKey::from_ed_components(&jwk.x?).ok()?),
            _ => return None,
        };
        let algorithms = match jwk.alg {
            Some(name) => vec![name.parse().ok().filter(|named| algorithms.contains(named))?],
            None => algorithms.into(),
        };
        Some(Self { id: jwk.kid, algorithms, material })
    }

    fn may_have_signed(&self, header: &Header) -> bool {
        self.algorithms.contains(&header.alg) && (self.id.is_none() || header.kid.is_none() || self.id == header.kid)
    }
}

/// Some issuers pad the text, or put a zero byte in front, as Java's integers do.
fn number(text: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()?;
    Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect())
}

#[cfg(test)]
mod tests {
    use clotho_shared::access::Expiry;

    use super::*;

    /// Limit: That issuer's signing keys; tokens remembered as verified
    #[test]
    fn the_cache_of_verified_tokens_starts_over_once_it_has_4096() {
        let keys = KeySet::default();
        let remember = |token: usize| {
            let claims = Claims { subject: token.to_string(), scopes: Vec::new(), expires: Expiry::at(0.0) };
            keys.remember(&token.to_string(), claims);
        };
        let is_known = |token: usize| keys.verified(&digest(token.to_string())).is_some();

        (0..4096).for_each(remember);
        assert!((0..4096).all(is_known));

        remember(4096);
        assert_eq!([0, 4096].map(is_known), [false, true]);
    }
}
