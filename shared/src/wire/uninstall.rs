//! What `uninstall --purge` needs a gateway for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct LogoutByFile {
    /// One of the home's stored logins.
    pub file: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteKeyringKey {}
