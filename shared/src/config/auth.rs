//! The `auth` key of a server's entry.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Secret;
use crate::variables::check_names_a_variable;

/// The parameters that bind a login to this client and this server. `request` and `request_uri` can replace any other.
const RESERVED_PARAMS: [&str; 11] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "dpop_jkt",
    "redirect_uri",
    "request",
    "request_uri",
    "resource",
    "response_type",
    "scope",
    "state",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Auth {
    Token(TokenSource),
    Oauth(Box<OAuth>),
    /// No credential is configured; the same as leaving `auth` out.
    None,
}

/// Where a fixed bearer token comes from. Exactly one is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TokenSource {
    pub token_env: Option<String>,
    pub token_file: Option<String>,
    /// A program and its arguments. It prints the token.
    pub token_command: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuth {
    /// When absent or empty, those that the server asks for.
    pub scopes: Vec<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub client_secret_env: Option<String>,
    /// The client's private key, as PEM or as a JWK, for `private_key_jwt` in place of a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key_file: Option<String>,
    /// The `kid` under which the issuer knows that key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// Such as `PS256`. By default it follows from the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_algorithm: Option<String>,
    #[serde(skip_serializing_if = "AssertionAudience::is_default")]
    pub assertion_audience: AssertionAudience,
    /// Whether a new login is bound to a key with DPoP. By default it is if the server requires that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dpop: Option<bool>,
    /// The URL of a client ID metadata document, for issuers that take one.
    pub client_metadata_url: Option<String>,
    /// The loopback URL that the client was registered with.
    pub redirect_uri: Option<String>,
    /// Sent in place of the server's own resource indicator; `""` sends none.
    pub resource: Option<String>,
    pub flow: Flow,
    /// More parameters for the authorization address; `""` leaves out one that is sent by default.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub authorize_params: BTreeMap<String, String>,
    /// An issuer that is accepted although the server gives its issuer another name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_issuer: Option<String>,
    /// Log in although the issuer does not say that it checks PKCE.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub assume_pkce: bool,
    /// Look for the issuer also under host names that have a private address.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private_issuer: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    #[default]
    Code,
    Device,
    ClientCredentials,
}

/// Whom a JWT that is signed with the client's private key is addressed to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AssertionAudience {
    #[default]
    Issuer,
    Endpoint,
}

impl AssertionAudience {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl TokenSource {
    fn given_count(&self) -> usize {
        let has_command = self.token_command.as_ref().is_some_and(|words| !words.is_empty());
        usize::from(self.token_env.is_some()) + usize::from(self.token_file.is_some()) + usize::from(has_command)
    }
}

impl OAuth {
    /// People paste the key where its path belongs, and a path is printed in errors.
    pub fn check_key_path(path: &str) -> Result<(), String> {
        let is_base64_der = path.starts_with('M') && path.len() >= 64 && !path.contains('.');
        if is_base64_der || path.contains("-----") || path.trim_start().starts_with('{') {
            return Err("`private_key_file` takes a path, not the key; store the key with `clotho secret set NAME`, and set `private_key_env`".into());
        }
        Ok(())
    }

    fn check_key(&self) -> Result<(), String> {
        let sources = [self.private_key.is_some(), self.private_key_env.is_some(), self.private_key_file.is_some()];
        let has_secret = self.client_secret.is_some() || self.client_secret_env.is_some();
        let has_client = self.client_id.is_some() || self.client_metadata_url.is_some();
        let problem = match sources.into_iter().filter(|is_given| *is_given).count() {
            0 => return Ok(()),
            2.. => "`auth` takes only one of `private_key`, `private_key_env` and `private_key_file`",
            _ if has_secret => "`auth` has both a client secret and a private key; keep one",
            _ if !has_client => "a private key needs the `client_id` that it is registered for",
            _ => return self.private_key_file.as_deref().map_or(Ok(()), Self::check_key_path),
        };
        Err(problem.into())
    }

    fn check(&self) -> Result<(), String> {
        self.check_key()?;
        if self.flow == Flow::ClientCredentials && self.client_id.is_none() {
            return Err("the client_credentials flow needs a `client_id`".into());
        }

        let is_reserved = |name: &&String| RESERVED_PARAMS.contains(&name.trim().to_ascii_lowercase().as_str());
        let Some(name) = self.authorize_params.keys().find(is_reserved) else { return Ok(()) };
        let remedy = match name.as_str() {
            "scope" => "set `scopes` in `auth` instead",
            "client_id" | "redirect_uri" | "resource" => "set it in `auth` itself",
            _ => "remove it",
        };
        Err(format!("`authorize_params` cannot set `{name}`, which protects the login; {remedy}"))
    }
}

impl Auth {
    /// As it is written.
    pub fn private_key_file(&self) -> Option<String> {
        let Self::Oauth(oauth) = self else { return None };
        oauth.private_key_file.clone()
    }

    pub(super) fn private_key(&self) -> Option<&str> {
        let Self::Oauth(oauth) = self else { return None };
        oauth.private_key.as_ref().map(Secret::expose)
    }

    /// The variable that holds the token, the client secret or the private key.
    pub(super) fn variable(&self) -> Option<&String> {
        match self {
            Self::Token(source) => source.token_env.as_ref(),
            Self::Oauth(oauth) => oauth.client_secret_env.as_ref().or(oauth.private_key_env.as_ref()),
            Self::None => None,
        }
    }

    /// The values in which variables are expanded.
    pub(super) fn templates(&self) -> Vec<&str> {
        match self {
            Self::Token(source) => {
                source.token_file.iter().chain(source.token_command.iter().flatten()).map(String::as_str).collect()
            }
            Self::Oauth(oauth) => {
                let texts = [&oauth.client_id, &oauth.private_key_file, &oauth.key_id].into_iter().flatten();
                let secrets = [&oauth.client_secret, &oauth.private_key].into_iter().flatten();
                texts.map(String::as_str).chain(secrets.map(Secret::expose)).collect()
            }
            Self::None => Vec::new(),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(name) = self.variable() {
            let key = match self {
                Self::Oauth(oauth) if oauth.client_secret_env.is_some() => "client_secret_env",
                Self::Oauth(_) => "private_key_env",
                _ => "token_env",
            };
            check_names_a_variable(key, name)?;
        }

        match self {
            Self::Token(source) if source.given_count() != 1 => {
                Err("`auth` needs exactly one of `token_env`, `token_file` and `token_command`".into())
            }
            Self::Oauth(oauth) => oauth.check(),
            _ => Ok(()),
        }
    }
}
