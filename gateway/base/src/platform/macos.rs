//! macOS, and any other system that is not Linux.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::sandbox::{Enforcement, Plan};

/// launchd has no notion of readiness.
pub fn announce_ready() {}

pub fn announce_stopping() {}

pub fn confine(_writable: &[&Path], _readable: &[PathBuf]) -> Result<()> {
    bail!("it needs Landlock, which only Linux has")
}

pub fn confine_server(_plan: &Plan) -> Result<Enforcement> {
    bail!("it needs Linux")
}
