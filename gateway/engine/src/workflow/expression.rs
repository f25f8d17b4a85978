//! CEL, for conditions, loops and templates.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow, ensure};
use cel::common::types::{CelBool, DYN_TYPE, LIST_TYPE};
use cel::common::value::CowVal;
use cel::parser::{Expression as Tree, Parser};
use cel::{Env, ExecutionError};
use clotho_shared::text::one_line;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

const STATUSES: [&str; 4] = ["completed", "failed", "skipped", "cancelled"];
const MAX_LENGTH: usize = 2000;
/// CEL has no other loops, so this bounds what an expression can cost.
const MAX_MACROS: usize = 3;
/// The parser recurses for each operator.
const STACK: usize = 64 << 20;

pub(super) struct Expression {
    source: String,
    /// The steps that it names.
    pub(super) steps: Vec<String>,
    /// Whether it also uses `steps` in some other way.
    pub(super) may_use_any_step: bool,
}

impl Expression {
    /// CEL would read `steps.run-tests` as a subtraction, so it becomes `steps["run-tests"]`.
    pub(super) fn new(written: &str) -> Self {
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\.steps\b|\b(steps)\b(?:\.([a-z][\w-]*)(\s*[()])?)?"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let (mut steps, mut may_use_any_step) = (Vec::new(), false);
        let rewrite = |found: &Captures| {
            let bracket = found.get(3).map_or("", |bracket| bracket.as_str());
            let Some(id) = found.get(2).map(|id| id.as_str()).filter(|_| !bracket.ends_with('(')) else {
                may_use_any_step |= found.get(1).is_some();
                return found[0].to_owned();
            };
            steps.push(id.to_owned());
            // `has(steps.id)` takes no index.
            if bracket.is_empty() || id.contains('-') {
                format!("steps[\"{id}\"]{bracket}")
            } else {
                found[0].to_owned()
            }
        };
        let source = STEP.replace_all(written, rewrite).into();
        Self { source, steps, may_use_any_step }
    }

    pub(super) fn check(&self) -> Result<()> {
        with_room(|| self.parse().map(drop))
    }

    /// What is good CEL, and yet cannot be what was meant.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\bsteps\["[\w-]+"\]\.(\w+)(?:\s*[!=]=\s*["'](\w*)["'])?"#).expect("the pattern is valid")
        });
        FIELD.captures_iter(&self.source).filter_map(|found| {
            match (&found[1], found.get(2).map(|word| word.as_str())) {
                ("status", Some(word)) if !STATUSES.contains(&word) => {
                    Some(format!("a step's status is never {word:?}, but one of {}", STATUSES.join(", ")))
                }
                ("content" | "result" | "status" | "error", _) => None,
                (field, _) => Some(format!("a step has no `{field}`, only content, result, status and error")),
            }
        })
    }

    /// This blocks.
    pub(super) fn evaluate(&self, variables: &Map<String, Value>) -> Result<Value> {
        with_room(|| {
            let mut env = Env::stdlib();
            env.add_member_overload("contains", "list_contains", LIST_TYPE, vec![DYN_TYPE], list_contains)?;
            let mut context = cel::Context::with_env(env.into());
            variables.iter().for_each(|(name, value)| context.add_variable_from_value(name, to_cel(value)));
            let value = context.resolve(&self.parse()?).map_err(|error| anyhow!(one_line(&error.to_string(), 200)))?;
            value.json().ok().context("its value is not JSON")
        })
    }

    fn parse(&self) -> Result<Tree> {
        static MACRO: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(all|exists|exists_one|existsOne|filter|map)\s*\(").expect("the pattern is valid")
        });
        ensure!(!self.source.trim().is_empty(), "the expression is empty");
        ensure!(!self.source.trim_start().starts_with("{{"), "this is an expression already; drop the braces");
        ensure!(self.source.len() <= MAX_LENGTH, "the expression is longer than the limit of {MAX_LENGTH} characters");
        let macros = MACRO.find_iter(&self.source).count();
        ensure!(
            macros <= MAX_MACROS,
            "an expression may use all, exists, filter and map a limit of {MAX_MACROS} times"
        );
        Parser::new().parse(&self.source).map_err(|slips| {
            anyhow!(
                "this is not CEL: {}",
                slips.errors.first().map(|slip| one_line(&slip.msg, 120)).unwrap_or_default()
            )
        })
    }
}

fn with_room<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work)?;
        thread.join().map_err(|_| anyhow!("this is not CEL"))?
    })
}

/// zenflow's examples use this, though CEL itself has only `in`.
fn list_contains<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let is_in = args[0].as_container().map_or(Ok(false), |list| list.contains(&*args[1]))?;
    Ok(CowVal::owned(CelBool::from(is_in)))
}

/// The crate's own conversion makes whole numbers unsigned, and then `count + 1` has no meaning.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int).or(number.as_u64().map(cel::Value::UInt)))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default())),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), to_cel(member))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_id_names_its_step_and_text_that_looks_like_one_does_not(id in "s[a-z0-9_-]{0,6}[0-9]") {
            let expression = Expression::new(&format!("steps.{id}.status + ' steps.other'"));
            let variables = serde_json::json!({"steps": {&id: {"status": "done"}}});
            prop_assert_eq!(expression.evaluate(variables.as_object().unwrap()).unwrap(), "done steps.other");
            prop_assert_eq!(expression.steps, [id]);
        }
    }
}
