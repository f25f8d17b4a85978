//! Credentials for remote servers: fixed tokens, OAuth logins, and where both are kept.

mod credential;
mod discovery;
mod flow;
mod issuer;
mod login;
mod record;
mod secrets;
mod vault;

use clotho_gateway_base::error::{Describe, Remedy, display_with_remedy};
pub use credential::{Credential, TokenSupply};
pub use flow::PendingLogin;
pub use login::{Login, LoginSettings, Shutdown};
pub use secrets::Secrets;
pub use vault::Vault;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AuthError {
    NeedsLogin {
        server: String,
        reason: String,
    },
    NeedsScope {
        server: String,
        scope: String,
    },
    /// It says which token.
    TokenRefused(String),
    /// The login may well be fine: the issuer, the keyring or the disk is not.
    Unavailable(String),
}

impl Describe for AuthError {
    fn cause(&self) -> String {
        match self {
            Self::NeedsLogin { reason, .. } | Self::Unavailable(reason) => reason.clone(),
            Self::NeedsScope { scope, .. } => format!("this needs the scope `{scope}`, which the login lacks"),
            Self::TokenRefused(token) => format!("the server refused {token}; it may have expired, so replace it"),
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NeedsLogin { server, .. } => Some(Remedy::LogIn { server: server.clone() }),
            Self::NeedsScope { server, .. } => Some(Remedy::AddScope { server: server.clone() }),
            Self::TokenRefused(_) | Self::Unavailable(_) => None,
        }
    }
}

display_with_remedy!(AuthError);

impl std::error::Error for AuthError {}

impl From<anyhow::Error> for AuthError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }
}
