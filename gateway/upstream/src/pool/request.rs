//! A request as the rest of the gateway gives it to a server.

use std::time::Duration;

use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::traces::Span;
use clotho_shared::json::Object;
use clotho_shared::rpc::LogLevel;

use crate::transport::headers::Mirror;

/// A request that does not depend on the protocol version.
pub struct Request<'a> {
    pub method: &'a str,
    pub params: Object,
    /// What the caller put in `_meta`.
    pub meta: Object,
    /// The least severe log messages that the caller wants; none when absent.
    pub log_level: Option<LogLevel>,
    pub mirrors: &'a [Mirror],
    pub caller: Option<&'a dyn Caller>,
    /// How long the server may go without replying or reporting progress; its `call_timeout` by default.
    pub limit: Option<Duration>,
    /// Whether a server of the legacy protocol is asked to make a task of it. A stateless server decides by itself.
    pub asks_for_task: bool,
    /// It is told what only the connection knows.
    pub span: Option<&'a Span>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, params: Object) -> Self {
        Self::passthrough(method, params, Passthrough::default())
    }

    pub fn passthrough(method: &'a str, params: Object, passthrough: Passthrough) -> Self {
        let Passthrough { params: extra_params, meta, log_level } = passthrough;
        let params = params.chain(extra_params);
        Self {
            method,
            params,
            meta,
            log_level,
            mirrors: &[],
            caller: None,
            limit: None,
            asks_for_task: false,
            span: None,
        }
    }
}

/// What an MCP client put in its request for the server, and the gateway only passes on.
#[derive(Default)]
pub struct Passthrough {
    pub params: Object,
    pub meta: Object,
    pub log_level: Option<LogLevel>,
}
