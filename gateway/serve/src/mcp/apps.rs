//! Which clients show MCP Apps.

use clotho_gateway_core::{Grant, ShowsApps};
use clotho_shared::rpc::{apps, meta};
use clotho_shared::wire::Expose;

use super::caller::McpCaller;
use super::request::{Request, has_extension};
use super::session::McpSession;

impl McpSession {
    /// Whether the client declares the extension, in this request or else in `initialize`.
    pub(super) fn declares_apps(&self, request: Option<&Request>) -> bool {
        let declared = match request.filter(|request| request.is_stateless) {
            Some(request) => request.meta.get(meta::CAPABILITIES),
            None => self.initialize_info.get().map(|info| &info.capabilities),
        };
        declared.is_some_and(|declared| has_extension(declared, apps::EXTENSION))
    }

    /// Behind a meta tool it is a model that picks the tool, and no host sees the definition that names an app.
    pub(super) fn serves_apps(&self) -> bool {
        self.expose() == Expose::All
    }

    pub(super) fn grant_for_list(&self, declares_apps: bool) -> Grant {
        let shows_apps = if declares_apps && self.serves_apps() { ShowsApps::Yes } else { ShowsApps::No };
        Grant { shows_apps, ..self.grant() }
    }

    pub(super) fn grant_for_call(&self, caller: &McpCaller) -> Grant {
        let declares_apps = has_extension(caller.declared(), apps::EXTENSION);
        if !declares_apps && self.serves_apps() && self.is_shared() && !caller.is_stateless {
            return Grant { shows_apps: ShowsApps::Unknown, ..self.grant() };
        }
        self.grant_for_list(declares_apps)
    }
}
