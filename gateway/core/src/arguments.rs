//! A tool's arguments, as a user types them or a client sends them.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::did_you_mean;
use serde_json::Value;

/// Clients write "no arguments" in several ways, and some pass on a model's arguments as the string that they came in.
pub fn from_client(given: Option<Json>) -> Json {
    match given.map(Json::unquoted) {
        Some(arguments) if !matches!(arguments.as_bytes(), b"null" | b"[]" | b"\"\"") => arguments,
        _ => Json::EMPTY_OBJECT,
    }
}

/// From `key=value` words. The tool's schema says what type each value is.
pub fn from_pairs(pairs: &[(String, String)], schema: &Value) -> Result<Json> {
    let mut members: Vec<(String, Json)> = Vec::new();
    for (key, text) in pairs {
        check_name(key, schema)?;
        if members.iter().any(|(earlier, _)| earlier == key) {
            bail_usage!(r#"`{key}` is given twice; write a list as {key}='["a", "b"]'"#);
        }
        match typed(text, &schema["properties"][key], schema) {
            Ok(value) => members.push((key.clone(), value)),
            Err(expected) => bail_usage!("`{key}` must be {expected}, not {text:?}"),
        }
    }
    Ok(Object::from_iter(members).to_json())
}

/// Fails if the schema lists its arguments, and this is not one of them.
pub fn check_name(key: &str, schema: &Value) -> Result<()> {
    let is_open = schema.get("additionalProperties").is_some_and(|extra| *extra != false);
    let Some(known) = schema["properties"].as_object().filter(|known| !known.is_empty() && !is_open) else {
        return Ok(());
    };
    if !known.contains_key(key) {
        let names: Vec<_> = known.keys().map(String::as_str).collect();
        bail_usage!(
            "the tool takes no `{key}`{}; it takes {}",
            did_you_mean(key, names.iter().copied()),
            names.join(", ")
        );
    }
    Ok(())
}

/// The value, or what was expected in its place.
fn typed(text: &str, property: &Value, root: &Value) -> Result<Json, String> {
    let types = types_of(property, root, 0);
    let allows = |name: &str| types.is_empty() || types.contains(&name);
    // The text itself is kept, so that no digit of a long number is lost.
    let parsed = Json::parse(text.to_owned()).ok().filter(|json| match json.as_bytes() {
        _ if types.contains(&"string") => false,
        [b'"', ..] => false,
        b"null" => allows("null"),
        b"true" | b"false" => allows("boolean"),
        [b'[', ..] => allows("array"),
        [b'{', ..] => allows("object"),
        _ => allows("number") || (allows("integer") && !text.contains('.')),
    });
    match parsed {
        Some(json) => Ok(json),
        None if allows("string") => Ok(Json::of(text)),
        None if allows("array") && !text.starts_with('[') => {
            typed(text, &property["items"], root).map(|item| Json::of(&[item]))
        }
        None => Err(format!("of type {}", types.join(" or "))),
    }
}

fn types_of<'a>(property: &'a Value, root: &'a Value, depth: usize) -> Vec<&'a str> {
    let mut types: Vec<_> = property["type"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&property["type"]])
        .filter_map(Value::as_str)
        .collect();
    let referred = property["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let options = ["anyOf", "oneOf"]
        .into_iter()
        .filter_map(|key| property[key].as_array())
        .flat_map(|options| options.iter().take(16));
    types.extend(options.chain(referred).filter(|_| depth < 3).flat_map(|option| types_of(option, root, depth + 1)));
    types
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(property: Value, text: &str) -> String {
        let schema = json!({"properties": {"k": property}, "$defs": {"n": {"type": "number"}}});
        from_pairs(&[("k".into(), text.into())], &schema)
            .map_or_else(|error| error.to_string(), |json| json.to_string())
    }

    #[test]
    fn the_schema_decides_what_a_word_is() {
        assert_eq!(check(json!({"type": "string"}), "007"), r#"{"k":"007"}"#);
        assert_eq!(check(json!({"type": ["string", "null"]}), "true"), r#"{"k":"true"}"#);
        assert_eq!(check(json!({"type": "integer"}), "123456789012345678901234"), r#"{"k":123456789012345678901234}"#);
        assert_eq!(check(json!({"anyOf": [{"$ref": "#/$defs/n"}]}), "1.5"), r#"{"k":1.5}"#);
        assert_eq!(check(json!({"type": "array", "items": {"type": "string"}}), "a.txt"), r#"{"k":["a.txt"]}"#);
        assert_eq!(check(json!({"type": "number"}), "1e999"), r#"{"k":1e999}"#);
        assert_eq!(check(json!({}), "[1]"), r#"{"k":[1]}"#);
        assert_eq!(check(json!({"type": "boolean"}), "yes"), r#"`k` must be of type boolean, not "yes""#);
    }
}
