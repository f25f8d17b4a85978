//! Offering the sandbox for servers that are being added.

use std::path::Path;

use anyhow::Result;
use clotho_shared::config::{DefaultSandbox, ServerEntry};

use crate::app::App;
use crate::cli::SandboxChoice;
use crate::terminal;

/// The sandbox that a new entry in one file gets if it says nothing.
pub(crate) struct Offer(DefaultSandbox);

/// What the flags ask for. `--sandbox` is also a session's option, but here it is about the new servers.
pub(crate) fn take_choice(app: &mut App, choice: SandboxChoice) -> Option<bool> {
    if !app.is_repl {
        app.options.sandbox = false;
    }
    choice.given()
}

/// A running daemon starts a server as soon as its entry is saved, and an old one does not know `sandbox`.
pub(crate) async fn ensure_daemon_confines(app: &mut App) -> Result<()> {
    app.ensure_daemon_is_current("may run a new server without its sandbox").await
}

impl Offer {
    pub(crate) fn in_file(app: &App, file: &Path) -> Self {
        Self(DefaultSandbox::for_new_entry(&app.home, file))
    }

    /// There is nothing to ask once `mcp.sandbox` is set.
    pub(crate) fn is_open(&self) -> bool {
        self.0 == DefaultSandbox::default()
    }

    pub(crate) fn is_loosened_by(&self, entry: &ServerEntry) -> bool {
        self.0.is_loosened_by(entry)
    }

    pub(crate) async fn ask(app: &mut App, servers: &str) -> Result<bool> {
        terminal::note("A sandbox hides your logins and secrets from a server. sudo and snaps do not work in it.");
        app.input.confirm_by_default(&format!("Run {servers} in a sandbox?")).await
    }

    pub(crate) fn value_for(&self, is_wanted: bool) -> Option<bool> {
        self.0.value_for(is_wanted)
    }
}
