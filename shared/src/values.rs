//! Looking through JSON that has been parsed.

use std::collections::HashSet;

use serde_json::Value;

/// Each property of an object's JSON Schema: its name, its own schema, and whether it is required.
pub fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value, bool)> {
    let required: HashSet<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(move |(name, property)| (name, property, required.contains(name.as_str())))
}

/// Every string in a value, at any depth. Keys do not count.
pub fn texts_in(value: &Value) -> Vec<&str> {
    let mut texts = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => texts.push(text.as_str()),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values()),
            _ => {}
        }
    }
    texts
}
