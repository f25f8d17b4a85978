//! What a server's sandbox is to enforce, in terms that suit any system.

use std::path::PathBuf;

use clotho_shared::variables::Environment;
use clotho_shared::wire::SandboxMode;
use serde::{Deserialize, Serialize};

/// A command, and its confinement. The paths of the confinement exist, and have no links in them.
///
/// The launcher may be a newer executable than the daemon, so it refuses a plan of any other shape.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Environment,
    pub cwd: PathBuf,
    /// Whether what cannot be enforced is an error, rather than a warning.
    pub is_strict: bool,
    /// These are out of reach even where `files` allows a folder above them.
    pub hidden_folders: Vec<PathBuf>,
    pub hidden_files: Vec<PathBuf>,
    /// `None` allows all that is not hidden.
    pub files: Option<AllowList>,
    /// A path that the user listed, and a hidden folder in it.
    pub listed_above_hidden: Option<(PathBuf, PathBuf)>,
    pub network: Network,
    /// Whether it may connect to Unix sockets.
    pub allows_sockets: bool,
    pub allows_bus: bool,
    pub bus: Bus,
    /// Off once a launcher has failed with [`UnusableNamespaces`].
    pub tries_namespaces: bool,
}

/// The paths that may be used besides the system's own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AllowList {
    pub read: Vec<PathBuf>,
    /// These may be read too.
    pub write: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    All,
    None,
    /// Only the daemon's proxy.
    Proxied,
}

/// Where the session bus and the user's service manager listen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bus {
    /// Sockets, and folders of them.
    pub paths: Vec<PathBuf>,
    pub is_abstract: bool,
    pub is_tcp: bool,
}

/// How a plan was carried out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Enforcement {
    pub mode: SandboxMode,
    /// What stays open on this system.
    pub warnings: Vec<String>,
}

/// The launcher has entered namespaces in which it may do nothing, as under AppArmor. It cannot leave them.
#[derive(Debug, thiserror::Error)]
#[error("this system does not allow the use of user namespaces")]
pub struct UnusableNamespaces;

impl Plan {
    pub fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden_folders.iter().chain(&self.hidden_files)
    }

    /// The paths of the bus, unless it is allowed.
    pub(crate) fn closed_bus(&self) -> &[PathBuf] {
        if self.allows_bus { &[] } else { &self.bus.paths }
    }
}
