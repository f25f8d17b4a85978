//! Requests that edit the client's file of servers: the user's config, or the one that `--mcp-config` names.

use serde::{Deserialize, Serialize};

use crate::Secret;

#[derive(Debug, Serialize, Deserialize)]
pub struct AddServer {
    pub name: String,
    pub target: ServerTarget,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerTarget {
    /// `line` is split into words as a shell would split it.
    Command {
        line: Secret,
        env: Vec<(String, Secret)>,
        sandbox: bool,
    },
    Url {
        url: Secret,
        headers: Vec<(String, Secret)>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AddedServer {
    pub name: String,
    /// The names under which secrets were stored.
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RemoveServer {
    pub name: String,
}

/// What a removed server leaves behind.
#[derive(Debug, Serialize, Deserialize)]
pub struct Leftovers {
    pub has_login: bool,
    /// The stored secrets that nothing uses now.
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EnableServer {
    pub name: String,
    pub enabled: bool,
}

/// Answers [`LoginStep::NeedsClient`](super::LoginStep::NeedsClient).
#[derive(Debug, Serialize, Deserialize)]
pub struct SetUpLogin {
    pub server: String,
    pub method: LoginMethod,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginMethod {
    Token(Secret),
    DeviceApp {
        client_id: String,
    },
    /// The secret is empty if the app has none.
    BrowserApp {
        client_id: String,
        client_secret: Secret,
    },
}
