//! The MCP endpoint, which offers the catalog as one server. It speaks the stateless and the legacy protocol, on the
//! socket and over HTTP.
//!
//! Only the envelope of a request is read, and a result is never parsed into types, so a server's result reaches its
//! caller unchanged.

mod access;
mod apps;
mod authentication;
mod batches;
mod caller;
mod calls;
mod connections;
mod detaching;
mod extra_routes;
mod files;
mod http;
mod http_sessions;
mod identity;
mod instructions;
mod legacy;
mod listings;
mod metrics;
mod notifications;
mod oauth;
mod outbox;
mod prompts_and_resources;
mod request;
mod responses;
mod session;
mod socket;
mod spans;
mod suspended;
mod task;
mod task_methods;
mod task_table;
mod wait_tool;

pub(super) use access::header_text;
pub(super) use connections::serve as serve_connections;
pub(super) use extra_routes::{ExtraRoutes, HttpCaller};
pub use files::serve_files;
pub(super) use http::{HttpOptions, read_body, serve as serve_http};
pub(super) use responses::{HttpError, KEEP_ALIVE_COMMENT, KEEP_ALIVE_INTERVAL, json as rpc_response, stream_response};
pub(super) use socket::serve as serve_socket;
