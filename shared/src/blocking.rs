//! The daemon's threads, and how work that blocks is kept from holding up calls.

use tokio::runtime::{Builder, Runtime};

const THREAD_NAME: &str = "clotho-worker";
/// Twice the default, which a build without optimisation exceeds on YAML that is nested up to its limit.
const STACK_BYTES: usize = 4 << 20;
const LARGE_INPUT_BYTES: usize = 512 << 10;

/// The runtime of the daemon and of a replica.
pub fn runtime() -> std::io::Result<Runtime> {
    // Servers and clients need the other half of the cores, and workers that compete with them mostly wake each other.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name(THREAD_NAME)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
}

/// Does work that blocks, while another thread takes over this one's calls. A library user's runtime may not
/// allow that, so there it only does the work.
pub fn run_blocking<T>(work: impl FnOnce() -> T) -> T {
    if std::thread::current().name() == Some(THREAD_NAME) { tokio::task::block_in_place(work) } else { work() }
}

/// For work that is slow only if there are many bytes to go through.
pub fn run_blocking_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < LARGE_INPUT_BYTES { work() } else { run_blocking(work) }
}
