//! A sandbox, in words.

use clotho_shared::config::{Network, Sandbox, SandboxLimits};
use clotho_shared::wire::{SandboxMode, SandboxStatus};

use crate::terminal::{self, visible};

/// A few words for a table. `None` if there is no sandbox.
pub(crate) fn summary(status: &SandboxStatus) -> Option<String> {
    match status.mode {
        SandboxMode::Off => return None,
        SandboxMode::Unconfined => return Some("sandbox not enforced".into()),
        SandboxMode::Pending | SandboxMode::Namespace | SandboxMode::Landlock | SandboxMode::Seatbelt => {}
    }

    let mut parts = Vec::new();
    if let Some(limits) = status.config.limits() {
        if limits.limits_files() {
            parts.push(terminal::count(limits.paths().count(), "path"));
        }
        match &limits.network {
            Network::All => {}
            Network::None => parts.push("no network".into()),
            Network::Hosts(hosts) => parts.push(terminal::count(hosts.len(), "host")),
        }
    }
    Some(if parts.is_empty() { "sandbox".into() } else { format!("sandbox ({})", parts.join(", ")) })
}

/// All that a sandbox allows.
pub(super) fn describe(name: &str, sandbox: &Sandbox) -> String {
    if !sandbox.is_on() {
        return format!("{name} has no sandbox, and can read all that you can.");
    }

    let mut lines = vec![format!("{name} has a sandbox, which hides your logins and secrets.")];
    for (label, value) in rows(&sandbox.limits().cloned().unwrap_or_default()) {
        lines.push(format!("  {label:<8} {}", visible(&value)));
    }
    lines.join("\n")
}

/// Each limit, after its label.
pub(crate) fn rows(limits: &SandboxLimits) -> Vec<(&'static str, String)> {
    let listed = |base: &str, paths: &[String]| [&[base.to_owned()], paths].concat().join(", ");
    let mut rows = Vec::new();
    if limits.limits_files() {
        rows.push(("read", listed("the system's folders", limits.read_paths())));
        rows.push(("write", listed("a folder of its own", limits.write_paths())));
    } else {
        rows.push(("files", "all but clotho's own".into()));
    }

    let network = match &limits.network {
        Network::All => "all".into(),
        Network::None => "none".into(),
        Network::Hosts(hosts) => hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    };
    rows.push(("network", network));
    rows.push(("sockets", if limits.allows_sockets() { "allowed" } else { "refused" }.into()));
    if limits.bus {
        rows.push(("bus", "allowed, which is a way out of the sandbox".into()));
    }
    rows
}
