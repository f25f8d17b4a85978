//! CEL, for conditions, loops and templates.
//!
//! An expression reads its `variable`s within a `budget`, and `names` finds what it refers to. Values go into arguments
//! through `template`, quoted by `bash_command` for a shell, and into instructions through `prose`.

pub(super) mod bash_command;
mod budget;
pub(super) mod names;
pub(super) mod prose;
pub(super) mod template;
pub(super) mod variable;

use std::sync::{Arc, LazyLock};

use anyhow::{Context as _, Result, anyhow, ensure};
use cel::common::types::{CelBool, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::parser::{Expression as Tree, Parser};
use cel::{Env, ExecutionError};
use clotho_gateway_core::Tool;
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::one_line;
use regex::{Captures, Regex};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::names::Names;
use self::variable::{Variables, cel_map};

const STATUSES: [&str; 4] = ["completed", "failed", "skipped", "cancelled"];
const MAX_LENGTH: usize = 2000;
/// Macros are CEL's only loops.
const MAX_MACROS: usize = 3;
/// The parser and the interpreter recurse for each operator.
const STACK_SIZE: usize = 64 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_member_overload("contains", "list_contains", LIST_TYPE, vec![DYN_TYPE], list_contains)
        .expect("the overload is new");
    budget::add_functions(&mut env).expect("the functions are new");
    Arc::new(env)
});

pub(super) struct Expression {
    source: String,
    /// In characters, before any name was rewritten.
    written_length: usize,
    /// The steps that it names.
    pub(super) steps: Vec<String>,
    /// Whether it also uses `steps` in some other way.
    may_use_any_step: bool,
}

impl Expression {
    /// CEL would read `steps.run-tests` as a subtraction, so it becomes `steps["run-tests"]`. So does `inputs.dry-run`.
    pub(super) fn new(written: &str) -> Self {
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = concat!(
                r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\.(?:steps|inputs)\b"#,
                r"|\b(steps)\b(?:\.([a-z][\w-]*)(\s*[()])?)?",
                r"|\binputs\.(\w+(?:-[a-zA-Z]\w*)+)",
            );
            Regex::new(pattern).expect("the pattern is valid")
        });
        let mut steps = Vec::new();
        let mut may_use_any_step = false;
        let rewrite = |found: &Captures| {
            if let Some(input) = found.get(4) {
                return format!("inputs[\"{}\"]", input.as_str());
            }
            let bracket = found.get(3).map_or("", |bracket| bracket.as_str());
            let is_method_call = bracket.ends_with('(');
            let Some(id) = found.get(2).map(|id| id.as_str()).filter(|_| !is_method_call) else {
                may_use_any_step |= found.get(1).is_some();
                return found[0].to_owned();
            };
            steps.push(id.to_owned());
            // `has(steps.id)` does not accept an index.
            if bracket.is_empty() || id.contains('-') {
                format!("steps[\"{id}\"]{bracket}")
            } else {
                found[0].to_owned()
            }
        };
        let source = STEP.replace_all(written, rewrite).into();
        Self { source, written_length: written.chars().count(), steps, may_use_any_step }
    }

    pub(super) fn may_use_step(&self, id: &str) -> bool {
        self.may_use_any_step || self.steps.iter().any(|step| step == id)
    }

    /// Fails if it is not CEL.
    pub(super) fn names(&self) -> Result<Names> {
        with_large_stack(|| Ok(Names::of(&self.parse()?, &cel::Context::with_env(ENV.clone()))))
    }

    /// Finds what is valid CEL but cannot be what the author meant.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\bsteps\["[\w-]+"\]\.(\w+)(?:\s*[!=]=\s*["'](\w*)["'])?"#).expect("the pattern is valid")
        });
        FIELD.captures_iter(&self.source).filter_map(|found| {
            let compared_with = found.get(2).map(|word| word.as_str());
            match (&found[1], compared_with) {
                ("status", Some(word)) if !STATUSES.contains(&word) => {
                    Some(format!("a step's status is never {word:?}, but one of {}", STATUSES.join(", ")))
                }
                ("content" | "result" | "status" | "error", _) => None,
                (field, _) => Some(format!("a step has no `{field}`, only content, result, status and error")),
            }
        })
    }

    /// `steps` has each step's id and fields. This blocks.
    pub(super) fn evaluate(
        &self,
        variables: Variables,
        steps: Vec<(String, Variables)>,
        cancel: CancellationToken,
    ) -> Result<Value> {
        with_large_stack(|| {
            let mut tree = self.parse()?;
            budget::instrument(&mut tree);

            let mut context = cel::Context::with_env(ENV.clone());
            for (name, value) in boxed(variables) {
                context.add_variable_as_val(name, value);
            }
            let steps = steps.into_iter().map(|(id, fields)| (id, cel_map(boxed(fields))));
            context.add_variable_as_val("steps", cel_map(steps));

            let result = budget::enforce(cancel, || context.resolve(&tree))?;
            let value = result.map_err(|error| anyhow!(one_line(&error.to_string(), 200)))?;
            ensure!(is_finite(&value), "its value has a number that JSON lacks, such as NaN");
            value.json().ok().context("its value is not JSON")
        })
    }

    fn parse(&self) -> Result<Tree> {
        static MACRO: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(all|exists|exists_one|existsOne|filter|map)\s*\(").expect("the pattern is valid")
        });
        static HAS_INPUT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"\bhas\(\s*inputs(\.\w+|\["[\w-]+"\])\s*\)"#).expect("the pattern is valid"));
        ensure!(!self.source.trim().is_empty(), "the expression is empty");
        let has_braces = self.source.trim_start().trim_start_matches('$').starts_with("{{");
        ensure!(!has_braces, "this is an expression already; drop the braces");
        ensure!(!HAS_INPUT.is_match(&self.source), "every input has a value, if only null; write `inputs.KEY != null`");
        ensure!(
            self.written_length <= MAX_LENGTH,
            "the expression is longer than the limit of {MAX_LENGTH} characters"
        );
        ensure!(
            MACRO.find_iter(&self.source).count() <= MAX_MACROS,
            "an expression has a limit of {MAX_MACROS} uses of all, exists, filter and map"
        );

        Parser::new().parse(&self.source).map_err(|failure| {
            let message = failure.errors.first().map_or("", |error| &error.msg);
            anyhow!("this is not CEL: {}", one_line(message, 120))
        })
    }
}

