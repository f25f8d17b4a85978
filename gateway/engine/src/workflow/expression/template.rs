//! `{{ expression }}` in a step's arguments. The value that it fills in is never expanded again.

use anyhow::{Context, Result, ensure};
use clotho_shared::text::one_line;
use serde_json::{Map, Value};

const NOT_CLOSED: &str = "a `{{` is not closed; write {{ '{{' }} for the braces themselves";

pub(crate) struct Template<'a> {
    /// With its braces.
    pub(crate) written: &'a str,
    /// Its expression.
    pub(crate) source: &'a str,
    /// As in GitHub Actions, where the `$` is part of the template.
    pub(crate) follows_dollar: bool,
}

pub(crate) fn dollar_warning(written: &str) -> String {
    format!("the `$` before `{}` stays in the text; remove it, unless it is meant", one_line(written, 80))
}

/// Every template in the arguments, in the order in which [`fill`] takes their values.
pub(crate) fn templates(arguments: &Value) -> Result<Vec<Template<'_>>> {
    let mut found = Vec::new();
    match arguments {
        Value::Array(items) => {
            for item in items {
                found.extend(templates(item)?);
            }
        }
        Value::Object(members) => {
            ensure!(!members.keys().any(|key| key.contains("{{")), "a key cannot be a template");
            for member in members.values() {
                found.extend(templates(member)?);
            }
        }
        Value::String(text) => (_, found) = take_apart(text).context(NOT_CLOSED)?,
        _ => {}
    }
    Ok(found)
}

/// The expression of each of the [`templates`].
pub(crate) fn expressions(arguments: &Value) -> Result<Vec<&str>> {
    Ok(templates(arguments)?.iter().map(|template| template.source).collect())
}

pub(crate) fn fill(arguments: &Value, schema: &Value, values: &mut impl Iterator<Item = Value>) -> Result<Value> {
    match arguments {
        Value::Array(items) => items.iter().map(|item| fill(item, &schema["items"], values)).collect(),
        Value::Object(members) => {
            let mut filled = Map::new();
            for (key, member) in members {
                filled.insert(key.clone(), fill(member, &schema["properties"][key], values)?);
            }
            Ok(filled.into())
        }
        Value::String(text) => fill_string(text, schema, values),
        other => Ok(other.clone()),
    }
}

/// A template that is a whole string keeps its value's type, unless the schema asks for a string there.
fn fill_string(text: &str, schema: &Value, values: &mut impl Iterator<Item = Value>) -> Result<Value> {
    let (parts, _) = take_apart(text).context(NOT_CLOSED)?;
    if parts == ["", ""] && schema["type"] != "string" {
        return Ok(values.next().unwrap_or_default());
    }

    let mut filled = parts[0].to_owned();
    for part in &parts[1..] {
        filled.push_str(&as_text(&values.next().unwrap_or_default()));
        filled.push_str(part);
    }
    Ok(filled.into())
}

pub(crate) fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The text before, between and after the templates, and those. Returns `None` if one is not closed.
pub(super) fn take_apart(mut rest: &str) -> Option<(Vec<&str>, Vec<Template<'_>>)> {
    let mut parts = Vec::new();
    let mut templates = Vec::new();
    while let Some((text, opened)) = rest.split_once("{{") {
        let (source, after) = opened.split_once("}}")?;
        parts.push(text);
        let written = &rest[text.len()..rest.len() - after.len()];
        templates.push(Template { written, source: source.trim(), follows_dollar: text.ends_with('$') });
        rest = after;
    }
    parts.push(rest);
    Some((parts, templates))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_changes_the_shape(text in r#"[{}\[\]"\\:, a\n]{0,30}"#) {
            let arguments = json!({"whole": "{{ a }}", "list": ["<{{ b }}>", 1]});
            prop_assert_eq!(expressions(&arguments).unwrap(), ["a", "b"]);
            let filled = fill(&arguments, &Value::Null, &mut std::iter::repeat(json!(text))).unwrap();
            prop_assert_eq!(filled, json!({"whole": text, "list": [format!("<{text}>"), 1]}));
        }

        #[test]
        fn each_expression_takes_one_value(text in "[{} aé]{0,20}") {
            let arguments = json!([text]);
            if let Ok(sources) = expressions(&arguments) {
                let mut values = (0..=sources.len()).map(Value::from);
                fill(&arguments, &Value::Null, &mut values).unwrap();
                prop_assert_eq!(values.count(), 1);
            }
        }
    }
}
