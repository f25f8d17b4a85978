//! Pipelines as two tools, for a model or an MCP client. Like search, they only lead to the door.

use clotho_gateway_core::{FLOW_TOOL, Output, STARTUP_TIMEOUT};
use clotho_shared::json::{Json, Object};
use serde_json::{Value, json};

use super::{Pipeline, verbs};

const REGISTRY_TOOL: &str = "toolflow_registry";

pub fn definitions() -> [Value; 2] {
    [
        json!({
            "name": FLOW_TOOL,
            "description": "Runs several tool calls as one pipeline, and returns only the last value. Use it to keep bulky data out of \
                your context. Write `verb args |> verb args`. Any tool is a verb that takes a JSON object, in which $path.to.value \
                picks from the current value. Also: jq 'PROGRAM', each VERB, tee VERB, echo, json, get 'URL', read 'PATH', write 'PATH'. \
                Example: db.query {\"sql\": \"…\"} |> jq '.rows' |> each mail.send {\"to\": $email}",
            "inputSchema": {"type": "object", "properties": {"flow": {"type": "string"}}, "required": ["flow"]},
        }),
        json!({
            "name": REGISTRY_TOOL,
            "description": "Lists the verbs of toolflow. With a query, it finds the best few, with their schemas.",
            "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}},
            "annotations": {"readOnlyHint": true},
        }),
    ]
}

impl Pipeline<'_> {
    /// `None` if `name` is neither of the two.
    pub async fn handle(&self, name: &str, arguments: &Json) -> Option<Output> {
        let argument = |key| arguments.object().and_then(|arguments| arguments.text(key));
        let (data, is_error) = match (name, argument("flow")) {
            (FLOW_TOOL, None) => return Some(Output::failure("expected {flow}, with the pipeline as text")),
            (FLOW_TOOL, Some(script)) => {
                let outcome = self.run(&script, Json::NULL, None).await;
                (outcome.to_json(), outcome.error.is_some())
            }
            (REGISTRY_TOOL, _) => {
                self.session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |_| {}).await;
                let verbs = verbs(self.session, self.grant, argument("query").as_deref());
                (Json::of(&json!({"verbs": verbs, "unavailable": self.session.missing(self.grant)})), false)
            }
            _ => return None,
        };
        let content = Json::of(&json!([{"type": "text", "text": data.to_string()}]));
        let result = Object::default()
            .with("content", content)
            .with("structuredContent", data)
            .with("isError", Json::of(&is_error));
        Some(Output(result.to_json()))
    }
}
