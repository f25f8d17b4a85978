//! A sandbox, in words.

use clotho_shared::config::{Network, Sandbox};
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
    for (label, value) in sandbox.describe_limits() {
        lines.push(format!("  {label:<8} {}", visible(&value)));
    }
    lines.join("\n")
}
