//! The tests that take minutes. `tests/interop/run --all` includes them.

mod cargo_install;
mod clients;
mod endurance;
mod gateway_limits;
mod kubernetes;
mod large_archives;
mod long_calls;
mod models;
mod moved_clock;
mod pins;
mod release;
mod thinking;
#[cfg(target_os = "linux")]
mod timeouts;
mod vendors;
mod vm;
