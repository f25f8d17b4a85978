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

/// An argument that its tool wants repeated in a header.
#[derive(Debug, Clone)]
pub struct Mirror {
    header: HeaderName,
    path: Vec<String>,
}

pub fn for_request(version: &str, method: &str, params: &Object, mirrors: &[Mirror]) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(VERSION, encode(version)), (METHOD, encode(method))]);
    headers.extend(subject(method, params).map(|name| (NAME, encode(&name))));
    for Mirror { header, path } in mirrors {
        let start = params.get("arguments").cloned();
        let argument = path.iter().fold(start, |parent, key| parent?.object()?.take(key));
        if let Some(argument) = argument.filter(|argument| *argument != Json::NULL) {
            headers.insert(header, encode(&argument.read().unwrap_or_else(|_| argument.to_string())));
        }
    }
    headers
}

/// The first header that does not say what the body does.
pub fn first_mismatch<'a>(
    header: impl Fn(&HeaderName) -> Option<&'a str>,
    version: &str,
    method: &str,
    params: &Object,
) -> Option<HeaderName> {
    let name = subject(method, params);
    let mut expected =
        [(VERSION, version), (METHOD, method)].into_iter().chain(name.as_deref().map(|name| (NAME, name)));
    expected
        .find(|(key, value)| header(key).is_none_or(|given| *decode(given) != *value.as_bytes()))
        .map(|(key, _)| key)
}

fn subject(method: &str, params: &Object) -> Option<String> {
    params.text(if method == "resources/read" { "uri" } else { "name" })
}

/// The mirrors that a tool's schema asks for, or why the spec says that the tool must be dropped.
pub(crate) fn mirrors_in(schema: &Json) -> Result<Vec<Mirror>, String> {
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
        Value::Array(items) => return items.iter().try_for_each(|item| collect(item, None, mirrors)),
        _ => return Ok(()),
    };
    for (key, value) in members {
        match (key.as_str(), value) {
            (ANNOTATION, name) => {
                let is_scalar = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
                let header = name.as_str().filter(|name| !name.is_empty() && is_scalar);
                let header = header.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
                let header =
                    header.filter(|header| mirrors.len() < 100 && mirrors.iter().all(|other| other.header != header));
                let (header, path) =
                    header.zip(path.clone()).ok_or_else(|| format!("its {ANNOTATION} {name} is not valid"))?;
                mirrors.push(Mirror { header, path });
            }
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    collect(
                        property,
                        path.as_ref().map(|path| [path.as_slice(), std::slice::from_ref(name)].concat()),
                        mirrors,
                    )?;
                }
            }
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect(value, None, mirrors)?,
        }
    }
    Ok(())
}

fn decode(header: &str) -> Cow<'_, [u8]> {
    let wrapped = header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
    wrapped.and_then(|base64| BASE64_STANDARD.decode(base64).ok()).map_or(header.as_bytes().into(), Cow::Owned)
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
        let headers = for_request("v", "tools/call", &params, &mirrors_in(&Json::of(&schema)).unwrap());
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
            assert!(mirrors_in(&Json::of(&schema)).is_err(), "{schema}");
        }
    }
}
