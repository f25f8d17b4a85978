//! Code mode as a tool, for a model or an MCP client. Each call in a script needs its own permission.

use clotho_gateway_core::meta_tools::RUN_CODE;
use clotho_gateway_core::{Access, Output};
use clotho_shared::json::{Json, Object};
use serde_json::{Value, json};

use super::Script;
use super::limits::MAX_VALUE_FOR_MODEL;

pub fn definition() -> Value {
    json!({
        "name": RUN_CODE,
        "description": "Runs the body of an async JavaScript function that calls tools. Only what it returns and logs comes \
            back, so use it to chain calls and filter bulky data. `await tools.SERVER.TOOL({...})` gives the result, parsed if \
            it is JSON, and throws if the tool fails. Promise.all runs calls side by side. No TypeScript, imports, files or \
            network. Example: const {rows} = await tools.db.query({sql: \"…\"}); return rows.map(row => row.email)",
        "inputSchema": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    })
}

/// The result of `run_code`, and whether a call in it failed but may have had its effect.
pub async fn run_as_tool(access: Access<'_>, arguments: &Json) -> (Output, bool) {
    let Some(code) = arguments.object().and_then(|arguments| arguments.text("code")) else {
        return (Output::failure("expected {code}, with the JavaScript as text"), false);
    };
    let report = Script { access, code: &code, max_value: MAX_VALUE_FOR_MODEL, timeout: None }.run().await;
    let outcome = &report.outcome;

    let value = outcome.value.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let mut texts = Vec::from_iter(report.describe_failure().or(value));
    if !outcome.logs.is_empty() {
        texts.push(format!("Logs:\n{}", outcome.logs.join("\n")));
    }
    texts.extend(outcome.warnings.iter().map(|warning| format!("Warning: {warning}")));

    let texts: Vec<_> = texts.iter().map(|text| Json::of(&json!({"type": "text", "text": text}))).collect();
    let content = Json::array(texts.iter().chain(&outcome.attachments));
    let result = Object::default().with("content", content).with("isError", Json::of(&outcome.error.is_some()));
    (Output(result.to_json()), report.is_outcome_unknown())
}
