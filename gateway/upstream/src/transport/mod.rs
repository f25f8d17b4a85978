//! Carries JSON-RPC messages to and from one server.
//!
//! A `channel` sends a request over `stdio`, `streamable` or `sse`, and the `mux` routes what comes back. On the way
//! in, bytes become `lines`, over HTTP `events`, and then `frames`.

mod body;
mod channel;
mod child;
mod cookies;
mod error_line;
mod events;
#[cfg(test)]
pub(crate) mod fake;
mod frames;
pub mod headers;
mod lines;
mod mux;
mod output_log;
mod pipe;
mod proxy;
mod redirects;
mod remote;
mod session;
mod sse;
mod stdio;
mod streamable;

pub(crate) use channel::{Channel, Exchange, Transport};
pub(crate) use child::Process;
pub(crate) use mux::{Mux, NotificationHandler};
pub(crate) use output_log::{OutputLog, StderrSink};
pub(crate) use remote::Remote;
pub(crate) use sse::SseTransport;
pub(crate) use stdio::StdioTransport;
pub(crate) use streamable::StreamableTransport;
