//! A server in memory, for tests on paused time.

use std::sync::Arc;

use bytes::Bytes;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::mux::Mux;

/// It answers the handshake and `tools/list`, and leaves any other request to the test.
#[derive(Default)]
pub(crate) struct FakeServer(Mutex<Script>);

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) tools: Vec<&'static str>,
    pub(crate) refuses_to_start: bool,
    pub(crate) panics_at_start: bool,
    pub(crate) fails_listings: usize,
    pub(crate) starts: Vec<Instant>,
    received: Vec<Value>,
    mux: Option<Arc<Mux>>,
}

pub(crate) fn message(value: Value) -> Message {
    Message::parse(&Json::of(&value).into()).unwrap()
}

impl FakeServer {
    pub(crate) fn script(&self) -> parking_lot::MutexGuard<'_, Script> {
        self.0.lock()
    }

    pub(crate) fn start(&self, mux: &Arc<Mux>) {
        let mut script = self.script();
        script.starts.push(Instant::now());
        script.mux = Some(mux.clone());
        assert!(!script.panics_at_start, "a scripted panic");
        if script.refuses_to_start {
            mux.close("exited with status 1");
        }
    }

    pub(crate) fn receive(&self, line: &Bytes) {
        let request: Value = serde_json::from_slice(line).unwrap();
        let mut script = self.script();
        script.received.push(request.clone());
        let mut reply = match request["method"].as_str() {
            Some("server/discover") => json!({"error": {"code": -32601, "message": "no such method"}}),
            Some("initialize") => {
                let info = json!({"name": "fake", "version": "1"});
                json!({"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}})
            }
            Some("tools/list") if script.fails_listings > 0 => {
                script.fails_listings -= 1;
                json!({"error": {"code": -32603, "message": "busy"}})
            }
            Some("tools/list") => {
                let tools: Vec<_> = script.tools.iter().map(|name| json!({"name": name})).collect();
                json!({"result": {"tools": tools}})
            }
            _ => return,
        };
        drop(script);

        reply["id"] = request["id"].clone();
        self.send(reply);
    }

    pub(crate) fn send(&self, value: Value) {
        self.mux().receive(message(value), None);
    }

    pub(crate) fn exit(&self) {
        self.mux().close("exited with status 9");
    }

    /// The messages received with this method. `null` selects the responses, which have none.
    pub(crate) fn received(&self, method: impl Into<Value>) -> Vec<Value> {
        let method = method.into();
        self.script().received.iter().filter(|message| message["method"] == method).cloned().collect()
    }

    fn mux(&self) -> Arc<Mux> {
        self.script().mux.clone().unwrap()
    }
}
