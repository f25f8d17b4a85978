//! The daemon's threads, and how work that blocks is kept from holding up calls.

use std::any::Any;

use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, JoinHandle};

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
    let mut work = Some(work);
    let mut output = None;
    run_erased(&mut || output = work.take().map(|work| work()));
    output.expect("the work has run")
}

/// Starts work that blocks on another thread. It goes on if the future is dropped.
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    let task = spawn_erased(Box::new(|| Box::new(work())));
    async { Ok(*task.await?.downcast().expect("it is the work's output")) }
}

/// For work that is slow only if there are many bytes to go through.
pub fn run_blocking_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < LARGE_INPUT_BYTES { work() } else { run_blocking(work) }
}

// tokio's functions are large, and would be compiled again for each closure that is passed to them.

fn run_erased(work: &mut dyn FnMut()) {
    if std::thread::current().name() == Some(THREAD_NAME) { tokio::task::block_in_place(work) } else { work() }
}

fn spawn_erased(work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>) -> JoinHandle<Box<dyn Any + Send>> {
    tokio::task::spawn_blocking(work)
}
