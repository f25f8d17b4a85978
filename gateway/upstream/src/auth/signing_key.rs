//! A private key that signs JWTs. jsonwebtoken would parse the key again for each one, and reads fewer forms of key.

use anyhow::{Context, Result, bail};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, RsaEncoding, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clotho_shared::text::one_line;
use serde_json::Value;

/// Each curve by its name in a JWK, with its algorithm.
pub(super) const CURVES: [(&str, &str, &EcdsaSigningAlgorithm); 3] = [
    ("P-256", "ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
    ("P-384", "ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
    ("P-521", "ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
];
const RSA_ALGORITHMS: [(&str, &dyn RsaEncoding); 6] = [
    ("RS256", &signature::RSA_PKCS1_SHA256),
    ("RS384", &signature::RSA_PKCS1_SHA384),
    ("RS512", &signature::RSA_PKCS1_SHA512),
    ("PS256", &signature::RSA_PSS_SHA256),
    ("PS384", &signature::RSA_PSS_SHA384),
    ("PS512", &signature::RSA_PSS_SHA512),
];

pub(super) enum KeyPair {
    Rsa(RsaKeyPair),
    Ecdsa { pair: EcdsaKeyPair, algorithm: &'static str },
    Ed25519(Ed25519KeyPair),
}

pub(super) struct SigningKey {
    pair: KeyPair,
    algorithm: &'static str,
}

impl KeyPair {
    /// Those that it can sign with, the usual one first.
    fn algorithms(&self) -> Vec<&'static str> {
        match self {
            Self::Rsa(_) => RSA_ALGORITHMS.map(|(name, _)| name).into(),
            Self::Ecdsa { algorithm, .. } => vec![algorithm],
            Self::Ed25519(_) => vec!["EdDSA", "Ed25519"],
        }
    }
}

impl SigningKey {
    pub(super) fn new(pair: KeyPair, algorithm: Option<&str>) -> Result<Self> {
        let possible = pair.algorithms();
        let wanted = algorithm.unwrap_or(possible[0]).trim();
        let Some(algorithm) = possible.iter().find(|name| name.eq_ignore_ascii_case(wanted)) else {
            bail!("it cannot sign with {}; set `signing_algorithm` to {}", one_line(wanted, 20), possible.join(" or "));
        };
        Ok(Self { pair, algorithm })
    }

    /// A JWT with these claims. `alg` is added to its header.
    pub(super) fn sign(&self, mut header: Value, claims: &Value) -> Result<String> {
        header["alg"] = self.algorithm.into();
        let message = format!("{}.{}", base64url(header.to_string()), base64url(claims.to_string()));
        let signature = self.signature(message.as_bytes()).context("cannot sign with the key")?;
        Ok(format!("{message}.{signature}"))
    }

    fn signature(&self, message: &[u8]) -> Option<String> {
        let random = SystemRandom::new();
        match &self.pair {
            KeyPair::Rsa(pair) => {
                let (_, padding) = RSA_ALGORITHMS.into_iter().find(|(name, _)| *name == self.algorithm)?;
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &random, message, &mut signature).ok()?;
                Some(base64url(signature))
            }
            KeyPair::Ecdsa { pair, .. } => pair.sign(&random, message).ok().map(base64url),
            KeyPair::Ed25519(pair) => pair.try_sign(message).ok().map(base64url),
        }
    }
}

pub(super) fn base64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
