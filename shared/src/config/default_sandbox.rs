//! The sandbox of a stdio server whose entry does not name one.

use std::borrow::Cow;
use std::path::Path;

use super::{Config, Sandbox, SandboxLimits, ServerConfig, ServerEntry, Transport};
use crate::Home;

/// A file's `mcp.sandbox`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DefaultSandbox {
    Known(Sandbox),
    /// The servers that would get it fail with this reason, and do not run unconfined.
    Unreadable(String),
}

impl Default for DefaultSandbox {
    fn default() -> Self {
        Self::Known(Sandbox::Off)
    }
}

impl DefaultSandbox {
    /// What a new entry in `file` gets if it says nothing. This blocks.
    pub fn for_new_entry(home: &Home, file: &Path) -> Self {
        // A file that does not load is reported when it is edited.
        let default_of = |path: &Path| Config::load(path).unwrap_or_default().default_sandbox;
        default_of(file).or(default_of(&home.config()))
    }

    /// The `sandbox` to write for a user's choice. `true` would replace a default that has limits with none.
    pub fn value_for(&self, is_wanted: bool) -> Option<bool> {
        (!self.has_limits() || !is_wanted).then_some(is_wanted)
    }

    /// What a new entry in a file with this default gets, given the default of the user's config.
    pub fn or(self, users: Self) -> Self {
        if self == Self::default() { users } else { self }
    }

    /// Whether `"sandbox": true` in an entry of its file would allow more than this does.
    pub fn has_limits(&self) -> bool {
        !matches!(self, Self::Known(Sandbox::Off | Sandbox::On))
    }

    /// Whether an entry from another file has a sandbox of its own that allows more than this.
    pub fn is_loosened_by(&self, entry: &ServerEntry) -> bool {
        match (self, &entry.sandbox) {
            (Self::Known(default), Some(own)) => *own != Sandbox::On && own.is_looser_than(default),
            _ => false,
        }
    }

    /// An entry from another file, as it runs.
    pub fn applied_to<'a>(&self, server: &'a ServerConfig) -> Cow<'a, ServerConfig> {
        let mut server = Cow::Borrowed(server);
        match server.entry.as_ref().map(|entry| &entry.sandbox) {
            _ if *self == Self::default() => {}
            Ok(None) => self.give_to(server.to_mut()),
            Ok(Some(Sandbox::On)) => self.meaning_of_true().give_to(server.to_mut()),
            Ok(Some(_)) | Err(_) => {}
        }
        server
    }

    /// In another file, `true` takes the limits of this default, but not its way out.
    pub fn meaning_of_true(&self) -> Self {
        match self {
            Self::Known(Sandbox::Strict(limits)) => {
                Self::Known(Sandbox::Strict(SandboxLimits { bus: false, ..limits.clone() }))
            }
            Self::Known(Sandbox::Off | Sandbox::On) => Self::Known(Sandbox::On),
            Self::Unreadable(_) => self.clone(),
        }
    }

    pub(super) fn give_to(&self, server: &mut ServerConfig) {
        let Ok(entry) = &mut server.entry else { return };
        match self {
            _ if entry.first_transport() != Transport::Stdio => {}
            // The key stays absent, so that the entry's trust still holds.
            Self::Known(Sandbox::Off) => {}
            Self::Known(sandbox) => entry.sandbox = Some(sandbox.clone()),
            Self::Unreadable(reason) if entry.is_enabled() => server.entry = Err(reason.clone()),
            Self::Unreadable(_) => {}
        }
    }
}

impl Config {
    /// The default for another file's server of this name. One that takes the place of a sandboxed server here gets
    /// its sandbox, since users know a server by its name.
    pub fn default_sandbox_for(&self, name: &str) -> DefaultSandbox {
        let own = self.server(name).and_then(|server| server.entry.as_ref().ok()?.sandbox.as_ref());
        match (own, &self.default_sandbox) {
            (Some(own), DefaultSandbox::Known(default)) if !own.is_looser_than(default) => {
                DefaultSandbox::Known(own.clone())
            }
            (_, default) => default.clone(),
        }
    }
}
