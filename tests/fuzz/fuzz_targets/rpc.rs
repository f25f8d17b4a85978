//! A JSON-RPC message or batch, and the raw JSON under it. serde_json is the reference.

#![no_main]

mod support;

use std::collections::BTreeMap;

use bytes::Bytes;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use clotho_shared::rpc::batch::Batch;
use serde_json::Value;
use serde_json::value::RawValue;

type Members<'a> = BTreeMap<String, &'a RawValue>;

support::mutate_as_json!("rpc");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = Bytes::copy_from_slice(input);
    check_json(&bytes);

    let unmarked = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let message = Message::parse(&bytes);
    if let Some(message) = &message {
        assert!(as_raw(unmarked).is_some(), "it is not JSON, and is taken for a message");
        check_line(message);
    }
    if let Ok(members) = serde_json::from_slice(unmarked)
        && as_raw(unmarked).is_some()
    {
        check_fields(&members, message.as_ref());
    }

    check_line(&Message::parse_error(input));
    if let Some(Ok(batch)) = Batch::parse(&bytes) {
        let items: Vec<&RawValue> = serde_json::from_slice(unmarked).unwrap();
        assert_eq!(batch.messages.len() + batch.refusals.len(), items.len());
        let mut alone = items.iter().filter_map(|item| Message::parse(&item.to_string().into()));
        for message in &batch.messages {
            assert!(alone.any(|alone| alone.to_line() == message.to_line()), "it is another message in a batch");
        }
    }
});

fn as_raw(bytes: &[u8]) -> Option<&RawValue> {
    serde_json::from_str(str::from_utf8(bytes).ok()?).ok()
}

fn check_json(bytes: &Bytes) {
    let json = Json::parse(bytes.clone()).ok();
    assert_eq!(json.as_ref().map(Json::as_bytes), as_raw(bytes).map(|raw| raw.get().as_bytes()));

    let repaired = Json::parse_lenient(bytes).ok();
    assert!(repaired.as_ref().is_none_or(|repaired| as_raw(repaired.as_bytes()).is_some()));
    if let Some(json) = json {
        assert!(repaired.is_some_and(|repaired| repaired == json || json.to_value().is_err()), "valid JSON is changed");
        serde_json::from_str::<Value>(&json.to_value_lossy().to_string()).unwrap();
        check_parts(&json, 4);
    }
}

fn check_parts(json: &Json, depth: usize) {
    let text = json.to_string();
    if let Ok(string) = serde_json::from_str::<String>(&text) {
        assert_eq!(json.as_str().unwrap(), string);
    }
    if let Ok(members) = serde_json::from_str::<Members>(&text) {
        assert!(json.members().all(|(key, _)| members.contains_key(&*key)));
        let object = json.object().unwrap();
        for (key, value) in members {
            assert_eq!(json.get(&key).unwrap().to_string(), value.get());
            assert_eq!(object.get(&key), json.get(&key).as_ref());
        }
        assert!(object.to_json().is_equivalent(json));
    }
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(&text) {
        assert!(json.items().unwrap().iter().map(Json::to_string).eq(items.iter().map(|item| item.get())));
    }

    if depth > 0 {
        for part in json.members().map(|(_, value)| value).chain(json.items().into_iter().flatten()) {
            check_parts(&part, depth - 1);
        }
    }
}

/// What is passed on is one line of JSON, which is passed on as it is.
fn check_line(message: &Message) {
    let line = message.to_line();
    assert_eq!(line.iter().position(|byte| matches!(byte, b'\n' | b'\r')), Some(line.len() - 1));
    assert!(as_raw(&line).is_some());
    // An error's `data` of null is the same as none.
    let again = Message::parse(&line).unwrap().to_line();
    assert!(again == line || line.ends_with(b",\"data\":null}}\n"), "{line:?} becomes {again:?}");
}

/// No field changes, and a message that follows the specification is read as what it is.
fn check_fields(members: &Members, message: Option<&Message>) {
    let field = |key: &str| members.get(key).map(|value| value.get()).filter(|value| *value != "null");
    let is_field = |json: &Json, key: &str, absent: &str| json.to_string() == field(key).unwrap_or(absent);
    let method = field("method").and_then(|method| serde_json::from_str::<String>(method).ok());
    let is_method = |name: &str| method.as_ref().is_none_or(|method| method == name);

    let kind = match message {
        Some(Message::Request { id, method, params }) => {
            assert!(is_field(id, "id", "") && is_method(method) && is_field(params, "params", "{}"));
            "request"
        }
        Some(Message::Notification { method, params }) => {
            assert!(field("id").is_none() && is_method(method) && is_field(params, "params", "{}"));
            "notification"
        }
        Some(Message::Response { id, outcome }) => {
            assert!(is_field(id, "id", "null") && outcome.iter().all(|result| is_field(result, "result", "{}")));
            if outcome.is_ok() { "result" } else { "error" }
        }
        None => "none",
    };

    let expected = match ["jsonrpc", "id", "method", "result", "error"].map(|key| field(key).is_some()) {
        [true, true, true, false, false] if method.is_some() => "request",
        [true, false, true, false, false] if method.is_some() => "notification",
        [true, _, false, true, false] => "result",
        [true, _, false, false, true] => "error",
        _ => return,
    };
    assert_eq!(kind, expected);
}
