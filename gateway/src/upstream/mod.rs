//! The servers: a pool of them, one supervisor task for each, and the transports.
//!
//! A request passes down through `requests` (waits for a connection), `connection` (the protocol
//! era), `channel` (time limits and cancellation) and one wire: `stdio`, `streamable` or `sse`.
//! Replies come back up through `mux`.

mod cache;
mod channel;
mod chatter;
mod connection;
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

use std::time::Duration;

pub(crate) use connection::{Passing, Request};
pub(crate) use listing::{Listing, Offer, ToolDefinition};
pub(crate) use pool::{Broadcast, Event, Lease, Manners, Pool, Surroundings};
pub(crate) use reply::Reply;
pub(crate) use server::Server;
pub(crate) use spec::{ServerSpec, StoredVariables};
pub(crate) use watching::Watch;

use crate::auth::AuthFault;
use clotho_shared::rpc::RpcError;

/// Why a request to a server has no result.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Rpc(RpcError),
    /// The server never got the request, so it may be sent again.
    #[error("{0}")]
    NotSent(String),
    /// The server may or may not have acted on the request.
    #[error("{0}")]
    Lost(String),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error(transparent)]
    Auth(#[from] AuthFault),
    #[error("the server answered HTTP {status}{said}")]
    Http { status: http::StatusCode, said: String },
    /// There is no connection, or the server broke the protocol.
    #[error("{0}")]
    Unusable(String),
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Unusable(format!("{error:#}"))
    }
}
