//! Which servers have no sandbox, and what the sandboxes of the others leave open.

use std::collections::BTreeMap;
use std::path::Path;

use clotho_shared::text::quoted;
use clotho_shared::wire::{SandboxMode, ServerState, ServerStatus};

use super::Report;
use crate::app::App;
use crate::commands::mcp::sandbox::{command_for, summary};

impl Report {
    /// A missing sandbox is only a warning, since the servers work as they always have.
    pub(super) fn check_sandboxes(&mut self, app: &App, servers: &[ServerStatus]) {
        let mut unconfined: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for server in servers.iter().filter(|server| server.state != ServerState::Disabled) {
            let Some(sandbox) = &server.sandbox else { continue };
            if sandbox.mode == SandboxMode::Off {
                unconfined.entry(&server.source).or_default().push(&server.name);
            } else if sandbox.warnings.is_empty() && server.state.works() {
                self.ok(&server.name, summary(sandbox).unwrap_or_default());
            }
            for warning in &sandbox.warnings {
                self.warning(&server.name, warning, "docs/sandbox.md says what each system can enforce");
            }
        }

        for (source, names) in unconfined {
            let target = if let [only] = names[..] { quoted(only) } else { "--all".into() };
            let finding = format!("without one, {} can read your logins and secrets", names.join(", "));
            self.warning("sandbox", finding, command_for(app, &target, Path::new(source)));
        }
    }
}
