//! A form for a tool's arguments. Each field's text is a `key=value` pair, which [`from_pairs`] gives its type.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::json::Json;
use clotho_shared::wire::{FieldKind, FormField};
use serde_json::{Map, Value, json};

use super::from_pairs;
use super::parameters::Variants;

const MAX_FIELDS: usize = 200;
/// With more, the field takes any text.
const MAX_CHOICES: usize = 500;
const MAX_EXAMPLE_DEPTH: usize = 3;
const MAX_EXAMPLE_MEMBERS: usize = 8;
/// References can repeat a name or a value hundreds of times in one example.
const MAX_EXAMPLE_WORD: usize = 64;

/// `None` if only JSON will do: the schema names too many arguments, or takes some and names none.
pub fn fields(schema: &Value) -> Option<Vec<FormField>> {
    let parameters = Variants::of([schema], schema);
    let names = parameters.member_names();
    let takes_others = || parameters.all("additionalProperties").any(|others| *others != false);
    if names.len() > MAX_FIELDS || (names.is_empty() && takes_others()) {
        return None;
    }

    let required: Vec<_> = parameters.required().collect();
    let field_of = |name| field(name, required.contains(&name), &parameters.member(name, schema), schema);
    Some(names.into_iter().map(field_of).collect())
}

/// What to put in the fields so that they give these arguments.
pub fn fill(arguments: &Json, schema: &Value) -> Result<Vec<(String, String)>> {
    let fields = fields(schema).unwrap_or_default();
    let mut pairs = Vec::new();
    for (name, value) in arguments.members() {
        let Some(field) = fields.iter().find(|field| field.name == name) else {
            bail_usage!("the form has no field for `{name}`; remove it, or stay with JSON");
        };
        let pair = (field.name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into));

        let is_offered = field.kind != FieldKind::Choice || field.choices.contains(&pair.1);
        let typed = from_pairs(std::slice::from_ref(&pair), schema).ok().and_then(|typed| typed.get(&name));
        if pair.1.is_empty() || !is_offered || !typed.is_some_and(|typed| typed.is_equivalent(&value)) {
            bail_usage!("the form cannot hold this value of `{name}`; change it, or stay with JSON");
        }
        pairs.push(pair);
    }
    Ok(pairs)
}

fn field(name: &str, is_required: bool, property: &Variants, root: &Value) -> FormField {
    let mut types = property.types();
    types.retain(|name| *name != "null");

    let mut choices: Vec<_> = property.choices().filter(|choice| !choice.is_null()).map(as_text).collect();
    let is_closed = property.has_only_choices() && choices.iter().all(Option::is_some);
    if types == ["boolean"] && choices.is_empty() {
        choices = vec![Some("true".into()), Some("false".into())];
    }

    let kind = match types.as_slice() {
        _ if is_closed && (1..=MAX_CHOICES).contains(&choices.len()) => FieldKind::Choice,
        ["boolean"] => FieldKind::Choice,
        _ if types.contains(&"string") => FieldKind::Text,
        [_, ..] if types.iter().all(|name| matches!(*name, "integer" | "number")) => FieldKind::Number,
        _ => FieldKind::Json,
    };
    let has_example = kind == FieldKind::Json && !types.is_empty();
    FormField {
        name: name.into(),
        kind,
        is_required,
        types: types.into_iter().map(Into::into).collect(),
        description: property.all("description").find_map(Value::as_str).unwrap_or_default().trim().into(),
        choices: choices.into_iter().flatten().take(MAX_CHOICES).collect(),
        default: property.all("default").find(|default| !default.is_null()).and_then(as_text),
        example: has_example.then(|| example(property, root, 0).to_string()),
    }
}

/// `None` for what a field cannot hold: nothing at all, or a number that may have lost digits when it was read.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(number) if number.is_f64() && number.as_f64()?.abs() >= 1e15 => None,
        other => Some(other.to_string()),
    }
}

