//! The servers: a pool of them, one supervisor task for each, and the transports.
//!
//! A request passes down through `requests` (waits for a connection), `connection` (the protocol
//! era), `channel` (time limits and cancellation) and one wire: `stdio`, `streamable` or `sse`.
//! Replies come back up through `mux`.

mod cache;
mod channel;
mod chatter;
mod connection;
mod error;
mod events;
#[cfg(test)]
mod fake;
mod handshake;
pub(crate) mod headers;
mod launch;
mod listing;
mod mux;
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

pub(crate) use connection::{Passing, Request};
pub(crate) use error::Fault;
pub(crate) use events::{Announcement, Event};
pub(crate) use listing::{Listing, Offer, ToolDefinition};
pub(crate) use pins::describe_changes;
pub(crate) use pool::{Broadcast, Lease, Manners, Pool, Surroundings};
pub(crate) use reply::Reply;
pub(crate) use server::Server;
pub(crate) use spec::{ServerSpec, StoredVariables};
pub(crate) use watching::Watch;
