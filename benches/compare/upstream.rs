//! The servers behind a gateway, and each gateway's config for them.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::client::TOOL;
use crate::server::TOKEN;

#[derive(Clone, Copy)]
pub(crate) enum Upstream<'a> {
    /// clotho runs the first of them in a sandbox.
    Stdio {
        servers: usize,
        tools: usize,
        delay_ms: u64,
    },
    Http(&'a str),
    /// One stdio server with one tool, and this JSON as its `sandbox`.
    Sandboxed(&'a str),
}

impl Upstream<'_> {
    pub(crate) const fn with_tools(tools: usize) -> Self {
        Self::Stdio { servers: 1, tools, delay_ms: 0 }
    }

    pub(crate) fn total_tools(self) -> usize {
        match self {
            Self::Stdio { servers, tools, .. } => servers * tools,
            Self::Http(_) | Self::Sandboxed(_) => 1,
        }
    }

    /// Version 0.1 has neither a sandbox nor rules on arguments.
    pub(crate) fn first_release_config(self) -> Result<Value> {
        let entry = match self {
            Self::Stdio { tools, delay_ms, .. } => {
                json!({"command": std::env::current_exe()?, "args": stdio_args(tools, delay_ms)})
            }
            Self::Sandboxed(_) => json!({"command": std::env::current_exe()?, "args": stdio_args(1, 0)}),
            Self::Http(url) => json!({"url": url, "headers": {"Authorization": format!("Bearer {TOKEN}")}}),
        };
        let servers: Value = self.server_names().map(|name| (name, entry.clone())).collect();
        Ok(json!({"mcpServers": servers, "permissions": {"tool_overrides": {"*__delete_*": "deny"}}}))
    }

    /// The rule is matched against an argument of each call.
    pub(crate) fn clotho_config(self) -> Result<Value> {
        let mut config = self.first_release_config()?;
        config["permissions"]["tool_overrides"][format!("{TOOL}(text=forbidden*)")] = json!("deny");
        match self {
            Self::Stdio { .. } => config["mcpServers"]["s0"]["sandbox"] = json!(true),
            Self::Sandboxed(sandbox) => config["mcpServers"]["s0"]["sandbox"] = serde_json::from_str(sandbox)?,
            Self::Http(_) => {}
        }
        Ok(config)
    }

    pub(crate) fn peer_config(self, port: u16) -> Result<String> {
        let backend = match self {
            Self::Stdio { tools, delay_ms, .. } => {
                let server = std::env::current_exe()?;
                format!("transport = 'stdio'\ncommand = {server:?}\nargs = {}", stdio_args(tools, delay_ms))
            }
            Self::Sandboxed(_) => bail!("the peer has no sandbox"),
            Self::Http(url) => format!("transport = 'http'\nurl = '{url}'\nbearer_token = '{TOKEN}'"),
        };

        let mut config =
            format!("[proxy]\nname = 'peer'\nseparator = '__'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n");
        for name in self.server_names() {
            config += &format!("[[backends]]\nname = '{name}'\n{backend}\n");
        }
        Ok(config)
    }

    fn server_names(self) -> impl Iterator<Item = String> {
        let count = match self {
            Self::Stdio { servers, .. } => servers,
            Self::Http(_) | Self::Sandboxed(_) => 1,
        };
        (0..count).map(|number| format!("s{number}"))
    }
}

/// The arguments that make this executable act as a stdio server.
fn stdio_args(tools: usize, delay_ms: u64) -> Value {
    json!(["stdio", tools.to_string(), delay_ms.to_string()])
}
