//! The MCP endpoint: the catalog as one server, in both protocol eras, on the socket and over HTTP.
//!
//! Only the envelope of a request is read, and a result is never parsed into types, so whatever a
//! server says reaches its caller whole.

mod caller;
mod calls;
mod connections;
mod gate;
mod http;
mod http_sessions;
mod listings;
mod metrics;
mod notifications;
mod outbox;
mod prompts_and_resources;
mod request;
mod responses;
mod session;
mod socket;
mod suspended;

pub(super) use http::{HttpOptions, serve as serve_http};
pub(super) use socket::serve as serve_socket;
