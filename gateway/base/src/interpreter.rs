//! The processes that run jq, JavaScript or an embedding model. A program can loop, recurse or allocate without end.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use clotho_shared::files;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::process::{Child, Command};

use crate::platform;
use crate::process::{ProcessGroup, Reaper};

/// Starts a hidden subcommand with three pipes and no environment. It ends with its group, or with the daemon.
pub fn spawn(
    arguments: &[impl AsRef<OsStr>],
    executable: Option<&Path>,
    reaper: &Arc<Reaper>,
) -> Result<(Child, ProcessGroup)> {
    let executable = executable.context("it needs the path of the clotho executable")?;
    files::check_own_executable(executable)?;

    let mut command = Command::new(executable);
    command.args(arguments).env_clear().kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(ProcessGroup::spawn(&mut command, reaper)?)
}

/// Limits this process. When it has computed for `cpu_seconds` it gets SIGXCPU, and a second later it is killed.
pub fn restrict(memory: u64, cpu_seconds: u64) {
    let limits =
        [(Resource::As, memory, memory), (Resource::Cpu, cpu_seconds, cpu_seconds + 1), (Resource::Core, 0, 0)];
    // macOS refuses to limit memory, but the time limit still applies there.
    for (resource, soft, hard) in limits {
        _ = setrlimit(resource, Rlimit { current: Some(soft), maximum: Some(hard) });
    }
    // Neither language has files or sockets, so this is a second layer, for the systems that have it.
    _ = platform::confine(&[], &[]);
}

/// A flag that SIGXCPU sets instead of ending the process, so that it can say where it was.
pub fn cpu_limit_flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    signal_hook::flag::register(signal_hook::consts::SIGXCPU, Arc::clone(&flag))?;
    Ok(flag)
}
