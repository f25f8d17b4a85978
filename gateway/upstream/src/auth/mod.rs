//! Credentials for remote servers: fixed tokens, OAuth logins, and where both are kept.

mod assertion;
pub(crate) mod challenge;
mod clock;
mod credential;
mod discovery;
mod documents;
pub(crate) mod dpop;
mod flow;
mod issuer;
mod key_formats;
#[cfg(feature = "keyring")]
mod keyring;
mod lenient_client;
mod login;
mod metadata_client;
mod record;
mod registration;
mod secrets;
mod signing_key;
mod vault;
mod vendors;

pub use credential::{Credential, TokenProvider};
pub use documents::read_metadata;
pub use flow::PendingLogin;
pub use login::{Login, LoginSettings, Shutdown};
pub use secrets::Secrets;
pub use vault::Vault;

pub use crate::error::AuthError;
