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
mod price;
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

mod home;
mod secret;
mod selector;
mod thinking;
mod visible;

use std::collections::HashSet;

pub use home::Home;
pub use rules::CallPattern;
pub use secret::Secret;
pub use selector::{Selector, ToolIdentity};
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use thinking::Thinking;
pub use visible::visible;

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

/// Each property of an object's JSON Schema: its name, its own schema, and whether it is required.
pub fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value, bool)> {
    let required: HashSet<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(move |(name, property)| (name, property, required.contains(name.as_str())))
}

/// How `clotho daemon` runs.
#[derive(Debug, Clone, clap::Args)]
pub struct DaemonOptions {
    /// Also serve MCP over HTTP, at /mcp on this address or loopback port
    #[arg(long, value_name = "ADDR")]
    pub http: Option<config::ListenAddress>,
    /// Do not require a bearer token over HTTP; allowed only on loopback
    #[arg(long)]
    pub http_no_auth: bool,
    /// A client started it, and it must outlive that client's terminal
    #[arg(long, hide = true)]
    pub detached: bool,
    /// Serve only the socket on stdin, and end with it
    #[arg(long, hide = true)]
    pub private: bool,
}
