//! Requests about logins and secrets.

use serde::{Deserialize, Serialize};

use super::ServerStatus;
use crate::Secret;

#[derive(Debug, Serialize, Deserialize)]
pub struct BeginLogin {
    pub server: String,
    /// Where the client listens for the browser's return.
    pub redirect_uri: String,
    pub device: bool,
}

/// What the user must do next.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum LoginStep {
    /// Open `url`. The browser comes back to `redirect_uri`, which the config may have fixed.
    Browser { url: String, redirect_uri: String, scopes: Vec<String> },
    /// Enter `user_code` at `url`.
    Device { url: String, user_code: String, scopes: Vec<String> },
    /// The issuer registers no clients, and none is configured.
    NeedsClient { issuer: String, server_url: String, has_device_flow: bool },
    /// The login needs nothing from the user.
    Unattended,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FinishLogin {
    pub server: String,
    /// The address that the browser came back to, after [`LoginStep::Browser`].
    pub callback_url: Option<Secret>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedIn {
    pub server: ServerStatus,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Logout {
    pub server: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum LoggedOut {
    NoLogin,
    Revoked,
    /// Deleted here, but the issuer still honours it.
    Deleted {
        reason: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum ChangeSecrets {
    /// Only list them.
    Nothing,
    Set {
        name: String,
        value: Secret,
    },
    Remove {
        name: String,
    },
}

/// Asks under which names these values can be stored without replacing a different one.
#[derive(Debug, Serialize, Deserialize)]
pub struct NameSecrets {
    /// Each value, with the name that is preferred for it.
    #[serde(rename = "wishes")]
    pub proposals: Vec<(String, Secret)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretNames {
    pub names: Vec<String>,
}
