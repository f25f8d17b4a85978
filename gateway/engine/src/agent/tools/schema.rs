//! Rewrites a tool's schema into one that a provider accepts. One bad schema would otherwise fail
//! every request. The catalog keeps the original, and the server still checks against that.

use std::collections::HashSet;

use clotho_shared::profiles::Provider;
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 16;
/// References can multiply a schema; past this many parts, the rest is left open.
const MAX_PARTS: usize = 2000;
/// A part can be large too, so the JSON that references stand for has a limit of its own.
const MAX_INLINED_BYTES: usize = 1 << 20;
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
    let mut rewriter = Rewriter { root: original, provider, parts: 0, inlined_bytes: 0, open_references: Vec::new() };
    let mut root = rewriter.rewrite(original, 0);
    let mut parameters = Parameters::take_from(&mut root);

    // No provider accepts a choice at the root, so each branch's parameters become optional ones.
    for combinator in COMBINATORS {
        let Some(Value::Array(branches)) = root.remove(combinator) else { continue };
        for branch in branches {
            if let Value::Object(mut branch) = branch {
                parameters.merge(Parameters::take_from(&mut branch), combinator == "allOf");
            }
        }
    }

    let renamed = if provider == Provider::Anthropic { parameters.rename_illegal() } else { Vec::new() };

    let mut schema = json!({"type": "object", "properties": parameters.properties});
    if !parameters.required.is_empty() {
        schema["required"] = parameters.required.into();
    }
    if let Some(extra) = root.remove("additionalProperties") {
        schema["additionalProperties"] = extra;
    }
    Adapted { schema, renamed }
}

/// The `properties` and `required` of an object's schema.
struct Parameters {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl Parameters {
    fn take_from(schema: &mut Map<String, Value>) -> Self {
        let properties = match schema.remove("properties") {
            Some(Value::Object(properties)) => properties,
            _ => Map::new(),
        };
        let required = match schema.remove("required") {
            Some(Value::Array(names)) => names,
            _ => Vec::new(),
        };
        Self { properties, required }
    }

    /// Adds a branch's parameters. They stay required only if every branch applies.
    fn merge(&mut self, branch: Self, is_all_of: bool) {
        for (name, property) in branch.properties {
            let Some(earlier) = self.properties.get_mut(&name) else {
                self.properties.insert(name, property);
                continue;
            };
            if !is_all_of && *earlier != property {
                *earlier = json!({"anyOf": [earlier.take(), property]});
            }
        }

        if is_all_of {
            for name in branch.required {
                if !self.required.contains(&name) {
                    self.required.push(name);
                }
            }
        }
    }

    /// Renames the parameters that Anthropic would refuse, and returns each new name with the old one.
    fn rename_illegal(&mut self) -> Vec<(String, String)> {
        let illegal = self.properties.keys().filter(|name| !is_legal_name(name));
        let renamed: Vec<_> = illegal.map(|name| (legal_name(name), name.clone())).collect();
        for (new, old) in &renamed {
            if let Some(property) = self.properties.shift_remove(old) {
                self.properties.insert(new.clone(), property);
            }
            for name in &mut self.required {
                if name == old {
                    *name = new.as_str().into();
                }
            }
        }
        renamed
    }
}

struct Rewriter<'a> {
    root: &'a Value,
    provider: Provider,
    parts: usize,
    inlined_bytes: usize,
    open_references: Vec<&'a str>,
}

impl<'a> Rewriter<'a> {
    /// Keeps the keywords that every provider knows, each only if its value is well formed.
    fn rewrite(&mut self, schema: &'a Value, depth: usize) -> Map<String, Value> {
        self.parts += 1;
        let Some(given) = schema.as_object().filter(|_| depth <= MAX_DEPTH && self.parts <= MAX_PARTS) else {
            return Map::new();
        };
        let mut kept = match given.get("$ref").and_then(Value::as_str) {
            Some(reference) => self.inline(reference, depth),
            None => Map::new(),
        };
        for (key, value) in given {
            if key == "const" {
                kept.insert("enum".into(), json!([value]));
            } else if let Some(value) = self.rewrite_keyword(key, value, depth) {
                kept.insert(key.clone(), value);
            }
        }

        if kept.get("type").is_some_and(allows_array) {
            kept.entry("items").or_insert(json!({}));
        }

        let names = kept.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let listed = given.get("required").and_then(Value::as_array).into_iter().flatten();
        let listed: HashSet<_> = listed.filter_map(Value::as_str).collect();
        let required: Vec<_> = names.filter(|name| listed.contains(name.as_str())).cloned().collect();
        if !required.is_empty() {
            kept.insert("required".into(), required.into());
        }
        kept
    }

