//! Prompts, resources and completion: each request goes to the one server that it is about.

use std::collections::HashMap;
use std::sync::OnceLock;

use clotho_gateway_base::caller::Unattended;
use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_gateway_core::door::{self, ItemMethod};
use clotho_gateway_core::{CallError, Catalog, Grant, INSTRUCTIONS_URI, SessionServer, arguments_from_client};
use clotho_gateway_upstream::{Passthrough, Reply, UpstreamError, Watch};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::rpc::apps::URI_SCHEME;
use clotho_shared::text::one_line;
use serde_json::json;

use super::caller::McpCaller;
use super::request::Request;
use super::session::{McpSession, Watches, uncacheable};

pub(super) const MAX_WATCHES: usize = 1024;
const MAX_WATCHED_URI: usize = 8 << 10;

/// The server of a prompt or a resource, and the name or URI that it has there.
struct Located {
    server: SessionServer,
    upstream_name: String,
}

impl McpSession {
    /// `prompts/get` or `resources/read`.
    pub(super) async fn fetch(
        &self,
        request: &mut Request,
        passthrough: Passthrough,
        caller: &McpCaller,
    ) -> Result<Reply, RpcError> {
        let (method, key) = match request.method.as_str() {
            "prompts/get" => (ItemMethod::GetPrompt, "name"),
            _ => (ItemMethod::ReadResource, "uri"),
        };
        let exposed = request.required_text(key)?;
        if key == "uri" && exposed == INSTRUCTIONS_URI {
            let result = self.read_instructions().await;
            return Ok(Reply::of(if request.is_stateless { uncacheable(result) } else { result }.to_json()));
        }
        if let Some(arguments) = request.params.take("arguments") {
            request.params.set("arguments", arguments_from_client(Some(arguments)));
        }

        let grant = self.grant_for_call(caller);
        let Located { server, upstream_name } = match self.locate_app(key, &exposed, &grant).await? {
            Some(app) => app,
            None => self.locate(key, &exposed, request.is_stateless).await?,
        };
        let params = std::mem::take(&mut request.params).with(key, Json::of(&upstream_name));

        let fetch = door::Request::item(&server, method, &upstream_name, &params).with_passthrough(passthrough);
        let sent = door::send(self.access(&grant, caller), fetch).await;
        let mut reply = sent.map_err(|error| to_rpc_error(error, request.is_stateless))?;
        if key == "uri" && exposed != upstream_name {
            reply.json = with_exposed_uri(reply.json, &upstream_name, &exposed);
        }
        if key == "uri" && request.is_stateless && !reply.needs_input {
            return Ok(Reply::of(uncacheable(result_object(&reply)?).to_json()));
        }
        Ok(reply)
    }

    pub(super) async fn complete(&self, mut request: Request) -> Result<Object, RpcError> {
        let reference = request.params.take("ref").and_then(|reference| reference.object()).unwrap_or_default();
        let key = if reference.get("uri").is_some() { "uri" } else { "name" };
        let Located { server, upstream_name } =
            self.locate(key, &reference.text(key).unwrap_or_default(), true).await?;
        if !has_capability(&server, "completions") {
            return Ok(Object::default().with("completion", Json::of(&json!({"values": []}))));
        }

        let caller = self.unattended_caller(&request);
        let params = request.params.with("ref", reference.with(key, Json::of(&upstream_name)).to_json());
        let complete = door::Request::item(&server, ItemMethod::Complete, &upstream_name, &params);
        let reply = door::send(self.access(&self.grant(), &caller), complete).await;
        result_object(&reply.map_err(|error| to_rpc_error(error, true))?)
    }

    pub(super) async fn subscribe(&self, request: &Request, uri: &str, watches: &Watches) -> Result<(), RpcError> {
        if uri.len() > MAX_WATCHED_URI {
            let message = format!("a URI to subscribe to may be at most {} KiB", MAX_WATCHED_URI >> 10);
            return Err(RpcError::invalid_params(message));
        }
        // Some clients subscribe to all that is listed. There is no server to ask about this one.
        if uri == INSTRUCTIONS_URI {
            return Ok(());
        }
        check_room(&watches.lock(), uri)?;
        let Located { server, upstream_name } = self.locate("uri", uri, false).await?;

        let watch = OnceLock::new();
        let params = Object::default().with("uri", Json::of(&upstream_name));
        let subscribe = door::Request::item(&server, ItemMethod::Subscribe(&watch), &upstream_name, &params);
        let sent = door::send(self.access(&self.grant(), &self.unattended_caller(request)), subscribe).await;
        sent.map_err(|error| to_rpc_error(error, false))?;
        if let Some(watch) = watch.into_inner() {
            // Other subscriptions may have been added while this one waited for its server.
            let mut watches = watches.lock();
            check_room(&watches, uri)?;
            watches.insert(uri.into(), watch);
        }
        Ok(())
    }

    /// Clients complete and subscribe by themselves, often on each key press, so no user is asked about these.
    fn unattended_caller(&self, request: &Request) -> Unattended {
        Unattended { id: self.client().id, name: self.client_name(request).to_string(), activity: None }
    }

    /// The app of a tool that the client has, whether or not it has the rest of that server.
    async fn locate_app(&self, key: &str, exposed: &str, grant: &Grant) -> Result<Option<Located>, RpcError> {
        if key != "uri" || !exposed.starts_with(URI_SCHEME) {
            return Ok(None);
        }
        self.wait_for_first_listing().await;
        let catalog = self.session.catalog();
        let apps = catalog.resource_index().apps_at(exposed);
        let mut shown = apps.filter(|app| self.session.shows_app(&app.server, &app.own, grant));

        let Some(app) = shown.next() else { return Ok(None) };
        if let Some(other) = shown.next() {
            return Err(RpcError::invalid_params(format!(
                "the servers {} and {} both have an app at this URI; list the tools again, which gives each its own",
                app.server, other.server
            )));
        }
        Ok(self.session.server(&app.server).ok().map(|server| Located { server, upstream_name: app.own.clone() }))
    }

