use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

#[test]
fn each_kind_of_schema_has_its_type() {
    let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}}});
    let cases = [
        (json!({"type": ["string", "null"]}), "string | null"),
        (json!({"type": "array", "items": {"enum": ["a", 1, null]}}), r#"("a" | 1 | null)[]"#),
        (json!({"prefixItems": [{"type": "integer"}, {"const": true}]}), "[number, true]"),
        (json!({"type": "object", "additionalProperties": {"type": "boolean"}}), "Record<string, boolean>"),
        (json!({"properties": {"a-b": {}, "c": false}, "required": ["a-b"]}), r#"{"a-b": any; c?: never}"#),
        (
            json!({"type": "object", "oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}),
            "{a?: any} | {b?: any}",
        ),
        (json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}), "{a?: any} & {b?: any}"),
        (json!({"$ref": "#/$defs/node", "$defs": {"node": node}}), "{next?: any /* recursive */}"),
        (json!({"$ref": "https://example.com/schema"}), "any"),
        (
            json!({"properties": {"n": {"type": "integer", "description": "Ends */ here\nnot", "default": 3}}}),
            r"{/** Ends *\/ here not @integer @default 3 */ n?: number}",
        ),
    ];
    for (schema, expected) in cases {
        assert_eq!(type_of(&schema), expected, "{schema}");
    }

    assert_eq!(signature(&json!({"type": "object", "properties": {}}), None), "(): Promise<any>");
    let optional = json!({"properties": {"a": {"type": "string"}}});
    assert_eq!(signature(&optional, Some(&optional)), "(args?: {a?: string}): Promise<{a?: string}>");
}

#[test]
fn references_that_multiply_lose_depth_and_keep_their_top() {
    let level = |next: usize| {
        let properties = (0..10).map(|n| (format!("p{n}"), json!({"$ref": format!("#/$defs/{next}")})));
        json!({"properties": properties.collect::<serde_json::Map<_, _>>()})
    };
    let mut schema = level(0);
    schema["$defs"] = (1..40).map(level).collect();
    let written = type_of(&schema);
    assert!(written.starts_with("{p0?: {p0?: ") && written.len() <= MAX_BYTES, "{written}");
}

fn schemas() -> impl Strategy<Value = Value> {
    let text = "[a*/\"\\\\\n\u{2028}{}(\\]]{0,5}";
    let leaf = prop_oneof![
        "string|integer|array|object|odd".prop_map(|name| json!({"type": name})),
        (text, text).prop_map(|(value, description)| json!({"enum": [value, -1], "description": description})),
        text.prop_map(|pattern| json!({"pattern": pattern, "required": 3, "items": [], "properties": []})),
        "#|#/properties/a|#/anyOf/0".prop_map(|reference| json!({"$ref": reference})),
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::btree_map(text, inner.clone(), 0..4).prop_map(|members| json!({"properties": members})),
            ("anyOf|allOf|prefixItems", prop::collection::vec(inner.clone(), 0..4))
                .prop_map(|(key, all)| json!({key: all})),
            ("items|additionalProperties", inner).prop_map(|(key, one)| json!({key: one})),
        ]
    })
}

/// The text without its comments and strings.
fn code_of(mut text: &str) -> String {
    let mut code = String::new();
    while let Some(first) = text.chars().next() {
        if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/").unwrap().1;
        } else if first == '"' {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
            strings.next().unwrap().unwrap();
            text = &text[strings.byte_offset()..];
        } else {
            code.push(first);
            text = &text[first.len_utf8()..];
        }
    }
    code
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_of_a_schema_leaves_its_comment_or_string(schema in schemas()) {
        let written = type_of(&schema);
        prop_assert!(written.len() <= MAX_BYTES && !written.contains(['\n', '\u{2028}']), "{}", written);

        let code = code_of(&written);
        prop_assert!(!code.contains(['*', '/', '\\']), "{}", written);
        for (open, close) in [('{', '}'), ('(', ')'), ('[', ']'), ('<', '>')] {
            prop_assert_eq!(code.matches(open).count(), code.matches(close).count(), "{}", written);
        }
    }
}
