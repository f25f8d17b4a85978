//! Rewrites a tool's schema into one that a provider accepts. One bad schema would otherwise fail
//! every request. The catalog keeps the original, and the server still checks against that.

use clotho_shared::profiles::Provider;
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 16;
/// References can multiply a schema; past this many parts, the rest is left open.
const MAX_PARTS: usize = 2000;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const NUMBER_KEYWORDS: [&str; 9] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub(super) struct Adapted {
    pub(super) schema: Value,
    /// Parameters whose names had to change: what the model writes, and what the server expects.
    pub(super) renamed: Vec<(String, String)>,
}

pub(super) fn adapt(original: &Value, provider: Provider) -> Adapted {
    let mut rewriter = Rewriter { root: original, provider, parts: 0, open_references: Vec::new() };
    let mut root = rewriter.rewrite(original, 0);
    let mut properties = take_object(&mut root, "properties");
    let mut required = root.remove("required").and_then(|names| names.as_array().cloned()).unwrap_or_default();
    // No provider takes a choice at the root, so each branch's parameters become optional ones.
    for key in COMBINATORS {
        for mut branch in root
            .remove(key)
            .and_then(|branches| serde_json::from_value::<Vec<Map<_, _>>>(branches).ok())
            .unwrap_or_default()
        {
            for (name, property) in take_object(&mut branch, "properties") {
                match properties.get_mut(&name) {
                    Some(earlier) if *earlier != property && key != "allOf" => {
                        *earlier = json!({"anyOf": [earlier.take(), property]})
                    }
                    Some(_) => {}
                    None => _ = properties.insert(name, property),
                }
            }
            let names =
                branch.remove("required").filter(|_| key == "allOf").and_then(|names| names.as_array().cloned());
            required.extend(names.into_iter().flatten().filter(|name| !required.contains(name)).collect::<Vec<_>>());
        }
    }
    let illegal = properties.keys().filter(|name| provider == Provider::Anthropic && !is_legal_name(name));
    let renamed: Vec<_> = illegal.map(|name| (legal_name(name), name.clone())).collect();
    for (new, old) in &renamed {
        properties.shift_remove(old).map(|property| properties.insert(new.clone(), property));
        required.iter_mut().filter(|name| *name == old).for_each(|name| *name = new.as_str().into());
    }
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    root.remove("additionalProperties").into_iter().for_each(|extra| schema["additionalProperties"] = extra);
    Adapted { schema, renamed }
}

struct Rewriter<'a> {
    root: &'a Value,
    provider: Provider,
    parts: usize,
    open_references: Vec<&'a str>,
}

