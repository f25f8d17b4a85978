//! The note that `clotho service install` leaves in the home, for clients and for `doctor`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::files::Stored;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstalledService {
    /// The unit or the agent's property list.
    pub unit: PathBuf,
    pub executable: PathBuf,
    /// The command that has the service manager start the daemon.
    pub start: Vec<String>,
}

impl Stored for InstalledService {
    const VERSION: u32 = 1;
}
