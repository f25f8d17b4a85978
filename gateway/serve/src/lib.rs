//! The ways in. Each decodes a request, calls an operation or the door, and encodes the result.
//!
//! A module uses only those that are declared before it.

// The log of the gateway's process.
mod logging;

// The runtime and its signals.
mod lifecycle;

// What the daemon's connections share.
mod daemon_state;

// The key that a client of the socket must have.
mod socket_key;

// For MCP clients, on the socket and over HTTP.
mod mcp;

// For people, in a browser.
mod dashboard;

// For people in a terminal, and editors.
mod acp;

// For the callers of a bundle's agent: Zil's routes, and A2A.
mod agent;

// The clients of the socket.
mod clients;

// `clotho daemon`.
mod daemon;

// A bundle's gateway, with no socket.
mod replica;

pub use daemon::run_daemon;
pub use mcp::serve_files;
pub use replica::serve_replica;
