//! Credentials for remote servers: fixed tokens, OAuth logins, and where both are kept.

mod credential;
mod discovery;
mod documents;
mod flow;
mod issuer;
#[cfg(feature = "keyring")]
mod keyring;
mod login;
mod metadata_client;
mod record;
mod registration;
mod secrets;
mod vault;
mod vendors;

pub use credential::{Credential, TokenProvider};
pub use documents::read_metadata;
pub use flow::PendingLogin;
pub use login::{Login, LoginSettings, Shutdown};
pub use secrets::Secrets;
pub use vault::Vault;

pub use crate::error::AuthError;
