//! One server's entry, as written: no variable in it is expanded yet.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Auth, OAuth, Plugin, Sandbox, SandboxLimits, ToolShape};
use crate::variables::{is_built_in, is_credential_name, is_required_by, referenced_by};
use crate::{Secret, Selector};

const MAX_SECONDS: f64 = 365.0 * 24.0 * 3600.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerEntry {
    /// When absent, `command` means stdio, and `url` means Streamable HTTP, then SSE.
    pub transport: Option<Transport>,
    /// The program to run. `clotho` is the running executable.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, Secret>,
    /// A `.env` file with more variables for the child. Those in `env` win.
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// With `false`, the child gets only `env` and a small base such as `PATH`.
    pub inherit_env: Option<bool>,
    /// Confines the child. When absent, `mcp.sandbox` applies.
    pub sandbox: Option<Sandbox>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, Secret>,
    pub auth: Option<Auth>,
    pub enabled: Option<bool>,
    /// Goes before each tool's name, joined with `__`. The server's key by default.
    pub tool_prefix: Option<String>,
    /// Expose only these tools, by the server's own names or globs.
    pub tool_filter: Option<Vec<Selector>>,
    /// A new description or fixed arguments for some tools, by the server's own names.
    pub tools: BTreeMap<String, ToolShape>,
    /// Seconds to connect: 120 for stdio and 10 for a remote server by default.
    pub timeout: Option<f64>,
    /// Seconds for one call, 600 by default. Progress extends it.
    pub call_timeout: Option<f64>,
    /// Start on first use, listing tools from the cache until then.
    pub lazy: bool,
    /// Stop after this many seconds without a call.
    pub idle_timeout: Option<f64>,
    /// Who shares one connection.
    pub scope: Option<Scope>,
    /// A turn or workflow that was granted this server fails without it.
    pub required: bool,
    /// What happens when a tool's definition changes.
    pub pin: Pin,
    /// Use only these MCP protocol versions, instead of detecting what the server supports.
    pub era: Option<Era>,
    /// With `false`, the server is not told that its MCP Apps can be shown, so it answers in text alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apps: Option<bool>,
    /// Set for an entry that comes from `plugins`.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub plugin: Option<Plugin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio,
    #[serde(alias = "http", alias = "streamable-http", alias = "streamablehttp")]
    StreamableHttp,
    Sse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Era {
    /// MCP up to 2025-11-25.
    Initialize,
    /// MCP from 2026-07-28.
    Stateless,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Every session. It runs in `~` and gets no roots.
    Shared,
    /// The sessions in one folder, which is its root.
    Project,
    /// One session.
    Session,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    #[default]
    Warn,
    Hold,
    Off,
}

impl ServerEntry {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// The transport to try first.
    pub fn first_transport(&self) -> Transport {
        match self.transport {
            Some(transport) => transport,
            None if self.command.is_some() || self.plugin.is_some() => Transport::Stdio,
            None => Transport::StreamableHttp,
        }
    }

    pub fn connect_timeout(&self) -> Duration {
        let default = if self.first_transport() == Transport::Stdio { 120.0 } else { 10.0 };
        Duration::from_secs_f64(self.timeout.unwrap_or(default))
    }

    pub fn call_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.call_timeout.unwrap_or(600.0))
    }

    pub fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout.map(Duration::from_secs_f64)
    }

    /// The entry as a user would write it: without the keys that are at their defaults.
    pub fn to_json(&self) -> Value {
        fn prune(value: &mut Value, defaults: &Value) {
            let Some(members) = value.as_object_mut() else { return };
            members.retain(|key, member| !member.is_null() && *member != defaults[key]);
        }
        let mut written = json!(self);
        prune(&mut written["auth"], &json!(OAuth::default()));
        prune(&mut written, &json!(Self::default()));
        written
    }

    /// Every variable that this entry reads.
    pub fn variables(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.templates().into_iter().flat_map(referenced_by).chain(self.auth_variable().cloned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether the user must set this variable for the entry to work. One with a default may be left unset.
    pub fn requires(&self, variable: &str) -> bool {
        let is_in_template = || self.templates().into_iter().any(|text| is_required_by(text, variable));
        !is_built_in(variable) && (self.auth_variable().is_some_and(|name| name == variable) || is_in_template())
    }

    /// The values in which variables are expanded.
    fn templates(&self) -> Vec<&str> {
        let mut texts: Vec<&str> = Vec::new();
        let singles = [&self.command, &self.cwd, &self.env_file, &self.url];
        texts.extend(singles.into_iter().flatten().chain(&self.args).map(String::as_str));
        texts.extend(self.env.values().chain(self.headers.values()).map(Secret::expose));
        texts.extend(self.tools.values().flat_map(ToolShape::texts));
        texts.extend(self.auth.iter().flat_map(Auth::templates));
        texts
            .extend(self.sandbox.iter().filter_map(Sandbox::limits).flat_map(SandboxLimits::paths).map(String::as_str));
        texts
    }

    /// The variables that hold this entry's credentials, which other servers must not inherit.
    pub fn credential_variables(&self) -> Vec<String> {
        let labelled = self.env.iter().chain(&self.headers).filter(|(name, _)| is_credential_name(name));
        let labelled = labelled.flat_map(|(_, value)| referenced_by(value.expose()));
        // `KEY_FILE=$HOME/key` must not cost every other server its HOME.
        let labelled = labelled.filter(|name| !matches!(name.as_str(), "HOME" | "USER" | "PATH" | "TMPDIR"));
        let named = self.variables().into_iter().filter(|name| is_credential_name(name));
        let of_key = self.auth.iter().filter_map(Auth::private_key).flat_map(referenced_by);
        named.chain(labelled).chain(of_key).chain(self.auth_variable().cloned()).collect()
    }

    fn auth_variable(&self) -> Option<&String> {
        self.auth.as_ref()?.variable()
    }

    /// Finds the errors that do not depend on any variable's value.
    pub fn check(&self) -> Result<(), String> {
        self.check_target()?;
        self.check_timeouts()?;
        self.sandbox.as_ref().map_or(Ok(()), Sandbox::check)?;
        self.check_auth()
    }

    fn check_target(&self) -> Result<(), String> {
        let is_given = |value: &Option<String>| value.as_ref().is_some_and(|text| !text.trim().is_empty());
        match (self.transport, is_given(&self.command), is_given(&self.url)) {
            (None, false, false) => Err("give it a `command` to run or a `url` to connect to".into()),
            (None, true, true) => Err("it has both a `command` and a `url`; keep one".into()),
            (Some(Transport::Stdio), false, _) => Err("a stdio server needs a `command`".into()),
            (Some(Transport::StreamableHttp | Transport::Sse), _, false) => Err("a remote server needs a `url`".into()),
            _ => Ok(()),
        }
    }

    fn check_timeouts(&self) -> Result<(), String> {
        let timeouts =
            [("timeout", self.timeout), ("call_timeout", self.call_timeout), ("idle_timeout", self.idle_timeout)];
        for (key, seconds) in timeouts {
            if seconds.is_some_and(|seconds| seconds <= 0.0 || seconds > MAX_SECONDS) {
                return Err(format!("`{key}` must be a number of seconds above 0, and at most a year"));
            }
        }
        Ok(())
    }

    fn check_auth(&self) -> Result<(), String> {
        match &self.auth {
            None | Some(Auth::None) => Ok(()),
            Some(_) if self.first_transport() == Transport::Stdio => {
                Err("`auth` is for remote servers; give a stdio server its token in `env`".into())
            }
            Some(auth) => auth.check(),
        }
    }
}

pub fn check_server_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        Err("a server's name must be printable text; rename it".into())
    } else if name.contains("__") {
        Err("a server's name cannot contain `__`, which joins it to its tools' names; rename it".into())
    } else {
        Ok(())
    }
}
