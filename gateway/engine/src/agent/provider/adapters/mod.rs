//! Each API's form of a request and of a streamed answer.
//!
//! Events are read as plain JSON, so that an unknown event or an oddly typed field costs nothing, and so that whatever
//! a provider attaches to an answer can go back to it.

mod anthropic;
mod attached_fields;
mod call_fragments;
mod chat_completions;
mod gemini;
mod ollama;
mod responses;
mod stored_thinking;
mod thinking;

use serde_json::Value;
use url::Url;

use super::draft::Draft;
use super::errors::Failure;
use super::prompt::Prompt;
use crate::agent::Model;
use crate::agent::transcript::{Api, RawAnswer};

/// A value of this trait serves one request.
pub(super) trait Adapter: Send {
    fn url(&self, model: &Model) -> Url;

    fn body(&mut self, prompt: &Prompt) -> Value;

    /// Reads one event of the stream.
    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure>;

    /// Reads a `[DONE]` line, which ends an answer in only one API.
    fn read_done(&mut self, _draft: &mut Draft) {}

    /// Adds the calls to the draft, and returns what the model needs back in later requests.
    fn finish(&mut self, draft: &mut Draft) -> Option<RawAnswer>;
}

pub(super) fn new(api: Api) -> Box<dyn Adapter> {
    match api {
        Api::Anthropic => Box::<anthropic::Anthropic>::default(),
        Api::Responses => Box::<responses::Responses>::default(),
        Api::ChatCompletions => Box::<chat_completions::ChatCompletions>::default(),
        Api::Gemini => Box::<gemini::Gemini>::default(),
        Api::Ollama => Box::<ollama::Ollama>::default(),
    }
}

/// The address of a path below the model's root. The root's query is kept, since Azure's has its API version.
fn endpoint(model: &Model, path: &str) -> Url {
    let mut url = model.base_url.clone();
    url.set_path(&format!("{}{path}", model.base_url.path()));
    url
}

/// Leaves out the members that are null, which stand for settings that were not made.
fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    object
}

/// Providers refuse an empty list of tools.
fn non_empty(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

/// Appends to a string member, which is made if need be.
fn append(object: &mut Value, key: &str, more: &str) {
    let Some(members) = object.as_object_mut() else { return };
    match members.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => _ = members.insert(key.into(), more.into()),
    }
}

/// Reads of a field that give an empty value when it is missing or has another type.
trait Fields {
    fn text(&self, key: &str) -> &str;

    /// One object counts as a list of one.
    fn list(&self, key: &str) -> &[Value];

    /// Some servers write numbers as strings, or with a fraction.
    fn number(&self, key: &str) -> Option<u64>;
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        match &self[key] {
            Value::Array(items) => items,
            object @ Value::Object(_) => std::slice::from_ref(object),
            _ => &[],
        }
    }

    fn number(&self, key: &str) -> Option<u64> {
        match &self[key] {
            Value::String(text) => text.parse().ok(),
            number => number.as_u64().or_else(|| Some(number.as_f64()? as u64)),
        }
    }
}
