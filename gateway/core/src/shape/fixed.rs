//! Putting a tool's fixed arguments in place of a caller's.

use std::sync::Arc;

use clotho_gateway_upstream::ToolDefinition;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, Object};

use super::values::FixedValue;
use super::{Shape, property_names};

pub(crate) struct FixedArguments {
    shape: Arc<Shape>,
    /// The tool's other arguments whose names look like a fixed one's, as `N` does like `n`.
    lookalikes: Vec<String>,
}

/// A call's arguments, with the fixed ones among them.
pub(crate) struct Arguments {
    pub(crate) sent: Json,
    /// The same, without the secrets in the fixed ones.
    pub(crate) shown: Json,
}

impl FixedArguments {
    pub(crate) fn new(shape: &Arc<Shape>, own: &ToolDefinition) -> Option<Self> {
        if shape.arguments.is_empty() {
            return None;
        }
        let declared = property_names(&own.input_schema, 0);
        // Only a tool that declares both names is known to tell them apart.
        let is_told_apart = |name: &&String| {
            let mut alike = shape.arguments.keys().filter(|fixed| are_alike(fixed, name)).peekable();
            alike.peek().is_some() && alike.all(|fixed| fixed != *name && declared.contains(fixed))
        };
        Some(Self { shape: shape.clone(), lookalikes: declared.iter().filter(is_told_apart).cloned().collect() })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.shape.arguments.keys()
    }

    /// Whether a server might take a caller's argument of this name for a fixed one.
    pub(crate) fn replaces(&self, name: &str) -> bool {
        self.names().any(|fixed| are_alike(fixed, name)) && !self.lookalikes.iter().any(|other| other == name)
    }

    /// The arguments that are the caller's to choose; `None` unless they are an object.
    pub(crate) fn strip(&self, given: &Json) -> Option<Object> {
        let open = given.members().filter(|(name, _)| !self.replaces(name));
        let open = open.map(|(name, value)| (name.into_owned(), value));
        given.is_object().then(|| run_blocking_if_large(given.as_bytes().len(), || open.collect()))
    }

    /// `None` unless the arguments are an object. Every key is written anew, so no escape in one reaches the server.
    pub(crate) fn apply(&self, given: &Json) -> Option<Arguments> {
        let open = self.strip(given)?;
        // They come last, since most parsers keep the last of two keys that they take for one.
        let with_fixed = |pick: fn(&FixedValue) -> &Json| {
            let fixed = self.shape.arguments.iter().map(|(name, value)| (name.clone(), pick(value).clone()));
            open.clone().chain(fixed.collect()).to_json()
        };
        let sent = with_fixed(|value| &value.sent);
        let has_secret = self.shape.arguments.values().any(|value| value.shown != value.sent);
        let shown = if has_secret { with_fixed(|value| &value.shown) } else { sent.clone() };
        Some(Arguments { sent, shown })
    }
}

/// Go and .NET match keys in any case, and Go takes `ſ` for `s`. Protobuf takes `repoName` for `repo_name`, and C
/// stops at a NUL.
pub(crate) fn are_alike(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        let letters = name.chars().take_while(|c| *c != '\0').filter(|c| !matches!(c, '_' | '-'));
        letters.filter_map(|c| c.to_lowercase().next()).flat_map(char::to_uppercase)
    }
    // Folding is slow, and most names differ in their first letter.
    let first_letter = |name: &str| name.bytes().next().filter(u8::is_ascii_alphabetic);
    match (first_letter(a), first_letter(b)) {
        (Some(of_a), Some(of_b)) if !of_a.eq_ignore_ascii_case(&of_b) => false,
        _ => a == b || folded(a).eq(folded(b)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn fixing(name: &str, declared: Value) -> FixedArguments {
        let value = FixedValue { sent: Json::of("fixed"), shown: Json::of("fixed") };
        let shape = Arc::new(Shape { description: None, arguments: [(name.into(), value)].into() });
        let tool = Json::of(&json!({"name": "t", "inputSchema": {"properties": declared}}));
        FixedArguments::new(&shape, &ToolDefinition::read(&tool, false).unwrap()).unwrap()
    }

    #[test]
    fn a_lookalike_stays_only_if_the_tool_declares_both_names() {
        assert!(!fixing("n", json!({"n": {}, "N": {}})).replaces("N"));
        assert!(fixing("n", json!({"n": {}})).replaces("N"));
        assert!(fixing("n", json!({"N": {}})).replaces("N"));
    }

    #[test]
    fn arguments_that_are_not_an_object_cannot_be_fixed() {
        for given in ["[1]", "null", r#""{\"n\":1}""#] {
            assert!(fixing("n", json!({})).apply(&Json::literal(given)).is_none(), "{given}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_spelling_of_a_fixed_key_reaches_the_server(
            keys in prop::collection::vec(r"(t|T|\\u0074)(a|A)(s|S|ſ|\\u017f)(k|K|\\u212A)[_-]?(i|I|İ)(d|D)(\\u0000x?)?", 0..5),
        ) {
            let members: String = keys.iter().map(|key| format!(r#""{key}" : "mine", "#)).collect();
            let given = Json::parse(format!(r#"{{{members}"task": 1.10}}"#)).unwrap();
            let sent = fixing("task_id", json!({"task_id": {}, "task": {}})).apply(&given).unwrap().sent;
            prop_assert_eq!(sent.to_string(), r#"{"task":1.10,"task_id":"fixed"}"#);
        }
    }
}
