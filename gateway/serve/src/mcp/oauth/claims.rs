//! What a signed token says, and why one is refused.

use clotho_shared::access::Expiry;
use clotho_shared::config::HttpOAuth;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

/// In bytes. It is OpenID Connect's limit.
const MAX_SUBJECT: usize = 255;

pub(crate) struct Claims {
    pub(crate) subject: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) expires: Expiry,
}

/// No message quotes the token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("the token is unknown here, and is not a JWT; the issuer must sign JWT access tokens for this resource")]
    NotAJwt,
    #[error("the token is longer than the limit of {0} KiB; have the issuer put fewer claims in it")]
    TooLong(usize),
    #[error("the token's `sub` is longer than the limit of {MAX_SUBJECT} bytes; have the issuer give a shorter one")]
    LongSubject,
    #[error("the token is not signed with RSA, ES256, ES384 or EdDSA; have the issuer use one of them")]
    Algorithm,
    #[error("none of the issuer's keys has signed the token; log in again")]
    UnknownSigner,
    #[error("the token is of another kind, such as an ID token; send the access token")]
    OtherKind,
    #[error("the issuer's keys cannot be fetched, so the token cannot be checked; try again later")]
    IssuerUnavailable,
    #[error("the token is malformed; log in again")]
    Malformed,
    #[error("the token has no valid `{0}`; have the issuer put one in its access tokens")]
    Claim(String),
    #[error("the token's `iss` is not {0}; log in there")]
    Issuer(String),
    #[error("the token is for another resource: its `aud` lacks {0}; have the issuer add it, or set `audience`")]
    Audience(String),
    #[error("the token has expired; refresh it, or log in again")]
    Expired,
    #[error("the token is not valid yet; check the clocks of the issuer and of this endpoint")]
    Early,
    #[error("the token is bound to a key by `cnf`, and only bearer tokens are accepted; turn DPoP off for this client")]
    Bound,
}

impl Claims {
    /// Checks the signature and the claims. The library allows 60 s for clocks that differ, which is wanted only for
    /// `nbf`, so `expires` is for the caller to check on each use.
    pub(super) fn decode(
        token: &str,
        key: &DecodingKey,
        algorithm: Algorithm,
        settings: &HttpOAuth,
    ) -> Result<Self, TokenError> {
        let mut validation = Validation::new(algorithm);
        // Unless it is required, a claim that is absent is not checked at all.
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.set_issuer(&settings.issuer.spellings());
        validation.set_audience(&settings.audiences());
        validation.validate_nbf = true;

        let decoded = jsonwebtoken::decode(token, key, &validation).map_err(|error| match error.into_kind() {
            ErrorKind::InvalidSignature => TokenError::UnknownSigner,
            ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => TokenError::Claim(name),
            ErrorKind::InvalidIssuer => TokenError::Issuer(settings.issuer.to_string()),
            ErrorKind::InvalidAudience => TokenError::Audience(settings.resource.to_string()),
            ErrorKind::ExpiredSignature => TokenError::Expired,
            ErrorKind::ImmatureSignature => TokenError::Early,
            _ => TokenError::Malformed,
        })?;
        Self::read(&decoded.claims)
    }

    fn read(claims: &Value) -> Result<Self, TokenError> {
        if !claims["cnf"].is_null() {
            return Err(TokenError::Bound);
        }
        // This is how Keycloak and Cognito mark an ID token, which may well have the right audience.
        if claims["typ"] == "ID" || claims["token_use"] == "id" {
            return Err(TokenError::OtherKind);
        }
        let subject = match &claims["sub"] {
            Value::String(text) if text.len() > MAX_SUBJECT => return Err(TokenError::LongSubject),
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Number(number) if !number.is_f64() => number.to_string(),
            _ => return Err(TokenError::Claim("sub".into())),
        };
        let expires = claims["exp"].as_f64().ok_or_else(|| TokenError::Claim("exp".into()))?;
        let scopes = [&claims["scope"], &claims["scp"]].into_iter().flat_map(words).map(Into::into).collect();
        Ok(Self { subject, scopes, expires: Expiry::at(expires) })
    }
}

/// A token that has expired, or is another issuer's, is not worth a fetch of the keys. Its signature has not been
/// checked, so its claims can only refuse it.
pub(super) fn refuse_whatever_the_key(token: &str, settings: &HttpOAuth) -> Result<(), TokenError> {
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| TokenError::Malformed)?;
    if !settings.issuer.spellings().iter().any(|name| claims["iss"] == *name) {
        return Err(TokenError::Issuer(settings.issuer.to_string()));
    }
    if Claims::read(&claims)?.expires.has_passed() {
        return Err(TokenError::Expired);
    }
    Ok(())
}

/// The strings of a list, or the words of a string.
fn words(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::String(text) => text.split(' ').collect(),
        _ => Vec::new(),
    }
}
