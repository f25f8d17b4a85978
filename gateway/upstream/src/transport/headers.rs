//! The HTTP headers that mirror a stateless request, so that proxies can route without parsing it.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clotho_shared::json::{Json, Object};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
/// Names the gateway that sends a request, so that it can refuse its own.
pub const VIA: HeaderName = HeaderName::from_static("clotho-via");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";
const MAX_MIRRORS: usize = 100;

/// An argument that its tool wants repeated in a header.
#[derive(Debug, Clone)]
pub struct Mirror {
    header: HeaderName,
    path: Vec<String>,
}

pub fn for_request(version: &str, method: &str, params: &Object, mirrors: &[Mirror]) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(VERSION, encode(version)), (METHOD, encode(method))]);
    if let Some(name) = target_name(method, params) {
        headers.insert(NAME, encode(&name));
    }

    for Mirror { header, path } in mirrors {
        if let Some(argument) = argument_at(params, path) {
            let text: String = argument.read().unwrap_or_else(|_| argument.to_string());
            headers.insert(header, encode(&text));
        }
    }
    headers
}

/// The argument under these nested keys, unless it is absent or null.
fn argument_at(params: &Object, path: &[String]) -> Option<Json> {
    let mut argument = params.get("arguments")?.clone();
    for key in path {
        argument = argument.object()?.take(key)?;
    }
    (argument != Json::NULL).then_some(argument)
}

/// The first header that disagrees with the body.
pub fn first_mismatch<'a>(
    header: impl Fn(&HeaderName) -> Option<&'a str>,
    version: &str,
    method: &str,
    params: &Object,
) -> Option<HeaderName> {
    let matches =
        |key: &HeaderName, expected: &str| header(key).is_some_and(|given| *decode(given) == *expected.as_bytes());
    if !matches(&VERSION, version) {
        return Some(VERSION);
    }
    if !matches(&METHOD, method) {
        return Some(METHOD);
    }
    let name = target_name(method, params)?;
    if matches(&NAME, &name) { None } else { Some(NAME) }
}

/// The tool, prompt, resource or task that a request is about.
fn target_name<'a>(method: &str, params: &'a Object) -> Option<Cow<'a, str>> {
    let key = match method {
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => "name",
    };
    params.get(key)?.as_str()
}

/// The mirrors that a tool's schema asks for, or why the spec says that the tool must be dropped.
pub(crate) fn parse_mirrors(schema: &Json) -> Result<Vec<Mirror>, String> {
    let mut mirrors = Vec::new();
    if memchr::memmem::find(schema.as_bytes(), ANNOTATION.as_bytes()).is_some() {
        collect(&schema.to_value_lossy(), Some(Vec::new()), &mut mirrors)?;
    }
    Ok(mirrors)
}

/// `path` is `None` below anything but `properties`, where no argument has one fixed place.
fn collect(schema: &Value, path: Option<Vec<String>>, mirrors: &mut Vec<Mirror>) -> Result<(), String> {
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(items) => {
            for item in items {
                collect(item, None, mirrors)?;
            }
            return Ok(());
        }
        _ => return Ok(()),
    };
    for (key, value) in members {
        match (key.as_str(), value) {
            (ANNOTATION, name) => {
                let mirror = parse_annotation(name, schema, path.as_deref(), mirrors);
                mirrors.push(mirror.ok_or_else(|| format!("its {ANNOTATION} {name} is not valid"))?);
            }
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let property_path =
                        path.as_ref().map(|path| [path.as_slice(), std::slice::from_ref(name)].concat());
                    collect(property, property_path, mirrors)?;
                }
            }
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect(value, None, mirrors)?,
        }
    }
    Ok(())
}

/// An annotation is valid on a scalar with a fixed path, and if no earlier one has the same header.
fn parse_annotation(name: &Value, schema: &Value, path: Option<&[String]>, earlier: &[Mirror]) -> Option<Mirror> {
    let name = name.as_str()?;
    let is_scalar = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
    if name.is_empty() || !is_scalar || earlier.len() >= MAX_MIRRORS {
        return None;
    }

    let header = HeaderName::try_from(format!("mcp-param-{name}")).ok()?;
    if earlier.iter().any(|other| other.header == header) {
        return None;
    }
    Some(Mirror { header, path: path?.to_vec() })
}

fn decode(header: &str) -> Cow<'_, [u8]> {
    let encoded = header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
    match encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()) {
        Some(decoded) => Cow::Owned(decoded),
        None => Cow::Borrowed(header.as_bytes()),
    }
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = if is_plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("printable ASCII is a valid header value")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mirrored_argument_cannot_break_out_of_its_header() {
        let schema =
            json!({"properties": {"to": {"properties": {"region": {"type": "string", ANNOTATION: "Region"}}}}});
        let params = Json::of(&json!({"name": "é", "arguments": {"to": {"region": "a\r\nb: c"}}})).object().unwrap();
        let headers = for_request("v", "tools/call", &params, &parse_mirrors(&Json::of(&schema)).unwrap());
        assert_eq!(headers["mcp-param-region"], "=?base64?YQ0KYjogYw==?=");
        assert_eq!(headers["mcp-name"], "=?base64?w6k=?=");
    }

    #[test]
    fn an_annotation_without_one_fixed_scalar_is_refused() {
        for schema in [
            json!({"properties": {"a": {"type": "object", ANNOTATION: "A"}}}),
            json!({"properties": {"a": {"items": {"type": "string", ANNOTATION: "A"}}}}),
            json!({"properties": {"a": {"type": "string", ANNOTATION: "A"}, "b": {"type": "string", ANNOTATION: "a"}}}),
        ] {
            assert!(parse_mirrors(&Json::of(&schema)).is_err(), "{schema}");
        }
    }
}
