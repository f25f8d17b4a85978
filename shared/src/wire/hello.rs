//! How a client introduces itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::SessionOptions;
use crate::Secret;
use crate::variables::Environment;

/// The first line on the socket. It only ever gains optional keys, so any version can replace any other.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub protocol: Protocol,
    pub cwd: PathBuf,
    #[serde(default)]
    pub env: Environment,
    #[serde(default)]
    pub options: SessionOptions,
    /// From [`crate::Home::socket_key`]. Without it, a client can only learn the daemon's version and stop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Secret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Acp,
    Mcp,
}
