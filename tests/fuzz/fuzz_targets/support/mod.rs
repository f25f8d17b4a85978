//! What several targets need.

#![allow(dead_code, unused_imports, unused_macros, reason = "each target uses only a part")]

pub(crate) mod json_mutator;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Gives a target the mutator for JSON, with the words of its dictionary.
macro_rules! mutate_as_json {
    ($target:literal) => {
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            let dictionary = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/dictionaries/", $target, ".dict"));
            support::json_mutator::mutate(data, size, max_size, seed, dictionary)
        });
    };
}
pub(crate) use mutate_as_json;

pub(crate) fn block_on(check: impl Future<Output = ()>) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.block_on(check);
}

/// A folder of this process's own. libFuzzer exits without dropping anything, so `run` deletes it.
pub(crate) fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());
    &FOLDER
}