    /// `key` is `name` for a prompt and `uri` for a resource. It also finds what only a denied server has, so that the
    /// door refuses the request and records it.
    async fn locate(&self, key: &str, exposed: &str, is_stateless: bool) -> Result<Located, RpcError> {
        self.wait_for_first_listing().await;
        let catalog = self.session.catalog();
        let grant = self.grant();
        let servers = self.session.servers();
        let granted: Vec<_> = servers.iter().filter(|server| server.is_granted_whole(&grant)).collect();

        if key == "name" {
            let unknown = || RpcError::invalid_params(format!("there is no prompt `{}`", one_line(exposed, 200)));
            return locate_prompt(&catalog, exposed, &granted).ok_or_else(unknown);
        }

        let index = catalog.resource_index();
        let mut listed = index.resources.iter().chain(&index.templates).chain(&index.apps);
        let is_listed = listed.any(|item| item.exposed == exposed);
        if !is_listed && let Some((name, own)) = self.session.origins.of_link(exposed) {
            let server = find_server(&granted, &name).ok_or_else(|| resource_not_found(exposed, is_stateless))?;
            return Ok(Located { server: server.clone(), upstream_name: own.into() });
        }

        let shown: Vec<_> = granted.iter().copied().filter(|server| self.session.shows_whole(server, &grant)).collect();
        let preferred = if is_listed { &granted } else { &shown };
        locate_resource(&catalog, exposed, preferred)
            .or_else(|| locate_resource(&catalog, exposed, &granted))
            .ok_or_else(|| resource_not_found(exposed, is_stateless))
    }
}

/// Some clients look among the contents for the URI that they asked for.
fn with_exposed_uri(result: Json, own: &str, exposed: &str) -> Json {
    let Some(members) = result.object() else { return result };
    let Some(contents) = members.get("contents").and_then(Json::items) else { return result };

    let rename = |content: Json| match content.object() {
        Some(members) if members.text("uri").as_deref() == Some(own) => {
            members.with("uri", Json::of(exposed)).to_json()
        }
        _ => content,
    };
    let renamed: Vec<_> = contents.into_iter().map(rename).collect();
    members.with("contents", Json::array(&renamed)).to_json()
}

fn resource_not_found(uri: &str, is_stateless: bool) -> RpcError {
    let code = if is_stateless { RpcError::INVALID_PARAMS } else { RpcError::RESOURCE_NOT_FOUND };
    let data = Some(Json::of(&json!({"uri": uri})));
    RpcError { data, ..RpcError::new(code, "no server has that resource") }
}

fn check_room(watches: &HashMap<String, Watch>, uri: &str) -> Result<(), RpcError> {
    if watches.len() >= MAX_WATCHES && !watches.contains_key(uri) {
        return Err(too_many_watches());
    }
    Ok(())
}

pub(super) fn too_many_watches() -> RpcError {
    RpcError::invalid_params(format!("a client may subscribe to at most {MAX_WATCHES} resources"))
}

fn result_object(reply: &Reply) -> Result<Object, RpcError> {
    reply.json.object().ok_or_else(|| RpcError::new(RpcError::INTERNAL, "the server's result is not an object"))
}

fn locate_prompt(catalog: &Catalog, name: &str, servers: &[&SessionServer]) -> Option<Located> {
    let prompt = catalog.resource_index().prompts.iter().find(|prompt| prompt.exposed == name)?;
    Some(Located { server: find_server(servers, &prompt.server)?.clone(), upstream_name: prompt.own.clone() })
}

fn locate_resource(catalog: &Catalog, uri: &str, servers: &[&SessionServer]) -> Option<Located> {
    if let Some((server, own)) = catalog.resource_index().locate(uri, |server| find_server(servers, server).is_some()) {
        return Some(Located { server: find_server(servers, server)?.clone(), upstream_name: own.into() });
    }

    // A server need not list its resources. If only one server has any, the URI must be one of them.
    let mut with_resources = servers.iter().filter(|server| has_capability(server, "resources"));
    match (with_resources.next(), with_resources.next()) {
        (Some(&only), None) => Some(Located { server: only.clone(), upstream_name: uri.into() }),
        _ => None,
    }
}

fn find_server<'a>(servers: &[&'a SessionServer], name: &str) -> Option<&'a SessionServer> {
    servers.iter().copied().find(|server| server.name == name)
}

fn has_capability(server: &SessionServer, capability: &str) -> bool {
    server.running().is_some_and(|server| server.status().listing.offer.capabilities.get(capability).is_some())
}

fn to_rpc_error(error: CallError, is_stateless: bool) -> RpcError {
    match error {
        CallError::Server { error: UpstreamError::Rpc(mut rpc_error), .. } => {
            // The stateless protocol has no code of its own for a missing resource.
            if is_stateless && rpc_error.code == RpcError::RESOURCE_NOT_FOUND {
                rpc_error.code = RpcError::INVALID_PARAMS;
            }
            rpc_error
        }
        CallError::Denied { .. } => RpcError::invalid_params(error.describe(CommandStyle::Shell)),
        _ => RpcError::new(RpcError::INTERNAL, error.describe(CommandStyle::Shell)),
    }
}
