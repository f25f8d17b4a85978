//! A server's result, unparsed.

use anyhow::{Result, bail};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::config::Era;
use clotho_shared::json::{Json, Scanner};

use super::Request;
use crate::repair::{self, Repair};

/// A result, with the few things about it that the gateway itself must know.
#[derive(Debug, Clone)]
pub struct Reply {
    pub json: Json,
    pub is_error: bool,
    pub needs_input: bool,
    /// It is known to have only text blocks, and an object if any `structuredContent`. Later steps need not read it.
    pub is_plain: bool,
    /// It is the extension's handle on a task, and not yet a result.
    pub(super) is_task: bool,
    has_type: bool,
}

impl Reply {
    pub fn of(json: Json) -> Self {
        run_blocking_if_large(json.as_bytes().len(), || Self::read(json))
    }

    /// A server's result, repaired if strict clients would refuse it.
    pub(super) fn from_server(server: &str, request: &Request<'_>, era: Era, json: Json) -> Self {
        run_blocking_if_large(json.as_bytes().len(), || {
            if request.method == "tools/call"
                && let Some(reply) = Self::read_plain(&json)
            {
                return reply;
            }
            let kind = json.get("resultType");
            if kind.as_ref().and_then(Json::as_str).is_some_and(|kind| kind != "complete") {
                return Self::read(json);
            }

            let mut repair = Repair::default();
            let json = repair::result(request.method, &request.params, era, json, &mut repair);
            if !repair.dropped.is_empty() {
                let keys = Vec::from_iter(repair.dropped).join(", ");
                tracing::info!(server, "invalid fields were left out of its answer to {}: {keys}", request.method);
            }
            Self::read(json)
        })
    }

    /// Strict clients refuse a result without `structuredContent` from a tool that has an `outputSchema`.
    pub fn supply_structured_content(&mut self) {
        if self.is_error || self.needs_input {
            return;
        }
        let size = self.json.as_bytes().len();
        if let Some(json) = run_blocking_if_large(size, || repair::with_structured_content(&self.json)) {
            self.json = json;
        }
    }

    /// Reads and checks the usual result of a tool in one pass: valid, finished, and with only bare text blocks.
    fn read_plain(json: &Json) -> Option<Self> {
        let mut scanner = json.scanner();
        let mut has_content = false;
        let mut is_error = false;
        let mut has_type = false;
        scanner.take(b'{').then_some(())?;
        while let Some(key) = scanner.part() {
            if key == br#""content""# {
                skip_text_blocks(&mut scanner)?;
                has_content = true;
                continue;
            }
            match (key, scanner.part()?) {
                (br#""isError""#, flag @ (b"true" | b"false")) => is_error = flag == b"true",
                (br#""resultType""#, br#""complete""#) => has_type = true,
                (br#""structuredContent""# | br#""_meta""#, [b'{', ..]) => {}
                _ => return None,
            }
        }
        has_content.then(|| Self {
            json: json.clone(),
            is_error,
            needs_input: false,
            is_plain: true,
            is_task: false,
            has_type,
        })
    }

    fn read(json: Json) -> Self {
        let mut is_error = false;
        let mut needs_input = false;
        let mut is_task = false;
        let mut has_type = false;
        for (key, value) in json.members() {
            match &*key {
                "isError" => is_error = value == Json::literal("true"),
                "resultType" if value != Json::NULL => {
                    has_type = true;
                    needs_input = value.as_str().as_deref() == Some("input_required");
                    is_task = value.as_str().as_deref() == Some("task");
                }
                _ => {}
            }
        }
        Self { json, is_error, needs_input, is_plain: false, is_task, has_type }
    }

    /// Its text blocks, joined; `None` if it has none.
    pub fn text(&self) -> Option<String> {
        let blocks = self.json.object()?.take("content")?.items()?;
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.object()?.text("text")).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// A tool's own failure as an error, with the tool's text as its message.
    pub fn succeeded(self) -> Result<Self> {
        if self.is_error {
            bail!(self.text().unwrap_or_else(|| self.json.to_string()));
        }
        Ok(self)
    }

    /// The result with the `resultType` that the stateless protocol requires.
    pub fn typed(self) -> Json {
        if self.has_type { self.json } else { self.json.with_first_member(r#""resultType":"complete""#) }
    }
}

/// `None` unless the next value is a list of blocks that have a `type` of `text`, a `text`, and nothing else.
fn skip_text_blocks(scanner: &mut Scanner<'_>) -> Option<()> {
    scanner.take(b'[').then_some(())?;
    while scanner.take(b'{') {
        let block = [scanner.part()?, scanner.part()?, scanner.part()?, scanner.part()?];
        let is_text = matches!(
            block,
            [br#""type""#, br#""text""#, br#""text""#, [b'"', ..]]
                | [br#""text""#, [b'"', ..], br#""type""#, br#""text""#]
        );
        (is_text && scanner.take(b'}')).then_some(())?;
    }
    scanner.take(b']').then_some(())
}

#[cfg(test)]
mod tests {
    use clotho_shared::json::Object;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn any_result() -> impl Strategy<Value = Value> {
        let word =
            || prop::sample::select(&["text", "type", "isError", "content", "_meta", "image", "data", "uri"][..]);
        let leaf = prop_oneof![
            Just(Value::Null),
            Just(json!({"type": "text", "text": "a\"}]"})),
            any::<bool>().prop_map(Value::from),
            word().prop_map(Value::from),
        ];
        let value = leaf.prop_recursive(3, 12, 3, move |inner| {
            let object = prop::collection::btree_map(word(), inner.clone(), 0..3).prop_map(|members| json!(members));
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), object]
        });
        prop_oneof![
            value.clone(),
            (word(), value.clone(), value).prop_map(|(key, a, b)| json!({"content": [a], key: b}))
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1024, ..Default::default() })]

        #[test]
        fn a_repaired_result_has_blocks_and_a_plain_one_needs_no_repair(value in any_result()) {
            let repair = |json| repair::result("tools/call", &Object::default(), Era::Initialize, json, &mut Repair::default());
            let json = Json::parse(format!("{value:#}")).unwrap();
            let repaired = repair(json.clone());
            prop_assert_eq!(&repair(repaired.clone()), &repaired);
            for block in repaired.to_value().unwrap()["content"].as_array().unwrap() {
                prop_assert!(block["type"].is_string() && (block["type"] != "text" || block["text"].is_string()));
            }
            if let Some(plain) = Reply::read_plain(&json) {
                prop_assert_eq!(&repaired, &json);
                prop_assert_eq!(plain.is_error, Reply::read(json).is_error);
            }
        }
    }
}
