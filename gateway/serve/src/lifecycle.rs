//! The runtime, the file descriptor limit and the signals of the daemon and of a replica.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

const WANTED_DESCRIPTORS: u64 = 10_240;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) fn run(main: impl Future<Output = Result<()>>) -> Result<()> {
    raise_descriptor_limit();

    let runtime = clotho_shared::blocking::runtime()?;
    let outcome = runtime.block_on(main);
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    outcome
}

/// Each child process takes three descriptors, and macOS allows only 256 by default.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let allowed = WANTED_DESCRIPTORS.min(limit.maximum.unwrap_or(u64::MAX));
    let raised = allowed.max(limit.current.unwrap_or(0));
    _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
}

/// How many files and sockets this process may have open.
pub(crate) fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX)
}

/// The signals that ask a process to end. They are caught from the moment that this is created.
pub(crate) struct Signals([Signal; 3]);

impl Signals {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]))
    }

    pub(crate) async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
