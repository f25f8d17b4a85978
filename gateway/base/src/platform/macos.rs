//! macOS, and any other system that is not Linux.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clotho_shared::wire::SandboxMode;

use crate::sandbox::{Enforcement, Plan};
use crate::seatbelt::SANDBOX_EXEC;

/// launchd has no notion of readiness.
pub fn announce_ready() {}

pub fn announce_stopping() {}

pub fn confine(_writable: &[&Path], _readable: &[PathBuf]) -> Result<()> {
    bail!("it needs Landlock, which only Linux has")
}

/// This only picks the mode. The process is confined once it runs `sandbox-exec`.
pub fn confine_server(plan: &Plan) -> Result<Enforcement> {
    if Path::new(SANDBOX_EXEC).exists() {
        let warning = "on macOS, it may still read the environment variables of your other processes".into();
        return Ok(Enforcement { mode: SandboxMode::Seatbelt, warnings: vec![warning] });
    }

    let cause = format!("this system has no {SANDBOX_EXEC}");
    ensure!(!plan.is_strict, "{cause}");
    Ok(Enforcement { mode: SandboxMode::Unconfined, warnings: vec![format!("it runs without its sandbox: {cause}")] })
}
