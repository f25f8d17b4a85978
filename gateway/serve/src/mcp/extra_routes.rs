//! Other routes on the endpoint's port. They share its checks of hosts, origins and tokens.

use std::sync::Arc;

use async_trait::async_trait;
use axum::response::Response;
use clotho_gateway_core::{Grant, Session};
use http::request::Parts;
use hyper::body::Incoming;

/// A caller that has been let in, with what it would have as an MCP client.
pub(crate) struct HttpCaller {
    /// Names its token or its subject, and nobody else's. It stays the same when a login's token is refreshed.
    pub(crate) holder: String,
    pub(crate) session: Arc<Session>,
    pub(crate) grant: Grant,
}

#[async_trait]
pub(crate) trait ExtraRoutes: Send + Sync {
    /// Its own answer to `/health`, which comes before every check.
    fn health(&self) -> Option<Response>;

    /// Answers any path that is not the endpoint's own.
    async fn answer(&self, head: &Parts, body: Incoming, caller: HttpCaller) -> Response;
}
