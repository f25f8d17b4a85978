//! Credentials for remote servers: fixed tokens, OAuth logins, and where both are kept.

mod credential;
mod discovery;
mod flow;
mod issuer;
mod login;
mod record;
mod secrets;
mod vault;

use clotho_shared::text::quoted;

pub(crate) use credential::{Credential, TokenSupply};
pub(crate) use flow::PendingLogin;
pub(crate) use login::{Login, LoginSettings};
pub(crate) use secrets::Secrets;
pub(crate) use vault::Vault;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AuthFault {
    /// Only a person can mend it.
    #[error("{reason}; run /mcp auth {}", quoted(server))]
    NeedsLogin { server: String, reason: String },
    #[error("this needs the scope `{scope}`, which the login lacks; run /mcp auth {} to add it", quoted(server))]
    NeedsScope { server: String, scope: String },
    #[error("the server refused {0}; it may have expired, so replace it")]
    TokenRefused(String),
    /// The login may well be fine: the issuer, the keyring or the disk is not.
    #[error("{0}")]
    Unavailable(String),
}

impl From<anyhow::Error> for AuthFault {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }
}