/// Puts the values of its templates into a tool's arguments.
pub(super) fn fill_for_tool(
    arguments: &Value,
    tool: &Tool,
    mut values: Vec<Value>,
    quotes_values: bool,
) -> Result<Value> {
    if quotes_values && tool.identity.qualified == bash_command::TOOL {
        run_blocking(|| bash_command::quote_values(arguments, &mut values))?;
    }
    template::fill(arguments, &tool.definition.input_schema.to_value_lossy(), &mut values.into_iter())
}

pub(super) fn cannot_evaluate(source: &str) -> String {
    format!("cannot evaluate `{}`", one_line(source, 200))
}

fn boxed(variables: Variables) -> impl Iterator<Item = (&'static str, Box<dyn Val>)> {
    variables.into_iter().map(|(name, variable)| (name, Box::new(variable) as Box<dyn Val>))
}

fn with_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work)?;
        thread.join().map_err(|_| anyhow!("this is not CEL"))?
    })
}

/// The crate's conversion to JSON would turn NaN and infinity into null.
fn is_finite(value: &cel::Value) -> bool {
    match value {
        cel::Value::Float(number) => number.is_finite(),
        cel::Value::List(items) => items.iter().all(is_finite),
        cel::Value::Map(members) => members.map.values().all(is_finite),
        _ => true,
    }
}

/// zenflow's examples use this, though CEL itself has only `in`.
fn list_contains<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let is_in = args[0].as_container().map_or(Ok(false), |list| list.contains(&*args[1]))?;
    Ok(CowVal::owned(CelBool::from(is_in)))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::variable::Variable;
    use super::*;

    fn evaluate(source: &str, step: &str, result: &Variable) -> Result<Value> {
        let fields = Variables::from([("result", result.clone())]);
        Expression::new(source).evaluate(fields.clone(), vec![(step.into(), fields)], CancellationToken::new())
    }

    #[test]
    fn a_result_is_converted_once_and_only_if_it_is_used() {
        static CONVERSIONS: AtomicUsize = AtomicUsize::new(0);
        let result = Variable::lazy(|| {
            CONVERSIONS.fetch_add(1, Ordering::Relaxed);
            json!({"owner": "me"})
        });
        assert_eq!(evaluate("size(steps)", "list", &result).unwrap(), 1);
        assert_eq!(CONVERSIONS.load(Ordering::Relaxed), 0);

        for source in ["steps.list.result.owner", "steps['li' + 'st'].result.owner", "result.owner"] {
            assert_eq!(evaluate(source, "list", &result).unwrap(), "me");
        }
        assert_eq!(CONVERSIONS.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn budgets_and_shared_values_change_no_result() {
        let long_sum = vec!["1"; 90].join("+");
        for (result, source, expected) in [
            (json!([1, 2]), "result.map(n, n * 2)", json!([2, 4])),
            (json!([1, 2]), "result.map(n, n > 1, {'n': [n]})", json!([{"n": [2]}])),
            (json!([1, 2]), "result.filter(n, n > 1) + result", json!([2, 1, 2])),
            (json!([1, 2]), "[1, 2] == result && result == [1, 2] && result.contains(2)", json!(true)),
            (json!([0, 1]), "result.exists(n, 1 / n == 1) && result.exists_one(n, n == 0)", json!(true)),
            (json!([0, 1]), "result.all(n, 1 / n == 2)", json!(false)),
            (json!({"a": 1}), "has(result.a) && !has(result.b) && 'a' in result", json!(true)),
            (json!({"a": 1}), "steps.a", json!({"result": {"a": 1}})),
            (json!("ab"), "result.startsWith('a') ? {result: 'x' + result} : {}", json!({"ab": "xab"})),
            (
                json!(1),
                "[-result, 2 - result, 0 < result, [5, 6][result], string(result)]",
                json!([-1, 1, true, 6, "1"]),
            ),
            (json!(true), "result && !result", json!(false)),
            (json!(null), "null == result && result == null", json!(true)),
            (json!(null), &long_sum, json!(90)),
            ((0..50_000).collect(), "size(result.map(n, n).filter(n, n >= 0))", json!(50_000)),
        ] {
            assert_eq!(evaluate(source, "a", &Variable::new(result)).unwrap(), expected, "{source}");
        }
    }

    #[test]
    fn the_longest_chain_of_operators_does_not_overflow_the_stack() {
        let result = evaluate(&vec!["1"; 1000].join("+"), "a", &Variable::new(Value::Null));
        match result {
            Ok(sum) => assert_eq!(sum, 1000),
            Err(error) => assert!(error.to_string().starts_with("this is not CEL"), "{error}"),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_id_names_its_step_and_text_that_looks_like_one_does_not(id in "s[a-z0-9_-]{0,6}[0-9]") {
            let source = format!("steps.{id}.result + ' steps.other'");
            prop_assert_eq!(evaluate(&source, &id, &Variable::new("done".into())).unwrap(), "done steps.other");
            prop_assert_eq!(Expression::new(&source).steps, [id]);
        }
    }
}
