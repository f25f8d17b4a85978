//! Prompts, resources and completion: each request goes to the one server that it is about.

use std::collections::HashMap;
use std::sync::Arc;

use clotho_gateway_core::explain;
use clotho_gateway_upstream::{Passthrough, Reply, Server, UpstreamError, Watch};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::text::one_line;
use parking_lot::Mutex;
use serde_json::json;

use super::caller::McpCaller;
use super::request::Request;
use super::session::{McpSession, uncacheable};

const MAX_WATCHES: usize = 1024;

impl McpSession {
    /// `prompts/get` or `resources/read`.
    pub(super) async fn fetch(
        &self,
        request: &mut Request,
        passthrough: Passthrough,
        caller: &McpCaller,
    ) -> Result<Reply, RpcError> {
        let key = if request.method == "prompts/get" { "name" } else { "uri" };
        let (server, own) = self.locate(key, &request.text(key)?, request.is_stateless).await?;
        let params = std::mem::take(&mut request.params).with(key, Json::of(&own));
        let upstream = clotho_gateway_upstream::Request {
            caller: Some(caller),
            ..clotho_gateway_upstream::Request::passthrough(&request.method, params, passthrough)
        };
        let reply = server.request(upstream).await.map_err(|fault| as_error(&server, fault, request.is_stateless))?;
        if key == "uri" && request.is_stateless && !reply.needs_input {
            return Ok(Reply::of(uncacheable(reply.json.object().unwrap_or_default()).to_json()));
        }
        Ok(reply)
    }

    pub(super) async fn complete(&self, mut request: Request) -> Result<Object, RpcError> {
        let reference = request.params.take("ref").and_then(|reference| reference.object()).unwrap_or_default();
        let key = if reference.get("uri").is_some() { "uri" } else { "name" };
        let (server, own) = self.locate(key, &reference.text(key).unwrap_or_default(), true).await?;
        if server.status().listing.offer.capabilities.get("completions").is_none() {
            return Ok(Object::default().with("completion", Json::of(&json!({"values": []}))));
        }
        let params = request.params.with("ref", reference.with(key, Json::of(&own)).to_json());
        let reply = server.request(clotho_gateway_upstream::Request::new(&request.method, params)).await;
        Ok(reply.map_err(|fault| as_error(&server, fault, true))?.json.object().unwrap_or_default())
    }

    pub(super) async fn subscribe(&self, uri: &str, watches: &Mutex<HashMap<String, Watch>>) -> Result<(), RpcError> {
        if watches.lock().len() >= MAX_WATCHES {
            return Err(RpcError::invalid_params(format!("a client may watch {MAX_WATCHES} resources")));
        }
        let (server, own) = self.locate("uri", uri, false).await?;
        let watch = Watch::start(&server, &own).await;
        watches.lock().insert(uri.into(), watch);
        Ok(())
    }

    /// The server behind a prompt's `name` or a resource's `uri`, and what that server calls it.
    async fn locate(&self, key: &str, exposed: &str, is_stateless: bool) -> Result<(Arc<Server>, String), RpcError> {
        self.await_first_listing().await;
        let (catalog, whole) = (self.session.catalog(), self.session.whole_servers(&self.grant()));
        let may_use = |server: &Server| whole.iter().any(|granted| granted.name() == server.name());
        if key == "name" {
            let prompt = catalog
                .resource_index()
                .prompts
                .iter()
                .find(|prompt| prompt.exposed == exposed && may_use(&prompt.server));
            let unknown = || RpcError::invalid_params(format!("there is no prompt `{}`", one_line(exposed, 200)));
            return prompt.map(|prompt| (prompt.server.clone(), prompt.own.clone())).ok_or_else(unknown);
        }
        let with_resources: Vec<_> = whole
            .iter()
            .filter(|server| server.status().listing.offer.capabilities.get("resources").is_some())
            .collect();
        let only_one = with_resources
            .first()
            .filter(|_| with_resources.len() == 1)
            .map(|server| (Arc::clone(server), exposed.into()));
        catalog.resource_index().locate(exposed, may_use).or(only_one).ok_or_else(|| {
            let code = if is_stateless { RpcError::INVALID_PARAMS } else { RpcError::RESOURCE_NOT_FOUND };
            RpcError {
                data: Some(Json::of(&json!({"uri": exposed}))),
                ..RpcError::new(code, "no server has that resource")
            }
        })
    }
}

fn as_error(server: &Server, fault: UpstreamError, is_stateless: bool) -> RpcError {
    match fault {
        UpstreamError::Rpc(error) if is_stateless && error.code == RpcError::RESOURCE_NOT_FOUND => {
            RpcError { code: RpcError::INVALID_PARAMS, ..error }
        }
        UpstreamError::Rpc(error) => error,
        fault => RpcError::new(RpcError::INTERNAL, server.redactor.apply(&explain(server.name(), &fault))),
    }
}
