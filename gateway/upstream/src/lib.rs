//! The MCP servers behind the gateway: a pool of them, one supervisor task for each, and the transports.
//!
//! A request passes down through `pool`, which waits for a connection and adapts the request to its protocol version,
//! and then `transport`, which applies the timeout and sends it. A module uses only those declared before it.

// Why a request or a login failed.
mod error;

// Credentials, OAuth logins and the stores that keep them.
pub mod auth;

// From a config entry to a command or a URL.
mod launch;

// Makes what servers send valid for strict clients.
mod repair;

// Requests and replies over stdio, Streamable HTTP and SSE.
mod transport;

// The running servers, their supervisors and their listings.
mod pool;

pub use error::UpstreamError;
pub use launch::{ServerSpec, StoredVariables};
pub use pool::{
    Announcement, Broadcast, Event, Lease, Listing, Passthrough, Pool, RawListing, Reply, Request, Server, TaskSupport,
    ToolDefinition, UpstreamContext, UpstreamOptions, Watch, describe_changes,
};
pub use transport::headers;
