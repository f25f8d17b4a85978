//! What the user is told when the sandbox has stopped a server from doing something.

use std::sync::Arc;

use clotho_gateway_base::sandbox::{Network, Plan};
use clotho_shared::config::{HostPattern, TOOLFLOW_SECRETS_FILE};
use clotho_shared::text::quoted;
use parking_lot::Mutex;

use crate::launch::ServerSpec;

const MAX_REFUSED_HOSTS: usize = 64;

pub(crate) struct Advice {
    /// The start of the command that edits this server's sandbox.
    command: String,
    is_plugin: bool,
    limits_files: bool,
    allows_sockets: bool,
    network: Network,
    listed: Arc<[HostPattern]>,
    /// The variables that it would have inherited without the sandbox.
    withheld: Vec<String>,
    refused: Mutex<Vec<HostPattern>>,
}

impl Advice {
    pub(super) fn new(spec: &ServerSpec, plan: &Plan, listed: Arc<[HostPattern]>, withheld: Vec<String>) -> Self {
        let mut command = format!("clotho mcp sandbox {}", quoted(&spec.name));
        // An editor's servers are in no file. They follow the user's entry of their name.
        if !spec.is_home && spec.source.is_absolute() {
            command += &format!(" --mcp-config {}", quoted(&spec.source.display().to_string()));
        }
        Self {
            command,
            is_plugin: spec.entry.plugin.is_some(),
            limits_files: plan.files.is_some(),
            allows_sockets: plan.allows_sockets,
            network: plan.network,
            listed,
            withheld,
            refused: Mutex::default(),
        }
    }

    /// Notes a host that the list lacks. Returns what to log about it, which is nothing the second time.
    pub(crate) fn for_refusal(&self, what: &str, missing: HostPattern) -> Option<String> {
        let mut refused = self.refused.lock();
        if refused.contains(&missing) || refused.len() == MAX_REFUSED_HOSTS {
            return None;
        }

        let mut text = format!("the sandbox refused {what}; to allow it, run: {}", self.command_allowing(&missing));
        refused.push(missing);
        if refused.len() == MAX_REFUSED_HOSTS {
            text.push_str(" (no more refused hosts will be logged)");
        }
        Some(text)
    }

    /// A hint to follow the error of a server whose last words were `output`.
    pub(crate) fn for_failure(&self, output: &str) -> String {
        let mut words = output.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if let Some(name) = words.find(|word| self.withheld.iter().any(|name| name == word)) {
            return self.for_withheld(name);
        }

        let remedies = self.remedies();
        match self.refused.lock().last() {
            // The host may have nothing to do with the failure, as one for telemetry does not.
            Some(host) => {
                let command = self.command_allowing(host);
                format!("Its sandbox refused {host}; to allow it, run: {command} (otherwise, {remedies})")
            }
            None if self.network == Network::Proxied => format!(
                "It runs in a sandbox, and reaches hosts only if it obeys HTTPS_PROXY; if that is the cause, {remedies}"
            ),
            None => format!("It runs in a sandbox; if that is the cause, {remedies}"),
        }
    }

    fn for_withheld(&self, name: &str) -> String {
        if self.is_plugin {
            format!("Its sandbox withholds {name}; a plugin gets its secrets from {TOOLFLOW_SECRETS_FILE}")
        } else {
            format!(r#"Its sandbox withholds {name}; to pass it, add "{name}": "${{{name}}}" to its `env`"#)
        }
    }

    fn remedies(&self) -> String {
        let command = &self.command;
        let mut remedies = Vec::new();
        if self.limits_files {
            remedies.push(format!("allow a path with `{command} --read PATH` or `--write PATH`"));
        }
        match self.network {
            Network::All => {}
            Network::None => remedies.push(format!("allow a host with `{command} --network HOST`")),
            Network::Proxied => remedies.push(format!("open the network with `{command} --network all`")),
        }
        if !self.allows_sockets {
            remedies.push(format!("allow Unix sockets with `{command} --sockets`"));
        }
        remedies.push(format!(r#"set "sandbox": false with `{command} --off`"#));
        remedies.join(", or ")
    }

    fn command_allowing(&self, host: &HostPattern) -> String {
        let hosts: Vec<_> = self.listed.iter().chain([host]).map(ToString::to_string).collect();
        let list = hosts.join(",");
        // A pattern has no quote in it, and only these mean something to a shell.
        let quote = if list.contains(['*', '[']) { "'" } else { "" };
        format!("{} --network {quote}{list}{quote}", self.command)
    }
}
