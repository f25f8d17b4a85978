//! What the daemon and a replica share as processes.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) fn run(main: impl Future<Output = Result<()>>) -> Result<()> {
    // Each child takes three descriptors, and macOS allows only 256 by default.
    let files = getrlimit(Resource::Nofile);
    let wanted = files.maximum.unwrap_or(u64::MAX).min(10_240).max(files.current.unwrap_or(0));
    _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..files });

    let runtime = clotho_shared::blocking::runtime()?;
    let outcome = runtime.block_on(main);
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

/// How many files and sockets this process may have open.
pub(crate) fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX)
}

/// The signals that ask a process to end. They are caught from the moment that this is made.
pub(crate) struct Signals([Signal; 3]);

impl Signals {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]))
    }

    pub(crate) async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
