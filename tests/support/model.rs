//! A scripted model, behind each provider's streaming API.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::World;
use super::web::{Request, Response, Web, open_stream, respond};

pub(crate) const PROVIDERS: [&str; 4] = ["openai", "anthropic", "gemini", "ollama"];

#[derive(Clone)]
pub(crate) enum Step {
    Say(&'static str),
    Call(Vec<(&'static str, Value)>),
    Fail(u16, &'static [(&'static str, &'static str)], Value),
    /// Says this, and then the stream just stops.
    BreakOff(&'static str),
    /// Says this, and then nothing more.
    Stall(&'static str),
}

pub(crate) fn call(tool: &'static str, arguments: Value) -> Step {
    Step::Call(vec![(tool, arguments)])
}

pub(crate) struct Model {
    web: Web,
    provider: &'static str,
}

impl Model {
    /// Makes it the world's default model. Once its steps are used up, it says "Done."
    pub(crate) fn start(world: &World, provider: &'static str, steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = Mutex::new(VecDeque::from_iter(steps));
        let stalled = Mutex::new(Vec::new());
        let web = Web::start(move |_| match steps.lock().unwrap().pop_front().unwrap_or(Step::Say("Done.")) {
            Step::Say(text) => stream(provider, &events(provider, text, &[])),
            Step::Call(calls) => stream(provider, &events(provider, "", &calls)),
            Step::Fail(status, headers, body) => respond(status, headers, body.to_string()),
            Step::BreakOff(text) => stream(provider, &without_end(provider, text)),
            Step::Stall(text) => {
                let (sender, response) = open_stream();
                sender.unbounded_send(frame(provider, &without_end(provider, text))).unwrap();
                stalled.lock().unwrap().push(sender);
                response
            }
        });
        let model = Self { web, provider };
        model.set_profile(world, json!({}));
        model
    }

    pub(crate) fn set_profile(&self, world: &World, more: Value) {
        let profile =
            json!({"provider": self.provider, "model": "m", "base_url": self.url(), "api_key": "planted-model-key"});
        world.write(
            "home/profiles.json",
            json!({"default": "test", "profiles": {"test": super::merged(profile, more)}}),
        );
    }

    pub(crate) fn url(&self) -> String {
        self.web.url("")
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.web.requests(|_| true)
    }

    pub(crate) fn body(&self, index: usize) -> Value {
        self.requests()[index].json.clone()
    }

    /// The last message of a request in OpenAI's form.
    pub(crate) fn last_message(&self, index: usize) -> String {
        self.body(index)["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().into()
    }

    /// The name and the schema of each tool in a request.
    pub(crate) fn tools(&self, index: usize) -> Vec<(String, Value)> {
        let tools = &self.body(index)["tools"];
        let tools = tools[0].get("functionDeclarations").unwrap_or(tools).as_array().unwrap().iter();
        let schema = |tool: &Value| {
            ["parameters", "input_schema", "parametersJsonSchema"].iter().find_map(|key| tool.get(key)).unwrap().clone()
        };
        tools
            .map(|tool| tool.get("function").unwrap_or(tool))
            .map(|tool| (tool["name"].as_str().unwrap().into(), schema(tool)))
            .collect()
    }
}

fn events(provider: &str, text: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    let words = text.split_inclusive(' ');
    let has_calls = !calls.is_empty();
    let calls = calls.iter();

    match provider {
        "openai" => {
            let delta = |delta: Value, reason: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
            let calls = calls.enumerate().map(|(index, (name, arguments))| {
                let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
                json!({"tool_calls": [{"index": index, "id": format!("id{index}"), "type": "function", "function": {"name": name, "arguments": arguments}}]})
            });
            let deltas =
                words.map(|word| json!({"content": word})).chain(calls).map(|content| delta(content, Value::Null));
            deltas
                .chain([delta(json!({}), json!(if has_calls { "tool_calls" } else { "stop" })), json!("[DONE]")])
                .collect()
        }
        "anthropic" => {
            let block = |index: usize, start: Value, deltas: Vec<Value>| {
                let deltas = deltas
                    .into_iter()
                    .map(move |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}));
                [json!({"type": "content_block_start", "index": index, "content_block": start})]
                    .into_iter()
                    .chain(deltas)
                    .chain([json!({"type": "content_block_stop", "index": index})])
            };
            let mut events =
                vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}})];
            let thought = vec![
                json!({"type": "thinking_delta", "thinking": "Hm."}),
                json!({"type": "signature_delta", "signature": "signed"}),
            ];
            events.extend(block(0, json!({"type": "thinking", "thinking": ""}), thought));
            events.extend(block(
                1,
                json!({"type": "text", "text": ""}),
                words.map(|word| json!({"type": "text_delta", "text": word})).collect(),
            ));
            for (index, (name, arguments)) in calls.enumerate() {
                let start = json!({"type": "tool_use", "id": format!("id{index}"), "name": name, "input": {}});
                events.extend(block(
                    index + 2,
                    start,
                    vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
                ));
            }
            let reason = if has_calls { "tool_use" } else { "end_turn" };
            events.extend([
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}),
                json!({"type": "message_stop"}),
            ]);
            events
        }
        "gemini" => {
            let calls = calls.map(|(name, arguments)| json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "signed"}));
            let parts = words
                .map(|word| json!({"text": word}))
                .chain(calls)
                .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
            parts.chain([json!({"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}]})]).collect()
        }
        _ => {
            let calls = calls.map(|(name, arguments)| json!({"content": "", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}));
            let messages = words
                .map(|word| json!({"content": word}))
                .chain(calls)
                .map(|message| json!({"message": message, "done": false}));
            messages.chain([json!({"message": {"content": ""}, "done": true, "done_reason": "stop"})]).collect()
        }
    }
}

fn without_end(provider: &str, text: &str) -> Vec<Value> {
    let mut events = events(provider, text, &[]);
    events.truncate(events.len() - if matches!(provider, "openai" | "anthropic") { 2 } else { 1 });
    events
}

fn frame(provider: &str, events: &[Value]) -> String {
    let frame = |event: &Value| match (provider, event.as_str()) {
        ("ollama", _) => format!("{event}\n"),
        ("anthropic", _) => format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()),
        (_, Some(word)) => format!("data: {word}\n\n"),
        (_, None) => format!("data: {event}\n\n"),
    };
    events.iter().map(frame).collect()
}

fn stream(provider: &str, events: &[Value]) -> Response {
    respond(
        200,
        &[("content-type", if provider == "ollama" { "application/x-ndjson" } else { "text/event-stream" })],
        frame(provider, events),
    )
}
