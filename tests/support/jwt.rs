//! An issuer on loopback that publishes keys, and tokens that they sign.

use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use aws_lc_rs::rsa::{KeyPair as RsaPair, KeySize};
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use aws_lc_rs::{hmac, rand};
use base64::prelude::*;
use serde_json::{Value, json};

use super::merged;
use super::web::{Web, json_response};

pub(crate) const RESOURCE: &str = "https://tools.invalid/mcp";

pub(crate) enum Key {
    Rsa(RsaPair),
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    pub(crate) fn new(algorithm: &str) -> Self {
        match algorithm {
            "ES256" => Self::P256(EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()),
            "ES384" => Self::P384(EcdsaKeyPair::generate(&signature::ECDSA_P384_SHA384_FIXED_SIGNING).unwrap()),
            "EdDSA" => Self::Ed25519(Ed25519KeyPair::generate().unwrap()),
            _ => Self::Rsa(RsaPair::generate(KeySize::Rsa2048).unwrap()),
        }
    }

    /// Its public part, with these further members.
    pub(crate) fn jwk(&self, more: Value) -> Value {
        let point = |curve| {
            let (x, y) = self.public()[1..].split_at(self.public().len() / 2);
            json!({"kty": "EC", "crv": curve, "x": encode(x), "y": encode(y)})
        };
        let jwk = match self {
            Self::Rsa(pair) => {
                let modulus = pair.public_key().modulus().big_endian_without_leading_zero();
                json!({"kty": "RSA", "n": encode(modulus), "e": "AQAB"})
            }
            Self::P256(_) => point("P-256"),
            Self::P384(_) => point("P-384"),
            Self::Ed25519(_) => json!({"kty": "OKP", "crv": "Ed25519", "x": encode(self.public())}),
        };
        merged(jwk, more)
    }

    /// For `HS256`, the secret is the public key.
    pub(crate) fn sign(&self, header: Value, claims: &Value) -> String {
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let bytes = message.as_bytes();
        let random = rand::SystemRandom::new();
        let signature = match (self, header["alg"].as_str().unwrap()) {
            (_, "none") => String::new(),
            (_, "HS256") => encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.public()), bytes)),
            (Self::Rsa(pair), algorithm) => {
                let padding =
                    if algorithm == "PS256" { &signature::RSA_PSS_SHA256 } else { &signature::RSA_PKCS1_SHA256 };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &random, bytes, &mut signature).unwrap();
                encode(signature)
            }
            (Self::P256(pair) | Self::P384(pair), _) => encode(pair.sign(&random, bytes).unwrap()),
            (Self::Ed25519(pair), _) => encode(pair.sign(bytes)),
        };
        format!("{message}.{signature}")
    }

    pub(crate) fn public(&self) -> &[u8] {
        match self {
            Self::Rsa(pair) => pair.public_key().as_ref(),
            Self::P256(pair) | Self::P384(pair) => pair.public_key().as_ref(),
            Self::Ed25519(pair) => pair.public_key().as_ref(),
        }
    }
}

pub(crate) struct Issuer {
    pub(crate) web: Web,
    pub(crate) name: String,
    /// An RSA key, which is published as `first`.
    pub(crate) key: Key,
    published: Arc<Mutex<Value>>,
}

impl Issuer {
    pub(crate) fn start() -> Self {
        Self::at("", "/.well-known/oauth-authorization-server")
    }

    /// One whose name ends with `path`, and which has its metadata only at `metadata_path`.
    pub(crate) fn at(path: &'static str, metadata_path: &'static str) -> Self {
        let key = Key::new("RS256");
        let published = Arc::new(Mutex::new(json!([key.jwk(json!({"kid": "first"}))])));
        let keys = published.clone();
        let web = Web::start(move |request| {
            let base = format!("http://{}", request.header("host"));
            if request.path == metadata_path {
                json_response(200, json!({"issuer": format!("{base}{path}"), "jwks_uri": format!("{base}/keys")}))
            } else if request.path == "/keys" {
                json_response(200, json!({"keys": *keys.lock().unwrap()}))
            } else {
                json_response(404, json!({}))
            }
        });
        Self { name: web.url(path), web, key, published }
    }

    pub(crate) fn publish(&self, keys: Value) {
        *self.published.lock().unwrap() = keys;
    }

    pub(crate) fn key_fetches(&self) -> usize {
        self.web.requests(|request| request.path == "/keys").len()
    }

    /// What goes under `http.oauth`.
    pub(crate) fn settings(&self, more: Value) -> Value {
        merged(json!({"issuer": self.name, "resource": RESOURCE}), more)
    }

    /// Those of a valid token, with these changes. A `null` removes one.
    pub(crate) fn claims(&self, changes: Value) -> Value {
        let mut claims = merged(json!({"iss": self.name, "aud": RESOURCE, "sub": "ada", "exp": now() + 600}), changes);
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    pub(crate) fn token(&self, changes: Value) -> String {
        self.key.sign(json!({"alg": "RS256", "kid": "first"}), &self.claims(changes))
    }
}

/// A JWT's header and claims in one object, which is empty if there is no JWT.
pub(crate) fn members_of(jwt: &str) -> Value {
    let parts = jwt.split_terminator('.').take(2).map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap());
    parts.map(|part| serde_json::from_slice(&part).unwrap()).fold(json!({}), merged)
}

/// A new P-256 key as PEM, and a piece of it to look for in what is printed.
pub(crate) fn private_key_pem() -> (String, String) {
    let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let body = BASE64_STANDARD.encode(pair.to_pkcs8v1().unwrap());
    (format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"), body[50..80].into())
}

pub(crate) fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
