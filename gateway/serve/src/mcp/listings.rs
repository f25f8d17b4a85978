//! The lists of tools, prompts and resources that a client gets.

use std::sync::atomic::Ordering;

use clotho_gateway_core::meta_tools::{CALL, CALL_READ_ONLY, PIPELINE, RUN_CODE};
use clotho_gateway_core::{Item, STARTUP_TIMEOUT, SearchTools, SessionServer};
use clotho_gateway_engine::{code, pipeline_tools};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::wire::Expose;
use serde_json::{Value, json};

use super::request::Request;
use super::session::McpSession;

/// The lists that a client can be told have changed.
pub(super) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

impl McpSession {
    pub(super) async fn list(&self, request: &Request) -> Result<Object, RpcError> {
        if request.has_cursor() {
            return Err(RpcError::invalid_params("`cursor` is invalid: each list has only one page"));
        }
        self.wait_for_first_listing().await;
        let key = match request.method.as_str() {
            "tools/list" => "tools",
            "prompts/list" => "prompts",
            "resources/list" => "resources",
            _ => "resourceTemplates",
        };
        let items = self.list_items(key, request.is_stateless, self.declares_apps(Some(request)));
        Ok(Object::default().with(key, if key == "tools" { self.with_wait_tool(items, request) } else { items }))
    }

    /// Many clients list only once. A server that is starting is listed from the cache, so this waits only for one that
    /// has never been listed.
    pub(super) async fn wait_for_first_listing(&self) {
        if !self.has_listed.load(Ordering::Relaxed) {
            self.session.wait_for_startup(STARTUP_TIMEOUT, |server| self.has_no_listing(server), |_| {}).await;
            self.has_listed.store(true, Ordering::Relaxed);
        }
    }

    /// One list, as a JSON array.
    pub(super) fn list_items(&self, key: &str, is_stateless: bool, hosts_apps: bool) -> Json {
        let catalog = self.session.catalog();
        let grant = self.grant_for_list(hosts_apps);
        let items: &[Item] = match (key, self.expose()) {
            ("tools", Expose::Search) => {
                let search_tools = SearchTools { session: &self.session, catalog: &catalog, grant: &grant };
                return self.list_meta_tools(search_tools.definitions(), is_stateless);
            }
            ("tools", Expose::Code) => {
                let [search, ..] =
                    SearchTools { session: &self.session, catalog: &catalog, grant: &grant }.definitions();
                return self.list_meta_tools([search, code::definition()], is_stateless);
            }
            ("tools", Expose::Pipeline) => return self.list_meta_tools(pipeline_tools(), is_stateless),
            ("tools", Expose::All) => return self.session.listing(&grant, is_stateless),
            ("prompts", _) => &catalog.resource_index().prompts,
            ("resources", _) => &catalog.resource_index().resources,
            _ => &catalog.resource_index().templates,
        };

        let is_shown =
            |name: &str| self.session.server(name).is_ok_and(|server| self.session.shows_whole(&server, &grant));
        let by_server = items.chunk_by(|a, b| a.server == b.server);
        let shown = by_server.filter(|items| is_shown(&items[0].server)).flatten();
        let own = if key == "resources" { self.instructions_resource() } else { None };
        Json::array(shown.map(|item| &item.json).chain(&own))
    }

    fn list_meta_tools(&self, definitions: impl IntoIterator<Item = Value>, is_stateless: bool) -> Json {
        let mut tools = Vec::from_iter(definitions);
        tools.retain(|tool| !tool["name"].as_str().is_some_and(|name| self.session.denies_meta_tool(name)));

        // Such a client asks for a task only where a tool offers it.
        if self.has_legacy_tasks(is_stateless) {
            for tool in &mut tools {
                if matches!(tool["name"].as_str(), Some(CALL | CALL_READ_ONLY | PIPELINE | RUN_CODE)) {
                    tool["execution"] = json!({"taskSupport": "optional"});
                }
            }
        }
        Json::of(&tools)
    }

    pub(super) fn has_no_listing(&self, server: &SessionServer) -> bool {
        server.may_be_granted(&self.grant())
            && server.running().is_some_and(|server| server.status().listing.offer.capabilities.is_null())
    }
}
