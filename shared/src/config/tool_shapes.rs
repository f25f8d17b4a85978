//! A server's `tools`: how the user wants each tool described, and which of its arguments are fixed.

use jsonc_parser::ast;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Config;
use super::document::{Document, offset_of};
use crate::texts_in;

/// What other clients write about one tool under `tools`.
const FOREIGN_KEYS: [&str; 2] = ["approval_mode", "enabled"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object with a `description` or `arguments`")]
pub struct ToolShape {
    /// Replaces the server's description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// These leave the tool's schema, and replace whatever a caller sends.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub arguments: Map<String, Value>,
}

impl ToolShape {
    /// Whether an entry's `tools` are shapes, or were meant to fix an argument, and so must not be dropped.
    pub fn is_meant_by(tools: &Value) -> bool {
        let Value::Object(shapes) = tools else { return false };
        let is_shape = |shape: &Value| shape.is_object() && Self::deserialize(shape).is_ok();
        shapes.values().any(|shape| shape.get("arguments").is_some()) || shapes.values().all(is_shape)
    }

    /// Every text in its arguments, at any depth.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.arguments.values().flat_map(texts_in)
    }
}

impl Config {
    /// Drops what another client means by `tools`, and restores each tool's `arguments` as they were written: they
    /// are the server's to read, so a `null` or a capital letter must stay.
    pub(super) fn prepare_tool_shapes(
        &mut self,
        document: &Document,
        entry: &ast::Object,
        members: &mut Map<String, Value>,
    ) {
        let Some(tools) = members.get_mut("tools") else { return };
        if is_foreign(tools) {
            members.shift_remove("tools");
            let warning = "this `tools` is another client's, and is ignored; `tool_filter` picks a server's tools";
            self.warnings.push(document.error(offset_of(entry, ["tools"]), warning).0);
            return;
        }

        for (name, shape) in tools.as_object_mut().into_iter().flatten() {
            let written = entry.get_object("tools").and_then(|tools| tools.get_object(name)?.get_object("arguments"));
            if let Some(arguments) = written {
                shape["arguments"] = ast::Value::Object(arguments.clone()).into();
            }
        }
    }
}

/// Whatever may have been meant to fix an argument is not foreign, so that a mistake in it is an error.
fn is_foreign(tools: &Value) -> bool {
    let is_foreign_rule = |rule: &Value| match rule {
        Value::Object(rule) => !rule.is_empty() && rule.keys().all(|key| FOREIGN_KEYS.contains(&key.as_str())),
        other => other.is_boolean(),
    };
    match tools {
        Value::Object(rules) => !rules.is_empty() && rules.values().all(is_foreign_rule),
        other => !other.to_string().contains(r#""arguments":"#),
    }
}
