//! A tool's schemas as a TypeScript signature, which is shorter and which models read better.

use serde_json::Value;

use crate::script_names::is_identifier;

const MAX_BYTES: usize = 8 << 10;
/// References can make a small schema stand for a huge one.
const MAX_SCHEMAS_READ: usize = 2000;
const MAX_DESCRIPTION: usize = 400;
/// The depth, and whether there are comments. The first that fits is used.
const LEVELS_OF_DETAIL: [(usize, bool); 6] = [(12, true), (5, true), (3, true), (5, false), (2, false), (1, false)];
const CONSTRAINTS: [&str; 7] = ["default", "format", "pattern", "minimum", "maximum", "minItems", "maxItems"];
const ANY: &str = "any";
const ANY_OBJECT: &str = "Record<string, any>";

/// What follows a tool's name, as in `(args: {path: string}): Promise<any>`.
pub(crate) fn signature(input: &Value, output: Option<&Value>) -> String {
    let arguments = match type_of(input).as_str() {
        ANY => format!("args?: {ANY_OBJECT}"),
        "{}" => String::new(),
        written if is_optional(input) => format!("args?: {written}"),
        written => format!("args: {written}"),
    };
    format!("({arguments}): Promise<{}>", output.map_or_else(|| ANY.into(), type_of))
}

fn is_optional(input: &Value) -> bool {
    let has_parts = ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| input.get(key).is_some());
    !has_parts && input["required"].as_array().is_none_or(Vec::is_empty)
}

fn type_of(root: &Value) -> String {
    for (depth, has_comments) in LEVELS_OF_DETAIL {
        let mut writer = Writer { root, has_comments, schemas_read: 0, open_references: vec!["#"] };
        let written = writer.write(root, depth).text;
        if written.len() <= MAX_BYTES && writer.schemas_read <= MAX_SCHEMAS_READ {
            return written;
        }
    }
    ANY.into()
}

struct Writer<'a> {
    root: &'a Value,
    has_comments: bool,
    schemas_read: usize,
    /// The references that are being written out, outermost first.
    open_references: Vec<&'a str>,
}

#[derive(PartialEq)]
struct Type {
    text: String,
    /// Whether it has a `|` or a `&` outside any brackets.
    is_compound: bool,
}

impl Type {
    fn simple(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_compound: false }
    }

    fn any() -> Self {
        Self::simple(ANY)
    }

    fn union(members: Vec<Self>) -> Self {
        if members.contains(&Self::any()) { Self::any() } else { Self::join(members, " | ", |member| member.text) }
    }

    fn intersection(mut members: Vec<Self>) -> Self {
        members.retain(|member| member.text != ANY);
        if members.len() > 1 {
            members.retain(|member| member.text != ANY_OBJECT);
        }
        Self::join(members, " & ", Self::enclosed)
    }

    fn join(members: Vec<Self>, operator: &str, write: fn(Self) -> String) -> Self {
        let mut distinct = Vec::new();
        for member in members {
            if !distinct.contains(&member) {
                distinct.push(member);
            }
        }
        if distinct.len() <= 1 {
            return distinct.pop().unwrap_or_else(Self::any);
        }
        Self { text: distinct.into_iter().map(write).collect::<Vec<_>>().join(operator), is_compound: true }
    }

    fn enclosed(self) -> String {
        if self.is_compound { format!("({})", self.text) } else { self.text }
    }
}

impl<'a> Writer<'a> {
    /// `depth` is how many objects and arrays may still be opened.
    fn write(&mut self, schema: &'a Value, depth: usize) -> Type {
        const MAX_OPEN_REFERENCES: usize = 32;
        self.schemas_read += 1;
        if self.schemas_read > MAX_SCHEMAS_READ || self.open_references.len() > MAX_OPEN_REFERENCES {
            return Type::any();
        }
        if *schema == false {
            return Type::simple("never");
        }
        if let Some(values) = schema.get("const").map(std::slice::from_ref).or(list(&schema["enum"])) {
            return self.literals(values);
        }

        let mut parts = Vec::new();
        if let Some(reference) = schema["$ref"].as_str() {
            parts.push(self.reference(reference, depth));
        }
        for part in list(&schema["allOf"]).unwrap_or_default() {
            parts.push(self.write(part, depth));
        }
        for choices in ["anyOf", "oneOf"].iter().filter_map(|key| list(&schema[key])) {
            parts.push(Type::union(choices.iter().map(|choice| self.write(choice, depth)).collect()));
        }
        parts.insert(0, Type::union(type_names(schema).iter().map(|name| self.named(name, schema, depth)).collect()));

        let written = Type::intersection(parts);
        if schema["nullable"] == true { Type::union(vec![written, Type::simple("null")]) } else { written }
    }