impl<'a> Rewriter<'a> {
    /// Keeps the keywords that every provider knows, each only if its value is well formed.
    fn rewrite(&mut self, schema: &'a Value, depth: usize) -> Map<String, Value> {
        self.parts += 1;
        let Some(given) = schema.as_object().filter(|_| depth <= MAX_DEPTH && self.parts <= MAX_PARTS) else {
            return Map::new();
        };
        let mut kept = given
            .get("$ref")
            .and_then(Value::as_str)
            .map(|reference| self.inline(reference, depth))
            .unwrap_or_default();
        for (key, value) in given {
            let rewritten = match (key.as_str(), value) {
                ("type", _) => known_types(value),
                ("description" | "pattern", Value::String(_)) | ("default", _) => Some(value.clone()),
                ("format", Value::String(format)) => {
                    (self.provider != Provider::Gemini || format == "date-time").then(|| value.clone())
                }
                ("enum", Value::Array(choices)) if !choices.is_empty() => Some(value.clone()),
                ("const", _) => kept.insert("enum".into(), json!([value])).and(None),
                ("properties", Value::Object(properties)) => Some(
                    properties
                        .iter()
                        .map(|(name, property)| (name.clone(), Value::from(self.rewrite(property, depth + 1))))
                        .collect(),
                ),
                ("items" | "additionalProperties", Value::Object(_)) => Some(self.rewrite(value, depth + 1).into()),
                ("additionalProperties", Value::Bool(_)) => Some(value.clone()),
                (_, Value::Array(branches)) if COMBINATORS.contains(&key.as_str()) && !branches.is_empty() => {
                    Some(branches.iter().map(|branch| Value::from(self.rewrite(branch, depth + 1))).collect())
                }
                (_, Value::Number(_)) if NUMBER_KEYWORDS.contains(&key.as_str()) => Some(value.clone()),
                _ => None,
            };
            kept.extend(rewritten.map(|value| (key.clone(), value)));
        }
        let is_array = kept.get("type").is_some_and(|kind| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
        });
        if is_array {
            kept.entry("items").or_insert(json!({}));
        }
        let names = kept.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let listed = given.get("required").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
        let required: Vec<_> = names.filter(|name| listed.iter().any(|listed| listed == *name)).cloned().collect();
        kept.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        kept
    }

    /// A reference that leads outside the schema is never fetched, and a cycle is cut.
    fn inline(&mut self, reference: &'a str, depth: usize) -> Map<String, Value> {
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return Map::new();
        };
        if self.open_references.contains(&reference) {
            return known_types(&target["type"])
                .filter(|kind| kind != "array")
                .map(|kind| ("type".into(), kind))
                .into_iter()
                .collect();
        }
        self.open_references.push(reference);
        let inlined = self.rewrite(target, depth + 1);
        self.open_references.pop();
        inlined
    }
}

fn known_types(given: &Value) -> Option<Value> {
    let listed = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    let is_listed =
        |name: &&str| listed.iter().filter_map(Value::as_str).any(|listed| listed.eq_ignore_ascii_case(name));
    match TYPES.into_iter().filter(is_listed).collect::<Vec<_>>().as_slice() {
        [] => None,
        [only] => Some(json!(only)),
        several => Some(json!(several)),
    }
}

fn take_object(schema: &mut Map<String, Value>, key: &str) -> Map<String, Value> {
    if let Some(Value::Object(members)) = schema.remove(key) { members } else { Map::new() }
}

fn is_legal_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

fn is_legal_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(is_legal_char)
}

fn legal_name(name: &str) -> String {
    let stem: String = name.chars().filter(|c| is_legal_char(*c)).take(56).collect();
    format!("{stem}_{}", &clotho_shared::digest(name)[..4])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(original: Value) -> Value {
        adapt(&original, Provider::Gemini).schema
    }

    #[test]
    fn a_choice_at_the_root_becomes_one_object() {
        let branch = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
        let expected = json!({"type": "object", "properties": {"id": {"type": "string"}, "url": {"type": "string"}}});
        assert_eq!(check(json!({"anyOf": [branch("id"), branch("url")]})), expected);
        assert_eq!(check(json!({})), json!({"type": "object", "properties": {}}));
    }

    #[test]
    fn references_are_inlined_and_loose_ends_are_tied() {
        let node =
            json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "tags": {"type": "array"}}});
        let original = json!({"properties": {"head": {"$ref": "#/$defs/node"}}, "required": ["head", "ghost"], "$defs": {"node": node}});
        let head = json!({"type": "object", "properties": {"next": {"type": "object"}, "tags": {"type": "array", "items": {}}}});
        assert_eq!(check(original), json!({"type": "object", "properties": {"head": head}, "required": ["head"]}));
    }

    #[test]
    fn references_that_multiply_are_bounded() {
        let level = |next: usize| json!({"properties": (0..10).map(|key| (key.to_string(), json!({"$ref": format!("#/$defs/{next}")}))).collect::<Value>()});
        let original =
            json!({"$ref": "#/$defs/0", "$defs": (0..30).map(|at| (at.to_string(), level(at + 1))).collect::<Value>()});
        assert!(check(original).to_string().len() < 100_000);
    }
}
