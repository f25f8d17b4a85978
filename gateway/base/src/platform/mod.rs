//! The only calls that differ between Linux and macOS.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::{announce_ready, announce_stopping, confine, confine_server};
#[cfg(not(target_os = "linux"))]
pub use macos::{announce_ready, announce_stopping, confine, confine_server};
