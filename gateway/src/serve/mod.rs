//! The ways in: the daemon's process and socket, ACP, the MCP endpoint, and the embedded files server.

mod acp;
mod daemon;
mod files;
mod logging;
mod mcp;

pub use daemon::run_daemon;
pub use files::serve_files;
