//! Limits on the time and memory of a CEL expression.
//!
//! The interpreter has no limits of its own, so the syntax tree is rewritten to pass values through functions that
//! check a budget. Those functions cannot capture anything, so the budget belongs to the thread.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use tokio_util::sync::CancellationToken;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The total size of the values that an expression builds. Those that it only reads are free.
const MAX_BYTES: usize = 64 << 20;
/// About what a value takes besides its text.
const BYTES_PER_VALUE: usize = 64;

// An expression cannot name these, since `@` is not CEL.
const CHECK: &str = "@check";
const CHARGE_COPY: &str = "@charge_copy";
const CHARGE_RESULT: &str = "@charge_result";

thread_local! {
    static BUDGET: RefCell<Option<Budget>> = const { RefCell::new(None) };
}

struct Budget {
    deadline: Instant,
    bytes_used: usize,
    cancel: CancellationToken,
    exceeded: Option<Exceeded>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
enum Exceeded {
    #[error("the expression passed its time limit of {} s", TIMEOUT.as_secs())]
    Time,
    #[error("the expression passed its memory limit of {} MiB", MAX_BYTES >> 20)]
    Memory,
    #[error("the expression was cancelled")]
    Cancelled,
}

/// Evaluates a tree that [`instrument`] has rewritten.
pub(super) fn enforce<T>(cancel: CancellationToken, evaluate: impl FnOnce() -> T) -> Result<T> {
    BUDGET.set(Some(Budget { deadline: Instant::now() + TIMEOUT, bytes_used: 0, cancel, exceeded: None }));
    let value = evaluate();

    // `||`, `&&`, `all` and `exists` can absorb an error, so the value alone does not show that a limit was passed.
    match BUDGET.take().and_then(|budget| budget.exceeded) {
        Some(exceeded) => Err(exceeded.into()),
        None => Ok(value),
    }
}

pub(super) fn add_functions(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(CHECK, CHECK, vec![DYN_TYPE], check)?;
    env.add_overload(CHARGE_COPY, CHARGE_COPY, vec![DYN_TYPE], charge_copy)?;
    env.add_overload(CHARGE_RESULT, CHARGE_RESULT, vec![DYN_TYPE], charge_result)
}

/// Adds a check to every iteration, and a charge wherever a value is built or copied.
pub(super) fn instrument(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Call(call) => {
            for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
                instrument(operand);
            }
            if call.func_name == operators::CONDITIONAL {
                wrap(&mut call.args[0], CHECK);
            } else if call.func_name != operators::INDEX && !updates_accumulator(call) {
                wrap(tree, CHARGE_RESULT);
            }
        }
        Expr::Comprehension(comprehension) => {
            instrument(&mut comprehension.iter_range);
            instrument(&mut comprehension.loop_step);
            // `map` and `filter` append in place only while their loop condition is a literal. Each of their
            // iterations is checked anyway, at its new element or at its predicate.
            if !matches!(comprehension.accu_init.expr, Expr::List(_)) {
                wrap(&mut comprehension.loop_cond, CHECK);
            }
        }
        Expr::List(list) => {
            for element in &mut list.elements {
                instrument_copy(element);
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    instrument_copy(&mut entry.key);
                    instrument_copy(&mut entry.value);
                }
            }
        }
        Expr::Struct(message) => {
            for entry in &mut message.entries {
                if let EntryExpr::StructField(field) = &mut entry.expr {
                    instrument_copy(&mut field.value);
                }
            }
        }
        Expr::Select(select) => instrument(&mut select.operand),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
}

fn instrument_copy(tree: &mut IdedExpr) {
    instrument(tree);
    match &mut tree.expr {
        // A new value is moved into its list or map, so it is charged only once.
        Expr::Call(call) if call.func_name == CHARGE_RESULT => call.func_name = CHARGE_COPY.into(),
        _ => wrap(tree, CHARGE_COPY),
    }
}

/// The interpreter recognises a macro's step by its shape, such as `@result + [x]`, so that must not be wrapped.
fn updates_accumulator(call: &CallExpr) -> bool {
    call.args.first().is_some_and(|first| matches!(&first.expr, Expr::Ident(name) if name.starts_with('@')))
}

fn wrap(tree: &mut IdedExpr, function: &str) {
    let inner = std::mem::take(tree);
    tree.id = inner.id;
    tree.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![inner] });
}

fn check<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    spend(0)?;
    Ok(args.remove(0))
}

fn charge_copy<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    spend(BYTES_PER_VALUE + contents_size(args[0].as_ref()))?;
    Ok(args.remove(0))
}

fn charge_result<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = args.remove(0);
    spend(if value.is_owned() { contents_size(value.as_ref()) } else { 0 })?;
    Ok(value)
}

fn spend(bytes: usize) -> Result<(), ExecutionError> {
    BUDGET.with_borrow_mut(|budget| {
        let Some(budget) = budget else { return Ok(()) };
        budget.bytes_used = budget.bytes_used.saturating_add(bytes);
        let exceeded = if budget.bytes_used > MAX_BYTES {
            Exceeded::Memory
        } else if budget.cancel.is_cancelled() {
            Exceeded::Cancelled
        } else if Instant::now() > budget.deadline {
            Exceeded::Time
        } else {
            return Ok(());
        };
        budget.exceeded.get_or_insert(exceeded);
        Err(ExecutionError::function_error(CHECK, exceeded))
    })
}

/// The bytes that a value holds, which is 0 for a number or a boolean.
fn contents_size<'v>(value: &(dyn Val + 'v)) -> usize {
    if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| BYTES_PER_VALUE + contents_size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let sizes = map.inner().iter().map(|(key, member)| contents_size(key.inner()) + contents_size(member.as_ref()));
        sizes.map(|size| 2 * BYTES_PER_VALUE + size).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, contents_size)
    } else {
        0
    }
}