    fn literals(&mut self, values: &[Value]) -> Type {
        const MAX_LITERALS: usize = 200;
        let literal = |value: &Value| match value {
            Value::String(text) if values.len() <= MAX_LITERALS && text.len() <= MAX_DESCRIPTION => {
                Type::simple(quote(text))
            }
            Value::String(_) => Type::simple("string"),
            Value::Number(_) if values.len() > MAX_LITERALS => Type::simple("number"),
            Value::Array(_) | Value::Object(_) => Type::any(),
            other => Type::simple(other.to_string()),
        };
        Type::union(values.iter().take(MAX_LITERALS).map(literal).collect())
    }

    fn reference(&mut self, reference: &'a str, depth: usize) -> Type {
        if self.open_references.contains(&reference) {
            return Type::simple(format!("{ANY} /* recursive */"));
        }
        let Some(target) = self.resolve(reference) else { return Type::any() };
        self.open_references.push(reference);
        let written = self.write(target, depth);
        self.open_references.pop();
        written
    }

    /// Only a reference into the same schema is followed.
    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        self.root.pointer(reference.strip_prefix('#')?)
    }

    fn named(&mut self, name: &str, schema: &'a Value, depth: usize) -> Type {
        match name {
            "string" | "number" | "boolean" | "null" => Type::simple(name),
            "integer" => Type::simple("number"),
            "array" if depth == 0 => Type::simple("any[]"),
            "array" => self.array(schema, depth - 1),
            "object" if depth == 0 => Type::simple(ANY_OBJECT),
            "object" => self.object(schema, depth - 1),
            _ => Type::any(),
        }
    }

    fn array(&mut self, schema: &'a Value, depth: usize) -> Type {
        let Some(items) = list(&schema["prefixItems"]).or(list(&schema["items"])) else {
            return Type::simple(format!("{}[]", self.write(&schema["items"], depth).enclosed()));
        };
        let items: Vec<_> = items.iter().map(|item| self.write(item, depth).text).collect();
        Type::simple(format!("[{}]", items.join(", ")))
    }

    fn object(&mut self, schema: &'a Value, depth: usize) -> Type {
        let others = &schema["additionalProperties"];
        let properties = schema["properties"].as_object();
        let Some(properties) = properties.filter(|properties| !properties.is_empty()) else {
            return match others {
                Value::Object(_) => Type::simple(format!("Record<string, {}>", self.write(others, depth).text)),
                _ if *others == false || (properties.is_some() && others.is_null()) => Type::simple("{}"),
                _ => Type::simple(ANY_OBJECT),
            };
        };

        let required = list(&schema["required"]).unwrap_or_default();
        let mut members = Vec::new();
        for (name, property) in properties {
            let written = self.write(property, depth).text;
            if self.schemas_read > MAX_SCHEMAS_READ {
                break;
            }
            let key = if is_identifier(name) { name.clone() } else { quote(name) };
            let mark = if required.iter().any(|other| other == name) { "" } else { "?" };
            members.push(format!("{}{key}{mark}: {written}", self.comment(property)));
        }
        if *others == true || others.is_object() {
            members.push("[key: string]: any".into());
        }
        Type::simple(format!("{{{}}}", members.join("; ")))
    }

    fn comment(&self, schema: &Value) -> String {
        if !self.has_comments {
            return String::new();
        }
        let target = schema["$ref"].as_str().and_then(|reference| self.resolve(reference));
        let description = schema["description"].as_str().or_else(|| target?["description"].as_str());
        let mut notes = Vec::from_iter(description.map(|text| clotho_shared::text::one_line(text, MAX_DESCRIPTION)));
        if schema["type"] == "integer" {
            notes.push("@integer".into());
        }
        for key in CONSTRAINTS.into_iter().filter(|key| is_telling(&schema[key])) {
            notes.push(format!("@{key} {}", clotho_shared::text::one_line(&schema[key].to_string(), 80)));
        }

        match notes.join(" ").trim() {
            "" => String::new(),
            text => format!("/** {} */ ", text.replace("*/", r"*\/")),
        }
    }
}

/// Zod gives every integer the bounds of a safe one.
fn is_telling(constraint: &Value) -> bool {
    !constraint.is_null() && constraint.as_f64().is_none_or(|number| number.abs() < 9e15)
}

/// The types that a schema names or, if it names none, the one that its other keys imply.
fn type_names(schema: &Value) -> Vec<&str> {
    let has = |key| schema.get(key).is_some();
    match &schema["type"] {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).take(8).collect(),
        _ if has("properties") || has("additionalProperties") => vec!["object"],
        _ if has("items") || has("prefixItems") => vec!["array"],
        _ => Vec::new(),
    }
}

fn list(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice).filter(|items| !items.is_empty())
}

/// JSON allows two line separators in a string that TypeScript does not.
fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029")
}

#[cfg(test)]
mod tests;
