//! The variables and functions that an expression names, so that a wrong one is found before any step runs.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, ExecutionError};
use clotho_shared::text::did_you_mean;

/// The variables of every expression in a workflow.
pub(crate) const GLOBAL: [&str; 4] = ["steps", "inputs", "run", "content"];
pub(crate) const IN_FOR_EACH: &[&str] = &["item", "index"];
pub(crate) const IN_REPETITION: &[&str] = &["iteration"];
/// `content` is there too, as it is everywhere.
pub(crate) const IN_UNTIL: &[&str] = &["result", "status", "error"];
const RUN_FIELDS: [&str; 2] = ["id", "date"];

const FUNCTIONS: &str = "size, has, int, uint, double, string, bool, bytes, type and matches";
const METHODS: &str = "size, contains, startsWith, endsWith, matches, all, exists, exists_one, filter and map";

#[derive(Default)]
pub(crate) struct Names {
    /// Each variable that the expression does not bind itself, with the field that it reads if that is written out.
    variables: BTreeSet<(String, Option<String>)>,
    unknown_functions: BTreeSet<String>,
    unknown_methods: BTreeSet<String>,
}

impl Names {
    /// `context` has the functions and the types, and no variables.
    pub(super) fn of(tree: &IdedExpr, context: &Context) -> Self {
        let mut finder = Finder { context, bound: Vec::new(), names: Self::default() };
        finder.visit(tree);
        finder.names
    }

    pub(crate) fn fields_of(&self, variable: &str) -> impl Iterator<Item = &str> {
        self.variables.iter().filter(move |(name, _)| name == variable).filter_map(|(_, field)| field.as_deref())
    }

    /// What is wrong with them, in a place that has these variables.
    pub(crate) fn problems(&self, known: &[&str]) -> Vec<String> {
        let mut problems = Vec::new();
        for name in &self.unknown_functions {
            problems.push(match name.as_str() {
                "now" | "today" | "date" | "timestamp" => format!("there is no function `{name}`; use `run.date`"),
                _ => format!("there is no function `{name}`; there are {FUNCTIONS}"),
            });
        }
        for name in &self.unknown_methods {
            problems.push(format!("there is no method `{name}`; there are {METHODS}"));
        }

        let variables: BTreeSet<_> = self.variables.iter().map(|(name, _)| name.as_str()).collect();
        let unknown = variables.into_iter().filter(|name| !known.contains(name));
        problems.extend(unknown.map(|name| describe_unknown_variable(name, known)));
        problems.extend(self.fields_of("run").filter_map(check_run_field));
        problems
    }
}

/// Returns the problem, if `run` has no such field.
pub(crate) fn check_run_field(field: &str) -> Option<String> {
    (!RUN_FIELDS.contains(&field)).then(|| format!("`run` has no `{field}`, only {}", RUN_FIELDS.join(" and ")))
}

fn describe_unknown_variable(name: &str, known: &[&str]) -> String {
    if IN_FOR_EACH.contains(&name) {
        format!("`{name}` exists only inside a loop with `forEach`")
    } else if IN_REPETITION.contains(&name) {
        format!("`{name}` exists only inside a loop with `maxIterations`")
    } else if IN_UNTIL.contains(&name) && known.contains(&"steps") {
        format!("`{name}` exists only in a loop's `until`; write `steps.ID.{name}`")
    } else if matches!(name, "now" | "today" | "date") {
        format!("there is no variable `{name}`; use `run.date`")
    } else {
        let hint = did_you_mean(name, known.iter().copied());
        format!("there is no variable `{name}`{hint}; here there are {}. Text needs quotes", known.join(", "))
    }
}

struct Finder<'a> {
    context: &'a Context<'a, 'a>,
    /// The variables of the enclosing macros, such as `n` in `list.map(n, n * 2)`.
    bound: Vec<&'a str>,
    names: Names,
}

impl<'a> Finder<'a> {
    fn visit(&mut self, tree: &'a IdedExpr) {
        match &tree.expr {
            Expr::Ident(_) => self.visit_operand(tree, None),
            // `has(inputs.name)` does not read the field.
            Expr::Select(select) => self.visit_operand(&select.operand, (!select.test).then_some(&select.field)),
            Expr::Call(call) => self.visit_call(call),
            Expr::Comprehension(comprehension) => {
                self.visit(&comprehension.iter_range);
                self.visit(&comprehension.accu_init);

                let outer = self.bound.len();
                self.bound.extend([comprehension.iter_var.as_str(), &comprehension.accu_var]);
                self.bound.extend(comprehension.iter_var2.as_deref());
                for part in [&comprehension.loop_cond, &comprehension.loop_step, &comprehension.result] {
                    self.visit(part);
                }
                self.bound.truncate(outer);
            }
            Expr::List(list) => {
                for element in &list.elements {
                    self.visit(element);
                }
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
            }
            Expr::Struct(_) | Expr::Literal(_) | Expr::Unspecified => {}
        }
    }

    fn visit_operand(&mut self, operand: &'a IdedExpr, field: Option<&str>) {
        let Expr::Ident(name) = &operand.expr else { return self.visit(operand) };
        let is_variable = !self.bound.contains(&name.as_str()) && !self.is_declared(operand.expr.clone());
        if is_variable {
            self.names.variables.insert((name.trim_start_matches('.').into(), field.map(Into::into)));
        }
    }

    fn visit_call(&mut self, call: &'a CallExpr) {
        let name = &call.func_name;
        if name == operators::INDEX
            && let [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] = &call.args[..]
        {
            return self.visit_operand(operand, Some(key.inner()));
        }
        for argument in &call.args {
            self.visit(argument);
        }

        let is_operator = !name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let Some(target) = &call.target else {
            if !is_operator && !self.has_function(name.clone(), None) {
                self.names.unknown_functions.insert(name.clone());
            }
            return;
        };

        // `optional.of(1)` is a function, though it is written as a method.
        if matches!(&target.expr, Expr::Ident(prefix) if self.has_function(format!("{prefix}.{name}"), None)) {
            return;
        }
        self.visit(target);
        if !self.has_function(name.clone(), Some(Expr::Literal(LiteralValue::Null))) {
            self.names.unknown_methods.insert(name.clone());
        }
    }

    fn has_function(&self, func_name: String, target: Option<Expr>) -> bool {
        let target = target.map(|expr| Box::new(IdedExpr { id: 0, expr }));
        self.is_declared(Expr::Call(CallExpr { func_name, target, args: Vec::new() }))
    }

    /// The interpreter does not list its names, but it tells an unknown one from one that is used wrongly.
    fn is_declared(&self, expr: Expr) -> bool {
        !matches!(self.context.resolve(&IdedExpr { id: 0, expr }), Err(ExecutionError::UndeclaredReference(_)))
    }
}