/// A value of the right shape.
fn example(schema: &Variants, root: &Value, depth: usize) -> Value {
    let is_short = |choice: &&Value| match choice {
        Value::String(text) => text.len() <= MAX_EXAMPLE_WORD,
        other => !other.is_array() && !other.is_object(),
    };
    if let Some(choice) = schema.choices().next().filter(is_short) {
        return choice.clone();
    }
    let is_cut = depth == MAX_EXAMPLE_DEPTH;
    match schema.types().into_iter().find(|name| *name != "null") {
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") if is_cut => json!([]),
        Some("array") => json!([example(&schema.items(root), root, depth + 1)]),
        Some("object") if is_cut => json!({}),
        Some("object") => {
            let names = schema
                .member_names()
                .into_iter()
                .filter(|name| name.len() <= MAX_EXAMPLE_WORD)
                .take(MAX_EXAMPLE_MEMBERS);
            let member = |name: &str| (name.to_owned(), example(&schema.member(name, root), root, depth + 1));
            names.map(member).collect::<Map<_, _>>().into()
        }
        _ => json!("…"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn schema_with(property: &Value) -> Value {
        let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
        let definitions = json!({"node": node, "unit": {"enum": ["cm", "in"]}, "loop": {"$ref": "#/$defs/loop"}});
        json!({"properties": {"k": property}, "$defs": definitions})
    }

    fn in_words(field: &FormField) -> String {
        let details = field.choices.iter().chain(&field.example).map(|detail| format!(" {detail}"));
        let mark = if field.is_required { "*" } else { "" };
        format!("{}{mark} {:?}{}", field.name, field.kind, details.collect::<String>())
    }

    fn check(schema: &Value) -> Option<String> {
        Some(fields(schema)?.iter().map(in_words).collect::<Vec<_>>().join("; "))
    }

    #[test]
    fn each_kind_of_property_gets_a_field() {
        for (property, expected) in [
            (json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), "k Text"),
            (json!({"type": ["integer", "null"]}), "k Number"),
            (json!({"type": "boolean"}), "k Choice true false"),
            (json!({"allOf": [{"$ref": "#/$defs/unit"}]}), "k Choice cm in"),
            (json!({"oneOf": [{"const": 1}, {"const": 2}, {"type": "null"}]}), "k Choice 1 2"),
            (json!({"anyOf": [{"$ref": "#/$defs/unit"}, {"type": "string"}]}), "k Text cm in"),
            (json!({"type": "string", "enum": ["", "a"]}), "k Text a"),
            (json!({"type": "integer", "enum": [1e30]}), "k Number"),
            (json!({"type": "array", "items": {"$ref": "#/$defs/unit"}}), r#"k Json ["cm"]"#),
            (json!({"$ref": "#/$defs/node"}), r#"k Json {"next":{"next":{"next":{}}}}"#),
            (json!({"$ref": "#/$defs/loop"}), "k Json"),
            (json!({"$ref": "https://example.com/schema"}), "k Json"),
            (json!(true), "k Json"),
        ] {
            assert_eq!(check(&schema_with(&property)).unwrap(), expected, "{property}");
        }
    }

    #[test]
    fn no_choice_is_lost_and_no_example_is_long() {
        let many: Vec<_> = (0..100).map(|index| json!({"const": format!("c{index}")})).collect();
        assert_ne!(fields(&schema_with(&json!({"oneOf": many}))).unwrap()[0].kind, FieldKind::Choice);

        let long = "x".repeat(1000);
        let object = json!({"type": "object", "properties": {"a": {"const": long}, &long: {}}});
        assert_eq!(check(&schema_with(&object)).unwrap(), r#"k Json {"a":"…"}"#);
    }

    #[test]
    fn the_arguments_may_be_spread_over_the_schema() {
        let part = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
        for (schema, expected) in [
            (json!({"$ref": "#/$defs/it", "$defs": {"it": part("a")}}), Some("a* Text")),
            (json!({"allOf": [part("a"), part("b")]}), Some("a* Text; b* Text")),
            (json!({"required": ["c"], "oneOf": [part("a"), part("b")]}), Some("a Text; b Text; c* Json")),
            (json!({"type": "object"}), Some("")),
            (json!({"additionalProperties": {"type": "string"}}), None),
        ] {
            assert_eq!(check(&schema).as_deref(), expected, "{schema}");
        }
    }

    #[test]
    fn json_fills_the_form_only_if_nothing_changes() {
        let filled = |property: Value, arguments: &'static str| {
            fill(&Json::literal(arguments), &schema_with(&property)).ok().map(|pairs| pairs[0].1.clone())
        };
        assert_eq!(
            filled(json!({"type": "integer"}), r#"{"k": 12345678901234567890123}"#).unwrap(),
            "12345678901234567890123"
        );
        assert_eq!(filled(json!({"type": "array"}), r#"{"k": [1, "a"]}"#).unwrap(), r#"[1, "a"]"#);
        for arguments in [r#"{"k": 7}"#, r#"{"k": null}"#, r#"{"k": ""}"#, r#"{"other": "a"}"#] {
            assert_eq!(filled(json!({"type": ["string", "null"]}), arguments), None, "{arguments}");
        }
    }

    fn any_schema() -> impl Strategy<Value = Value> {
        let leaves = vec![
            json!({}),
            json!({"type": "string"}),
            json!({"type": ["integer", "null"]}),
            json!({"enum": ["1", 2, null]}),
            json!({"$ref": "#"}),
            json!({"$ref": "#/properties/k"}),
            json!({"$ref": "#/$defs/node"}),
        ];
        prop::sample::select(leaves).prop_recursive(4, 16, 3, |inner| {
            prop_oneof![
                inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
                inner.clone().prop_map(|member| json!({"type": "object", "properties": {"m": member}})),
                prop::collection::vec(inner, 0..3).prop_map(|branches| json!({"anyOf": branches})),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_schema_has_a_form_whose_choices_and_examples_are_accepted(property in any_schema()) {
            let schema = schema_with(&property);
            let [field] = fields(&schema).unwrap().try_into().unwrap();
            let choices = field.choices.iter().filter(|_| field.kind == FieldKind::Choice);
            for text in choices.chain(field.example.iter().filter(|example| example.starts_with(['[', '{']))) {
                prop_assert!(from_pairs(&[("k".into(), text.clone())], &schema).is_ok(), "{text}");
            }
            // A list that holds itself must not be followed for ever.
            _ = from_pairs(&[("k".into(), "word".into())], &schema);
        }
    }
}
