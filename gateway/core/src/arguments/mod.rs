//! A tool's arguments, as a user types them or a client sends them.

pub mod form;
mod parameters;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::did_you_mean;
use serde_json::{Map, Value};

use self::parameters::Variants;

/// How many lists a single item is put in, at most. A list's items may refer to the list.
const MAX_WRAPPING: usize = 8;

/// Clients write "no arguments" in several ways, and some pass on a model's arguments as the string that they came in.
pub fn from_client(given: Option<Json>) -> Json {
    match given.map(Json::unquoted) {
        Some(arguments) if !matches!(arguments.as_bytes(), b"null" | b"[]" | b"\"\"") => arguments,
        _ => Json::EMPTY_OBJECT,
    }
}

/// From `key=value` words. The tool's schema says what type each value is.
pub fn from_pairs(pairs: &[(String, String)], schema: &Value) -> Result<Json> {
    let parameters = Variants::of([schema], schema);
    let mut members: Vec<(String, Json)> = Vec::new();
    for (key, text) in pairs {
        check_name(key, schema)?;
        if members.iter().any(|(earlier, _)| earlier == key) {
            bail_usage!(r#"`{key}` is given twice; write a list as {key}='["a", "b"]'"#);
        }
        match typed(text, &parameters.member(key, schema), schema, 0) {
            Ok(value) => members.push((key.clone(), value)),
            Err(expected) => bail_usage!("`{key}` must be {expected}, not {text:?}"),
        }
    }
    Ok(Object::from_iter(members).to_json())
}

/// Fails if the schema lists its arguments, and this is not one of them.
pub fn check_name(key: &str, schema: &Value) -> Result<()> {
    let is_open = schema.get("additionalProperties").is_some_and(|extra| *extra != false);
    if is_open || schema["properties"].as_object().is_none_or(Map::is_empty) {
        return Ok(());
    }

    let names = Variants::of([schema], schema).member_names();
    if !names.contains(&key) {
        bail_usage!(
            "the tool takes no `{key}`{}; it takes {}",
            did_you_mean(key, names.iter().copied()),
            names.join(", ")
        );
    }
    Ok(())
}

/// The value, or what was expected in its place.
fn typed(text: &str, property: &Variants, root: &Value, depth: usize) -> Result<Json, String> {
    let types = property.types();
    let is_named_text = property.choices().any(|choice| choice == text);
    let is_named_value = |json: &Json| property.choices().any(|choice| Json::of(choice) == *json);
    let allows = |name: &str| types.is_empty() || types.contains(&name);
    // The text itself is kept, so that no digit of a long number is lost.
    let parsed = Json::parse(text.to_owned()).ok().filter(|json| match json.as_bytes() {
        [b'"', ..] => false,
        _ if is_named_text && allows("string") => false,
        _ if types.contains(&"string") => types.len() > 1 && is_named_value(json),
        b"null" => allows("null"),
        b"true" | b"false" => allows("boolean"),
        [b'[', ..] => allows("array"),
        [b'{', ..] => allows("object"),
        _ => allows("number") || (allows("integer") && !text.contains('.')),
    });
    match parsed {
        Some(json) => Ok(json),
        None if allows("string") => Ok(Json::of(text)),
        None if allows("array") && depth < MAX_WRAPPING && !text.starts_with('[') => {
            typed(text, &property.items(root), root, depth + 1).map(|item| Json::of(&[item]))
        }
        None => Err(format!("of type {}", types.join(" or "))),
    }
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
        assert_eq!(check(json!({"allOf": [{"type": "string"}]}), "7"), r#"{"k":"7"}"#);
        assert_eq!(check(json!({"enum": ["1", 2]}), "1"), r#"{"k":"1"}"#);
        assert_eq!(check(json!({"type": ["string", "integer"], "enum": ["1", 2]}), "2"), r#"{"k":2}"#);
        assert_eq!(check(json!({}), "[1]"), r#"{"k":[1]}"#);
        assert_eq!(check(json!({"type": "boolean"}), "yes"), r#"`k` must be of type boolean, not "yes""#);
        assert_eq!(check(json!({"allOf": [{"$ref": "#/$defs/n"}], "nullable": true}), "null"), r#"{"k":null}"#);
    }

    #[test]
    fn alternatives_decide_a_type_only_if_they_agree() {
        let with = |name: &str| json!({"properties": {"k": {"type": name}}});
        for (schema, expected) in [
            (json!({"oneOf": [with("string"), with("string")]}), r#"{"k":"5"}"#),
            (json!({"oneOf": [with("string"), with("integer")]}), r#"{"k":5}"#),
            (json!({"oneOf": [with("boolean"), {"properties": {"k": {}}}]}), r#"{"k":5}"#),
            (json!({"properties": {"k": {"type": "string"}}, "anyOf": [{"properties": {"k": {}}}]}), r#"{"k":"5"}"#),
        ] {
            assert_eq!(from_pairs(&[("k".into(), "5".into())], &schema).unwrap().to_string(), expected, "{schema}");
        }
    }
}
