//! The daemon's live heap, as glibc counts it. `heap.c` asks for that from inside the daemon.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::*;

/// glibc counts these as in use: each thread's cache of free blocks, its arena, and what an ended thread leaves.
const TUNABLES: &str = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=0";
/// Longer than the daemon takes to write its call log and to forget ended sessions.
const SETTLING_TIME: Duration = Duration::from_millis(300);

pub(super) struct Heap(UnixStream);

impl Heap {
    /// Prepares the command that starts a daemon. `None` without glibc.
    pub(super) fn watch(world: &World, daemon: &mut Command) -> Option<Self> {
        if !cfg!(target_env = "gnu") {
            return None;
        }
        let library = world.path("heap.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/soak/heap.c");
        Running::of(Command::new("cc").args(["-shared", "-fPIC", "-pthread", source, "-o"]).arg(&library))
            .finish()
            .ok();

        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        daemon.env("LD_PRELOAD", library).env("GLIBC_TUNABLES", TUNABLES).stdin(OwnedFd::from(theirs));
        Some(Self(ours))
    }

    /// The bytes in use once that number has stopped falling, so without what is only in flight.
    pub(super) fn settled(&self) -> i64 {
        let mut least = self.ask(0);
        let mut since = Instant::now();
        while since.elapsed() < SETTLING_TIME {
            sleep_seconds(0.02);
            let bytes = self.ask(0);
            if bytes < least {
                (least, since) = (bytes, Instant::now());
            }
        }
        least
    }

    pub(super) fn leak(&self, bytes: u8) {
        self.ask(bytes);
    }

    fn ask(&self, bytes_to_leak: u8) -> i64 {
        let mut reply = [0; 8];
        (&self.0).write_all(&[bytes_to_leak]).unwrap();
        (&self.0).read_exact(&mut reply).expect("the daemon should have loaded heap.so");
        i64::from_ne_bytes(reply)
    }
}
