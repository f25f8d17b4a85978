//! The `http` section of the config.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::HttpOAuth;

/// The MCP endpoint over HTTP.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HttpSettings {
    /// An address and port, or a port on loopback. The endpoint is off without it.
    #[schemars(with = "Option<String>")]
    pub listen: Option<ListenAddress>,
    /// Host names that clients may use, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<String>,
    /// Origins that requests may carry, besides its own.
    pub allowed_origins: Vec<String>,
    /// Seconds after which an idle session ends.
    pub session_timeout: f64,
    pub oauth: Option<Arc<HttpOAuth>>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            listen: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            session_timeout: 1800.0,
            oauth: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ListenAddress(pub SocketAddr);

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(port) = text.trim_start_matches("localhost:").parse::<u16>() {
            return Ok(Self((Ipv4Addr::LOCALHOST, port).into()));
        }
        text.parse().map(Self).map_err(|_| "expected an address like 127.0.0.1:8080, or a port")
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
