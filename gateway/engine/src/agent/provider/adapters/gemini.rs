//! Gemini's `streamGenerateContent`. The raw answer is its list of parts, each with its own `thoughtSignature`.

use serde_json::{Value, json};
use url::Url;

use super::{Adapter, Fields, append, endpoint, non_empty, thinking, without_nulls};
use crate::agent::TokenCounts;
use crate::agent::provider::draft::{Draft, as_object};
use crate::agent::provider::errors::{ErrorReply, Failure};
use crate::agent::provider::prompt::{Call, Message, Prompt, Step};
use crate::agent::provider::{Stop, ToolSpec};
use crate::agent::transcript::{Api, RawAnswer};
use crate::agent::{Model, Part};

/// What the API takes in place of a signature, for a call that this model did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Default)]
pub(super) struct Gemini {
    parts: Vec<Value>,
}

impl Adapter for Gemini {
    fn url(&self, model: &Model) -> Url {
        // The API's own list of models has them with their collection.
        let has_collection = ["models/", "tunedModels/"].iter().any(|start| model.name.starts_with(start));
        let collection = if has_collection { "" } else { "models/" };
        let mut url = endpoint(model, &format!("{collection}{}:streamGenerateContent", model.name));
        url.query_pairs_mut().append_pair("alt", "sse");
        url
    }

    fn body(&mut self, prompt: &Prompt) -> Value {
        let mut contents = Vec::new();
        for message in &prompt.messages {
            match message {
                Message::User(parts) => contents.push(user_content(parts)),
                Message::Step(step) => contents.extend(step_contents(step)),
            }
        }

        let declarations = non_empty(prompt.tools.iter().map(declaration_of));
        without_nulls(json!({
            "systemInstruction": {"parts": [{"text": prompt.system}]},
            "tools": declarations.map(|declarations| json!([{"functionDeclarations": declarations}])),
            "contents": contents,
            "generationConfig": without_nulls(json!({
                "maxOutputTokens": prompt.model.max_output_tokens,
                "temperature": prompt.temperature(),
                "topP": prompt.top_p(),
                "thinkingConfig": thinking::gemini(prompt),
            })),
        }))
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let usage = &event["usageMetadata"];
        let output_counts = ["candidatesTokenCount", "thoughtsTokenCount"].map(|key| usage.number(key));
        let output = output_counts.into_iter().flatten().reduce(u64::saturating_add);
        let tokens = TokenCounts::new(usage.number("promptTokenCount"), output);
        draft.set_tokens(tokens.with_cache(usage.number("cachedContentTokenCount"), None));

        let feedback = &event["promptFeedback"];
        if !matches!(feedback.text("blockReason"), "" | "BLOCK_REASON_UNSPECIFIED") {
            draft.stop = Some(Stop::Refused(Some(explain(feedback, "blockReason", "blockReasonMessage"))));
        }

        let candidate = &event["candidates"][0];
        for part in candidate["content"].list("parts").iter().filter(|part| part.is_object()) {
            self.add_part(part, draft);
        }
        read_finish_reason(candidate, draft)
    }

    fn finish(&mut self, draft: &mut Draft) -> Option<RawAnswer> {
        let mut parts = std::mem::take(&mut self.parts);
        parts.retain_mut(|part| {
            let Some(function) = part.get_mut("functionCall").filter(|function| function.is_object()) else {
                return true;
            };
            let Some(call) = draft.add_call(function.text("id"), function.text("name"), &function["args"]) else {
                return false;
            };
            function["name"] = call.name.as_str().into();
            function["args"] = as_object(&call.arguments);
            true
        });
        Some(RawAnswer { api: Api::Gemini, content: parts.into(), prefix: None })
    }
}

impl Gemini {
    fn add_part(&mut self, part: &Value, draft: &mut Draft) {
        let text = part.text("text");
        if part["thought"] == true {
            draft.add_thought(text);
        } else {
            draft.add_text(text);
        }

        // A part with a signature must stay as it came.
        let is_plain_text = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
        match self.parts.last_mut() {
            _ if is_plain_text(part) && text.is_empty() => {}
            Some(last) if is_plain_text(part) && is_plain_text(last) && last["thought"] == part["thought"] => {
                append(last, "text", text);
            }
            _ => {
                draft.count(part);
                self.parts.push(part.clone());
            }
        }
    }
}

fn read_finish_reason(candidate: &Value, draft: &mut Draft) -> Result<(), Failure> {
    let explanation = || explain(candidate, "finishReason", "finishMessage");
    draft.stop = Some(match candidate.text("finishReason") {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
        "STOP" | "stop" => Stop::Done,
        "MAX_TOKENS" => Stop::Truncated,
        // The model made a mistake, and is unlikely to make it again.
        "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" => {
            return Err(ErrorReply::new(explanation(), "server_error").into());
        }
        reason @ ("UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "MISSING_THOUGHT_SIGNATURE") => {
            return Err(ErrorReply::new(explanation(), reason).into());
        }
        _ => Stop::Refused(Some(explanation())),
    });
    Ok(())
}

fn explain(object: &Value, reason_key: &str, message_key: &str) -> String {
    match object.text(message_key) {
        "" => object.text(reason_key).into(),
        message => format!("{}: {message}", object.text(reason_key)),
    }
}

fn step_contents(step: &Step) -> Vec<Value> {
    let parts: Vec<Value> = match step.raw.and_then(|raw| raw.content.as_array()) {
        Some(parts) => parts.clone(),
        None => {
            step.text.map(|text| json!({"text": text})).into_iter().chain(step.calls.iter().map(call_part)).collect()
        }
    };

    // Vertex AI refuses an id, so a result has one only if its call came with one.
    let functions = parts.iter().map(|part| &part["functionCall"]).filter(|function| function.is_object());
    let results = non_empty(step.calls.iter().zip(functions).map(|(call, function)| {
        let key = if call.is_error { "error" } else { "output" };
        let result = json!({"id": function["id"], "name": call.name, "response": {key: call.result_text()}});
        json!({"functionResponse": without_nulls(result)})
    }));

    let mut contents = vec![json!({"role": "model", "parts": parts})];
    contents.extend(results.map(|results| json!({"role": "user", "parts": results})));
    contents.extend(step.images_message().as_deref().map(user_content));
    contents
}

fn call_part(call: &Call) -> Value {
    json!({
        "functionCall": {"name": call.name, "args": call.arguments},
        "thoughtSignature": call.legacy_signature.unwrap_or(NO_SIGNATURE),
    })
}

fn user_content(parts: &[Part]) -> Value {
    let part_of = |part: &Part| match part {
        Part::Text { text } => json!({"text": text}),
        Part::Image { mime_type, data } => json!({"inlineData": {"mimeType": mime_type, "data": data}}),
    };
    json!({"role": "user", "parts": parts.iter().map(part_of).collect::<Value>()})
}

fn declaration_of(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema})
}
