//! Pipelines as two tools, for a model or an MCP client. Each call in a pipeline needs its own permission.

use clotho_gateway_core::meta_tools::{PIPELINE, PIPELINE_REGISTRY};
use clotho_gateway_core::{Output, STARTUP_TIMEOUT, diagnostics};
use clotho_shared::json::{Json, Object};
use serde_json::{Value, json};

use super::{Input, Pipeline, verbs};

pub fn definitions() -> [Value; 2] {
    [
        json!({
            "name": PIPELINE,
            "description": "Runs several tool calls as one pipeline, and returns only the last value. Use it to keep bulky data out of \
                your context. Write `verb args |> verb args`. Any tool is a verb that takes a JSON object, in which $path.to.value \
                picks from the current value. Also: jq 'PROGRAM', each VERB, tee VERB, echo, json, get 'URL', read 'PATH', write 'PATH'. \
                Example: db.query {\"sql\": \"…\"} |> jq '.rows' |> each mail.send {\"to\": $email}",
            "inputSchema": {"type": "object", "properties": {"flow": {"type": "string"}}, "required": ["flow"]},
        }),
        json!({
            "name": PIPELINE_REGISTRY,
            "description": "Lists the verbs of toolflow. With a query, it finds the best few, with their schemas.",
            "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}},
            "annotations": {"readOnlyHint": true},
        }),
    ]
}

impl Pipeline<'_> {
    /// The result of `toolflow`, and whether a call in it failed but may have had its effect.
    pub async fn run_as_tool(&self, arguments: &Json) -> (Output, bool) {
        let Some(script) = text_argument(arguments, "flow") else {
            return (Output::failure("expected {flow}, with the pipeline as text"), false);
        };
        let outcome = self.run(&script, Input::Value(Json::NULL), None).await;
        (structured(outcome.to_json(), &outcome.attachments, outcome.error.is_some()), outcome.is_unknown)
    }

    /// The result of `toolflow_registry`.
    pub async fn list_as_tool(&self, arguments: &Json) -> Output {
        self.session.wait_for_startup(STARTUP_TIMEOUT, |_| true, |_| {}).await;
        let query = text_argument(arguments, "query");
        let verbs = verbs(self.session, self.grant, query.as_deref()).await;
        let unavailable = diagnostics::unavailable_servers(self.session, self.grant);
        structured(Json::of(&json!({"verbs": verbs, "unavailable": unavailable})), &[], false)
    }
}

fn text_argument(arguments: &Json, name: &str) -> Option<String> {
    arguments.object()?.text(name)
}

/// Attachments stay blocks of their own, so that a model gets an image as an image.
fn structured(data: Json, attachments: &[Json], is_error: bool) -> Output {
    let text = Json::of(&json!({"type": "text", "text": data.to_string()}));
    let content = Json::array([&text].into_iter().chain(attachments));
    let result =
        Object::default().with("content", content).with("structuredContent", data).with("isError", Json::of(&is_error));
    Output(result.to_json())
}
