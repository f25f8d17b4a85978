//! `{{ expression }}` in a step's arguments. It fills in a value, and what it fills in is never read again.

use anyhow::{Context, Result, bail};
use serde_json::Value;

enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
}

/// Every expression in the arguments, in the order in which [`fill`] wants their values.
pub(super) fn expressions(arguments: &Value) -> Result<Vec<&str>> {
    let nested = |values: Vec<_>| Ok(values.into_iter().map(expressions).collect::<Result<Vec<_>>>()?.concat());
    match arguments {
        Value::Array(items) => nested(items.iter().collect()),
        Value::Object(members) if members.keys().any(|key| key.contains("{{")) => bail!("a key cannot be a template"),
        Value::Object(members) => nested(members.values().collect()),
        Value::String(text) => {
            let source = |piece| if let Piece::Expression(source) = piece { Some(source) } else { None };
            Ok(pieces(text)?.into_iter().filter_map(source).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// A template that is a whole string keeps its value's type, unless the schema asks for text there.
pub(super) fn fill(arguments: &Value, schema: &Value, values: &mut impl Iterator<Item = Value>) -> Result<Value> {
    Ok(match arguments {
        Value::Array(items) => items.iter().map(|item| fill(item, &schema["items"], values)).collect::<Result<_>>()?,
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| Ok((key, fill(member, &schema["properties"][key], values)?)))
            .collect::<Result<_>>()?,
        Value::String(text) => match pieces(text)?.as_slice() {
            [Piece::Expression(_)] if schema["type"] != "string" => values.next().unwrap_or_default(),
            pieces => {
                let text = pieces.iter().map(|piece| match piece {
                    Piece::Text(text) => (*text).to_owned(),
                    Piece::Expression(_) => as_text(&values.next().unwrap_or_default()),
                });
                text.collect::<String>().into()
            }
        },
        other => other.clone(),
    })
}

pub(super) fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn pieces(mut rest: &str) -> Result<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some((text, opened)) = rest.split_once("{{") {
        let (source, after) =
            opened.split_once("}}").context("a `{{` is not closed; write {{ '{{' }} for the braces themselves")?;
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        pieces.push(Piece::Expression(source.trim()));
        rest = after;
    }
    pieces.extend((!rest.is_empty()).then_some(Piece::Text(rest)));
    Ok(pieces)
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
