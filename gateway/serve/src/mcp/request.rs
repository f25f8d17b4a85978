//! A client's request, and the revisions of MCP that it may be in.

use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{RpcError, meta};
use rmcp::model::ProtocolVersion;
use serde_json::json;

pub(super) const STATELESS: &str = "2026-07-28";

pub(super) struct Request {
    pub(super) id: Json,
    pub(super) method: String,
    pub(super) params: Object,
    pub(super) meta: Object,
    pub(super) is_stateless: bool,
}

impl Request {
    pub(super) fn new(id: Json, method: String, params: &Json) -> Self {
        let mut params = params.object().unwrap_or_default();
        let meta = params.take("_meta").and_then(|meta| meta.object()).unwrap_or_default();
        Self {
            is_stateless: meta.get(meta::VERSION).is_some() || method == "server/discover",
            id,
            method,
            params,
            meta,
        }
    }

    pub(super) fn text(&self, key: &str) -> Result<String, RpcError> {
        self.params.text(key).ok_or_else(|| RpcError::invalid_params(format!("{} needs `{key}`", self.method)))
    }

    pub(super) fn check_envelope(&self) -> Result<(), RpcError> {
        let version =
            self.meta.text(meta::VERSION).filter(|_| self.meta.get(meta::CAPABILITIES).is_some_and(Json::is_object));
        match version {
            None => {
                Err(RpcError::invalid_params(format!("`_meta` needs {} and {}", meta::VERSION, meta::CAPABILITIES)))
            }
            Some(version) if version == STATELESS => Ok(()),
            Some(version) => Err(unsupported_version(&version)),
        }
    }
}

pub(super) fn unsupported_version(requested: &str) -> RpcError {
    let data = Some(Json::of(&json!({"supported": [STATELESS], "requested": requested})));
    RpcError { data, ..RpcError::new(RpcError::UNSUPPORTED_VERSION, "that revision of MCP is not supported") }
}

pub(super) fn has_initialize(version: &str) -> bool {
    ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == version && known.has_initialize())
}
