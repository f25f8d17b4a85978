//! The threads that the daemon and a replica run on.

use tokio::runtime::{Builder, Runtime};

const NAME: &str = "clotho-worker";

pub(crate) fn runtime() -> std::io::Result<Runtime> {
    // Servers and clients need the other half, and workers that fight them for a core mostly wake each other.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    Builder::new_multi_thread().worker_threads(workers).thread_name(NAME).enable_all().build()
}

/// Does work that blocks, while another thread takes over this one's calls. A library user's runtime may not
/// allow that, so there it only does the work.
pub(crate) fn step_aside<T>(work: impl FnOnce() -> T) -> T {
    if std::thread::current().name() == Some(NAME) { tokio::task::block_in_place(work) } else { work() }
}

/// For work that is slow only if there are many bytes to go through.
pub(crate) fn step_aside_for<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < 512 << 10 { work() } else { step_aside(work) }
}
