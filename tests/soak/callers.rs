//! A client that calls tools, for each way into the daemon.

use super::setup::Soak;
use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, McpClient};
use crate::support::*;

/// Takes a tool and its arguments, and gives the whole reply.
pub(super) type Caller = Box<dyn FnMut(&str, Value) -> String + Send>;

pub(super) fn of_every_kind(soak: &Soak) -> Vec<Caller> {
    let params = |tool: &str, arguments| json!({"name": tool, "arguments": arguments});
    let mut callers = Vec::<Caller>::new();

    for era in ERAS {
        let mut client = McpClient::start(&soak.world, "", era);
        callers.push(Box::new(move |tool, arguments| {
            client.rpc.unread.clear();
            client.request("tools/call", params(tool, arguments)).to_string()
        }));
    }

    let http = Http::of(&soak.world);
    for session in [Some(http.open_session()), None] {
        let http = http.with(http.token.clone());
        callers.push(Box::new(move |tool, arguments| {
            let headers = Vec::from_iter(session.as_deref().map(|id| ("mcp-session-id", id)));
            http.post("tools/call", params(tool, arguments), &headers).2
        }));
    }

    let mut client = soak.connect();
    callers.push(Box::new(move |tool, arguments| {
        client.unread.clear();
        client.request("_clotho/call", json!({"tool": tool, "arguments": {"json": arguments.to_string()}})).to_string()
    }));
    callers
}
