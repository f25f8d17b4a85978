//! The checks of the fuzz target `provider`.

use std::collections::HashSet;
use std::convert::Infallible;

use clotho_shared::variables::Environment;
use futures::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::draft::Draft;
use super::features::Features;
use super::http::read_answer;
use super::prompt::Prompt;
use super::{Completion, ModelError, ModelRequest, ToolSpec, adapters};
use crate::agent::transcript::{Answer, Api};
use crate::agent::{Entry, Model, Part, Update};

const APIS: [Api; 5] = [Api::Anthropic, Api::Responses, Api::ChatCompletions, Api::Gemini, Api::Ollama];
const KEY: &str = "sk-0123456789";
const RESULT: &str = "the result of a call";

/// The first line's first byte picks the API, and its others give the lengths of the chunks. The rest is the reply.
pub async fn fuzz_provider(input: &[u8]) {
    let Some(line_end) = input.iter().position(|byte| *byte == b'\n') else { return };
    let ([api, lengths @ ..], reply) = (&input[..line_end], &input[line_end + 1..]) else { return };
    let profile = json!({"provider": "openai", "model": "m", "base_url": "localhost:1", "api_key": KEY});
    let mut model = Model::from_profile(serde_json::from_value(profile).unwrap(), &Environment::default()).unwrap();
    model.api = APIS[usize::from(api.wrapping_sub(b'0')) % APIS.len()];

    let whole = read(&model, vec![reply.to_vec()]).await;
    let in_chunks = read(&model, split(reply, lengths)).await;
    assert_eq!(describe(&whole), describe(&in_chunks), "the chunks' boundaries change the answer");

    match whole {
        Ok(completion) => check_next_request(&model, completion.answer),
        Err(error) => assert!(!error.message.contains(KEY) && !error.message.contains('\n'), "{error}"),
    }
}

fn split(mut reply: &[u8], lengths: &[u8]) -> Vec<Vec<u8>> {
    let lengths = lengths.iter().map(|byte| usize::from(byte % 48).max(1)).cycle();
    let mut chunks: Vec<_> = lengths.map_while(|length| Some(reply.split_off(..length)?.to_vec())).collect();
    chunks.push(reply.to_vec());
    chunks
}

async fn read(model: &Model, chunks: Vec<Vec<u8>>) -> Result<Completion, ModelError> {
    let shown = Mutex::new(String::new());
    let show = |update: Update| {
        if let Update::Text(text) = update {
            shown.lock().push_str(text);
        }
    };

    let mut adapter = adapters::new(model.api);
    body(&mut *adapter, model, &[]);
    let stream = reqwest::Body::wrap_stream(stream::iter(chunks.into_iter().map(Ok::<_, Infallible>)));
    let response = ::http::Response::new(stream).into();
    let completion = read_answer(response, &mut *adapter, &mut Draft::new(&show), model).await?;
    assert_eq!(completion.answer.text, *shown.lock(), "the user saw other text than is stored");
    Ok(completion)
}

fn body(adapter: &mut dyn adapters::Adapter, model: &Model, entries: &[Entry]) -> Value {
    let tools = ["read", "write"].map(|name| ToolSpec::of(&json!({"name": name})));
    adapter.body(&Prompt::new(model, ModelRequest { system: "", entries, tools: &tools }, &Features::new()))
}

/// Without the ids that were made up, which are random.
fn describe(outcome: &Result<Completion, ModelError>) -> String {
    let Completion { answer, tokens, stop } = match outcome {
        Ok(completion) => completion,
        Err(error) => return format!("{error:?}"),
    };
    let made_up = answer.calls.iter().map(|call| &call.id).filter(|id| id.starts_with("call_") && id.len() == 17);
    made_up.fold(json!([answer, tokens, format!("{stop:?}")]).to_string(), |text, id| text.replace(id, "call_"))
}

/// A provider refuses every later request of a chat in which the calls and their results do not pair up.
fn check_next_request(model: &Model, answer: Answer) {
    let ids: Vec<_> = answer.calls.iter().map(|call| call.id.clone()).collect();
    assert_eq!(HashSet::<_>::from_iter(&ids).len(), ids.len(), "two calls have one id");
    assert!(answer.calls.iter().all(|call| !call.id.is_empty() && !call.name.is_empty()));

    let stored = serde_json::to_string(&Entry::Assistant(answer)).unwrap();
    let mut entries = vec![serde_json::from_str(&stored).expect("a stored answer can be read")];
    entries.extend(ids.iter().map(|id| Entry::Result {
        id: id.clone(),
        parts: vec![Part::text(RESULT)],
        is_error: false,
    }));
    let body = body(&mut *adapters::new(model.api), model, &entries);

    let (calls, results) = calls_and_results(model.api, &body);
    assert_eq!((calls.len(), &results), (ids.len(), &calls), "{body}");
}

/// What identifies each call and each result in a request.
fn calls_and_results(api: Api, body: &Value) -> (Vec<Value>, Vec<Value>) {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let nested = |outer: &str, inner: &str| Vec::from_iter(items(&body[outer]).iter().flat_map(|it| items(&it[inner])));
    let found =
        |list: &[Value], pointer: &str| Vec::from_iter(list.iter().filter_map(|it| it.pointer(pointer)).cloned());
    let of_type = |list: &[Value], kind: &str, key: &str| {
        Vec::from_iter(list.iter().filter(|item| item["type"] == kind).map(|item| item[key].clone()))
    };

    // A result that the provider itself wrote into its answer goes back to it too.
    let ours = |list: &[Value]| Vec::from_iter(list.iter().filter(|item| item.to_string().contains(RESULT)).cloned());

    match api {
        Api::Anthropic => {
            let blocks = nested("messages", "content");
            (of_type(&blocks, "tool_use", "id"), found(&ours(&blocks), "/tool_use_id"))
        }
        Api::Responses => {
            let input = items(&body["input"]);
            (of_type(&input, "function_call", "call_id"), found(&ours(&input), "/call_id"))
        }
        Api::Gemini => {
            let parts = nested("contents", "parts");
            (found(&parts, "/functionCall/name"), found(&ours(&parts), "/functionResponse/name"))
        }
        Api::ChatCompletions | Api::Ollama => {
            let messages = items(&body["messages"]);
            (found(&nested("messages", "tool_calls"), "/id"), found(&ours(&messages), "/tool_call_id"))
        }
    }
}
