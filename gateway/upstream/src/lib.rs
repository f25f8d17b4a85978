//! The servers: a pool of them, one supervisor task for each, and the transports.
//!
//! A request passes down through `requests` (waits for a connection), `connection` (the protocol
//! era), `channel` (time limits and cancellation) and one wire: `stdio`, `streamable` or `sse`.
//! Replies come back up through `mux`.

pub mod auth;
mod cache;
mod channel;
mod connection;
mod error;
mod events;
#[cfg(test)]
mod fake;
mod handshake;
pub mod headers;
mod launch;
mod listing;
mod mux;
mod output_log;
mod pins;
mod plugin;
mod pool;
mod remote;
mod reply;
mod requests;
mod server;
mod spec;
mod sse;
mod stdio;
mod streamable;
mod supervisor;
mod watching;

pub use connection::{Passthrough, Request};
pub use error::UpstreamError;
pub use events::{Announcement, Event};
pub use listing::{Listing, RawListing, ToolDefinition};
pub use pins::describe_changes;
pub use pool::{Broadcast, Lease, Pool, UpstreamContext, UpstreamOptions};
pub use reply::Reply;
pub use server::Server;
pub use spec::{ServerSpec, StoredVariables};
pub use watching::Watch;