    /// Returns `None` if the keyword is to be dropped.
    fn rewrite_keyword(&mut self, key: &str, value: &'a Value, depth: usize) -> Option<Value> {
        match (key, value) {
            ("type", _) => known_types(value),
            ("description" | "pattern", Value::String(_)) | ("default", _) => Some(value.clone()),
            ("format", Value::String(format)) if self.provider != Provider::Gemini || format == "date-time" => {
                Some(value.clone())
            }
            ("enum", Value::Array(choices)) if !choices.is_empty() => Some(value.clone()),
            ("properties", Value::Object(properties)) => {
                let mut rewritten = Map::new();
                for (name, property) in properties {
                    rewritten.insert(name.clone(), self.rewrite(property, depth + 1).into());
                }
                Some(rewritten.into())
            }
            ("items" | "additionalProperties", Value::Object(_)) => Some(self.rewrite(value, depth + 1).into()),
            ("additionalProperties", Value::Bool(_)) => Some(value.clone()),
            (_, Value::Array(branches)) if COMBINATORS.contains(&key) && !branches.is_empty() => {
                Some(branches.iter().map(|branch| Value::from(self.rewrite(branch, depth + 1))).collect())
            }
            (_, Value::Number(_)) if NUMBER_KEYWORDS.contains(&key) => Some(value.clone()),
            _ => None,
        }
    }

    /// A reference that leads outside the schema is never fetched, and a cycle is cut.
    fn inline(&mut self, reference: &'a str, depth: usize) -> Map<String, Value> {
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return Map::new();
        };
        if self.open_references.contains(&reference) {
            let mut stub = Map::new();
            if let Some(kind) = known_types(&target["type"])
                && kind != "array"
            {
                stub.insert("type".into(), kind);
            }
            return stub;
        }

        if self.inlined_bytes <= MAX_INLINED_BYTES {
            self.inlined_bytes += target.to_string().len();
        }
        if self.inlined_bytes > MAX_INLINED_BYTES {
            return Map::new();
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

fn allows_array(kind: &Value) -> bool {
    kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"))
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

    fn adapted(original: Value) -> Value {
        adapt(&original, Provider::Gemini).schema
    }

    #[test]
    fn a_choice_at_the_root_becomes_one_object() {
        let branch = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
        let expected = json!({"type": "object", "properties": {"id": {"type": "string"}, "url": {"type": "string"}}});
        assert_eq!(adapted(json!({"anyOf": [branch("id"), branch("url")]})), expected);
        assert_eq!(adapted(json!({})), json!({"type": "object", "properties": {}}));
    }

    #[test]
    fn references_are_inlined_and_incomplete_schemas_are_repaired() {
        let node =
            json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "tags": {"type": "array"}}});
        let original = json!({
            "properties": {"head": {"$ref": "#/$defs/node"}},
            "required": ["head", "ghost"],
            "$defs": {"node": node},
        });

        let head = json!({
            "type": "object",
            "properties": {"next": {"type": "object"}, "tags": {"type": "array", "items": {}}},
        });
        assert_eq!(adapted(original), json!({"type": "object", "properties": {"head": head}, "required": ["head"]}));
    }

    #[test]
    fn references_that_multiply_are_bounded() {
        let level = |next: usize| {
            let reference = json!({"$ref": format!("#/$defs/{next}")});
            let properties: Value = (0..10).map(|key| (key.to_string(), reference.clone())).collect();
            json!({"properties": properties})
        };
        let definitions: Value = (0..30).map(|depth| (depth.to_string(), level(depth + 1))).collect();
        let original = json!({"$ref": "#/$defs/0", "$defs": definitions});
        assert!(adapted(original).to_string().len() < 100_000);
    }
}
