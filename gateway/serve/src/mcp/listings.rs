//! What a client is told there is.

use std::sync::atomic::Ordering;
use std::time::Duration;

use clotho_gateway_core::{Item, STARTUP_TIMEOUT, SearchTools, SessionServer};
use clotho_gateway_engine::pipeline;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::Expose;

use super::request::Request;
use super::session::McpSession;

/// Clients give `initialize` little time, so a server that is slower goes unquoted in it.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_INSTRUCTIONS: usize = 8 << 10;

/// The lists that a client can be told have changed.
pub(super) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

impl McpSession {
    pub(super) async fn list(&self, request: &Request) -> Result<Object, RpcError> {
        if request.params.text("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params("a list here has only one page"));
        }
        self.await_first_listing().await;
        let key = match request.method.as_str() {
            "tools/list" => "tools",
            "prompts/list" => "prompts",
            "resources/list" => "resources",
            _ => "resourceTemplates",
        };
        Ok(Object::default().with(key, self.listed(key, request.is_stateless)))
    }

    /// Many clients list only once. The cache stands in for a server that is starting, so only one
    /// that has never been seen is waited for.
    pub(super) async fn await_first_listing(&self) {
        if !self.has_listed.load(Ordering::Relaxed) {
            self.session.wait_for_startup(STARTUP_TIMEOUT, |member| self.is_unseen(member), |_| {}).await;
            self.has_listed.store(true, Ordering::Relaxed);
        }
    }

    /// One list, as a JSON array.
    pub(super) fn listed(&self, key: &str, is_stateless: bool) -> Json {
        let (catalog, grant) = (self.session.catalog(), self.grant());
        let items: &[Item] = match (key, self.expose()) {
            ("tools", Expose::Search) => {
                return Json::of(
                    &SearchTools { session: &self.session, catalog: &catalog, grant: &grant }.definitions(),
                );
            }
            ("tools", Expose::Pipeline) => return Json::of(&pipeline::definitions()),
            ("tools", Expose::All) => return self.session.listing(&grant, is_stateless),
            ("prompts", _) => &catalog.resource_index().prompts,
            ("resources", _) => &catalog.resource_index().resources,
            _ => &catalog.resource_index().templates,
        };
        let whole = self.session.whole_servers(&grant);
        let of_server = items.chunk_by(|a, b| a.server.name() == b.server.name());
        let granted =
            of_server.filter(|items| whole.iter().any(|server| server.name() == items[0].server.name())).flatten();
        Json::array(granted.map(|item| &item.json))
    }

    pub(super) async fn wait_for_instructions(&self) {
        self.session.wait_for_startup(INSTRUCTIONS_TIMEOUT, |member| self.is_unseen(member), |_| {}).await;
    }

    pub(super) async fn instructions(&self) -> String {
        self.wait_for_instructions().await;
        let grant = self.grant();
        let mut parts = vec!["These tools come from several MCP servers, through clotho.".to_owned()];
        let missing = [self.session.config_errors(), self.session.missing(&grant)].concat().join("\n");
        if !missing.is_empty() {
            parts.push(format!(
                "When this session began, not all of them worked:\n{}",
                missing.replace("run /mcp auth", "run: clotho mcp auth")
            ));
        }
        for member in
            self.session.members().iter().filter(|member| grant.may_cover_server(&member.name, member.prefix()))
        {
            let said = member.server().and_then(|server| server.status().listing.offer.instructions.clone());
            parts.extend(
                said.map(|text| format!("## {}\n{}", member.name, &text[..text.floor_char_boundary(MAX_INSTRUCTIONS)])),
            );
        }
        parts.join("\n\n")
    }

    fn is_unseen(&self, member: &SessionServer) -> bool {
        self.grant().may_cover_server(&member.name, member.prefix())
            && member.server().is_some_and(|server| server.status().listing.offer.capabilities.is_null())
    }
}
