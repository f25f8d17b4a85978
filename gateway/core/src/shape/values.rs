//! The value of a fixed argument: its variables expanded, and its secrets known.

use anyhow::Result;
use clotho_gateway_base::redact::Redactor;
use clotho_gateway_upstream::{Server, ServerSpec};
use clotho_shared::config::replace_literals;
use clotho_shared::json::Json;
use clotho_shared::variables::{is_credential_name, referenced_by};
use serde_json::{Value, json};

#[derive(PartialEq)]
pub(super) struct FixedValue {
    pub(super) sent: Json,
    /// For rules, prompts and the log. A prompt may go to the very client that must not learn a secret.
    pub(super) shown: Json,
}

impl FixedValue {
    pub(super) fn resolve(name: &str, written: &Value, server: &Server, spec: &ServerSpec) -> Result<Self> {
        let sent = map_texts(name, written, &|_, text| server.expand(spec, text))?;
        let shown = map_texts(name, written, &|key, text| {
            let expanded = server.expand(spec, text)?;
            let is_secret =
                is_credential_name(key) || referenced_by(text).iter().any(|name| server.is_secret_variable(name));
            if is_secret && expanded != text {
                server.redactor.hide(&expanded);
                return Ok(text.into());
            }
            Ok(expanded)
        })?;

        let mut literals = Vec::new();
        replace_literals(&mut json!({name: shown}), &mut |_, secret| {
            literals.push(secret.to_owned());
            String::new()
        });
        let redactor = Redactor::for_external_text([].into_iter(), literals.iter().map(String::as_str));
        Ok(Self { sent: Json::of(&sent), shown: redactor.apply_to_json(&Json::of(&shown)) })
    }
}

/// `change` gets each text in the value, with the nearest key above it.
fn map_texts(key: &str, value: &Value, change: &dyn Fn(&str, &str) -> Result<String>) -> Result<Value> {
    match value {
        Value::String(text) => change(key, text).map(Value::from),
        Value::Array(items) => items.iter().map(|item| map_texts(key, item, change)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| Ok((key.clone(), map_texts(key, member, change)?))).collect()
        }
        other => Ok(other.clone()),
    }
}
