//! The ways in: the daemon's process and socket, ACP, the MCP endpoint, a bundle's replica, and the embedded files server.

mod acp;
mod daemon;
mod files;
mod lifecycle;
mod logging;
mod mcp;
mod replica;

pub use daemon::run_daemon;
pub use files::serve_files;
pub use replica::serve_replica;
