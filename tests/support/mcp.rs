//! An MCP client for either protocol version, connected to `clotho mcp serve`.

use serde_json::{Value, json};

use super::rpc::Rpc;
use super::{World, merged};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Era {
    Initialize,
    Stateless,
}

pub(crate) const ERAS: [Era; 2] = [Era::Initialize, Era::Stateless];

pub(crate) fn stateless_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}, "sampling": {}},
    })
}

pub(crate) fn initialize_params() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {"elicitation": {}, "sampling": {}}, "clientInfo": {"name": "test", "version": "1"}})
}

pub(crate) struct McpClient {
    pub(crate) rpc: Rpc,
    pub(crate) era: Era,
    pub(crate) greeting: Value,
    capabilities: Value,
}

impl McpClient {
    pub(crate) fn start(world: &World, flags: &str, era: Era) -> Self {
        Self::declaring(world, flags, era, initialize_params()["capabilities"].clone())
    }

    pub(crate) fn declaring(world: &World, flags: &str, era: Era, capabilities: Value) -> Self {
        let params = merged(initialize_params(), json!({"capabilities": capabilities}));
        let rpc = Rpc::start(world.command(&format!("mcp serve {flags}")));
        let mut client = Self { rpc, era, greeting: Value::Null, capabilities };
        client.greeting = match era {
            Era::Initialize => client.request("initialize", params),
            Era::Stateless => client.request("server/discover", json!({})),
        };
        client
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params, json!({}));
        self.rpc.reply_to(id)
    }

    pub(crate) fn tool_names(&mut self) -> Vec<String> {
        let listing = self.request("tools/list", json!({}));
        let tools = listing["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn begin_call(&mut self, tool: &str, arguments: Value, meta: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}), meta)
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> String {
        text_of(&self.request("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    /// Makes a call that asks one question, and answers it as the protocol version requires.
    #[track_caller]
    pub(crate) fn call_answering(&mut self, tool: &str, method: &str, answer: Value) -> String {
        let id = self.begin_call(tool, json!({}), json!({}));
        if self.era == Era::Initialize {
            self.rpc.answer(method, answer);
            return text_of(&self.rpc.reply_to(id));
        }
        let asked = self.rpc.reply_to(id);
        let (key, question) =
            asked["inputRequests"].as_object().and_then(|all| all.iter().next()).unwrap_or_else(|| panic!("{asked}"));
        assert_eq!(asked["resultType"], json!("input_required"));
        assert_eq!(question["method"], json!(method));
        text_of(&self.request(
            "tools/call",
            json!({"name": tool, "inputResponses": {key: answer}, "requestState": asked["requestState"]}),
        ))
    }

    /// Subscribes to changes in the tool list and in these resources.
    pub(crate) fn listen(&mut self, uris: &[&str]) {
        if self.era == Era::Initialize {
            for uri in uris {
                assert_eq!(self.request("resources/subscribe", json!({"uri": uri})), json!({}));
            }
            return;
        }
        self.begin(
            "subscriptions/listen",
            json!({"notifications": {"toolsListChanged": true, "resourceSubscriptions": uris}}),
            json!({}),
        );
        self.rpc.expect("notifications/subscriptions/acknowledged");
    }

    fn begin(&mut self, method: &str, mut params: Value, meta: Value) -> u64 {
        let own = merged(stateless_meta(), json!({"io.modelcontextprotocol/clientCapabilities": self.capabilities}));
        params["_meta"] = if self.era == Era::Stateless { merged(own, meta) } else { meta };
        self.rpc.begin(method, params)
    }
}

#[track_caller]
fn text_of(result: &Value) -> String {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}")).into()
}
