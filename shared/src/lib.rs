//! What the daemon and its clients agree on: the config model, paths and wire types.
//!
//! This crate is internal to clotho. Programs use `clotho-gateway`.

pub mod access;
pub mod backlog;
pub mod blocking;
pub mod bundle;
pub mod bundle_agent;
pub mod call_title;
pub mod config;
pub mod dotenv;
pub mod files;
pub mod gateway_log;
pub mod http_url;
pub mod installed_bundle;
pub mod jobs;
pub mod json;
pub mod json_output;
pub mod lines;
pub mod permissions;
pub mod profiles;
pub mod rpc;
pub mod rules;
pub mod secret_users;
pub mod sensitive_files;
pub mod service;
pub mod skills;
pub mod text;
pub mod toolsets;
pub mod traces;
pub mod variables;
pub mod wire;
pub mod yaml;

mod daemon_options;
mod glob;
mod home;
mod secret;
mod selector;
mod values;

pub use daemon_options::DaemonOptions;
pub use home::Home;
pub use profiles::Thinking;
pub use rules::CallPattern;
pub use secret::Secret;
pub use selector::{Selector, ToolIdentity};
use sha2::{Digest, Sha256};
pub use text::visible;
pub use values::{properties_of, texts_in};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A mistake in what the user typed or wrote, as opposed to work that failed. It exits with 2.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Returns early with a [`UsageError`].
#[macro_export]
macro_rules! bail_usage {
    ($($message:tt)*) => { return Err($crate::UsageError(format!($($message)*)).into()) };
}

/// SHA-256 in hex. It is the same in every release, so it may be stored.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// 32 hex digits that nobody can guess.
pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
