//! The tests that take minutes. `tests/interop/run --all` includes them.

mod cargo_install;
mod clients;
mod endurance;
mod kubernetes;
mod long_calls;
mod models;
mod pins;
mod release;
mod thinking;
mod vendors;
mod vm;
