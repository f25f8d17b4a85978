//! Which clients show MCP Apps.

use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::Grant;
use clotho_shared::json::Json;
use clotho_shared::rpc::{apps, meta};
use clotho_shared::wire::Expose;

use super::caller::McpCaller;
use super::request::Request;
use super::session::McpSession;

impl McpSession {
    /// Whether the client declares the extension, in this request or else in `initialize`.
    pub(super) fn declares_apps(&self, request: Option<&Request>) -> bool {
        let declared = match request.filter(|request| request.is_stateless) {
            Some(request) => request.meta.get(meta::CAPABILITIES),
            None => self.initialize_info.get().map(|info| &info.capabilities),
        };
        declared.is_some_and(has_extension)
    }

    /// Whether a call may be an app's. A legacy client that keeps no session has no way to say so.
    pub(super) fn may_call_for_app(&self, caller: &McpCaller) -> bool {
        has_extension(caller.declared()) || (self.is_shared() && !caller.is_stateless())
    }

    /// Behind a meta tool it is a model that picks the tool, and no host sees the definition that names an app.
    pub(super) fn grant_with_apps(&self, hosts_apps: bool) -> Grant {
        Grant { hosts_apps: hosts_apps && self.expose() == Expose::All, ..self.grant() }
    }
}

fn has_extension(capabilities: &Json) -> bool {
    let extension = capabilities.get("extensions").and_then(|extensions| extensions.get(apps::EXTENSION));
    extension.is_some_and(|extension| !matches!(extension.as_bytes(), b"null" | b"false"))
}
