//! The checks that need only the document, and no other file or tool.

use std::collections::HashSet;
use std::path::Path;

use clotho_shared::UsageError;
use clotho_shared::text::did_you_mean;
use clotho_shared::yaml::{Findings, Spanned};
use serde_json::Value;

use super::document::{Agent, Count, Document, Loop, Scheduler, Step, Text};
use super::expression::Expression;
use super::graph::Graph;
use super::template;
use crate::agent::Submission;
use crate::pipeline;

const MAX_STEPS: usize = 100;
const MAX_TEXT_LENGTH: usize = 2000;
const NAME_RULE: &str = "must be a lowercase letter followed by up to 63 lowercase letters, digits, `-` and `_`";

/// A key's name, and whether the document has it.
type Key = (&'static str, bool);

/// How to report an expression that names a step which may not have ended.
#[derive(Clone, Copy)]
enum Severity {
    /// zenflow lets a condition name any step.
    Warning,
    Error,
}

/// Returns the warnings.
pub(super) fn check(path: &Path, document: &Document) -> Result<Vec<String>, UsageError> {
    let mut checker = Checker { document, findings: Findings::new(path) };
    checker.check_top_level();
    for (name, agent) in &document.agents {
        checker.check_agent(name, agent);
    }
    checker.check_steps(&document.steps, None);
    checker.findings.into_result()
}

struct Checker<'a> {
    document: &'a Document,
    findings: Findings<'a>,
}

impl Checker<'_> {
    fn check_top_level(&mut self) {
        let Document { name, description, version, options, .. } = self.document;
        if name.value.trim().is_empty() {
            self.findings.error(name, "`name` is empty");
        }
        if let Some(version) = version
            && version.value != 1
        {
            self.findings.error(version, "the only `version` is 1");
        }
        self.check_length("description", description.as_ref());

        if let Some(isolation) = &options.isolation
            && !matches!(isolation.value.as_str(), "" | "none")
        {
            self.findings.warn(isolation, "`isolation` is ignored: every step works in the same folder");
        }
        if let Some(scheduler) = &options.scheduler
            && scheduler.value != Scheduler::DependencyFirst
        {
            self.findings.warn(scheduler, "`scheduler` is ignored: steps that are ready start in the file's order");
        }
    }

    fn check_agent(&mut self, name: &str, agent: &Spanned<Agent>) {
        let Agent { description, temperature, top_p, result_schema, .. } = &agent.value;
        if !is_valid_name(name) {
            self.findings.error(agent, format!("the agent's name {name:?} {NAME_RULE}"));
        }
        if description.value.trim().is_empty() {
            self.findings.error(description, "`description` is empty");
        }
        for (key, number, max) in [("temperature", temperature, 2.0), ("topP", top_p, 1.0)] {
            if let Some(number) = number
                && !(0.0..=max).contains(&number.value)
            {
                self.findings.error(number, format!("`{key}` must be from 0 to {max}"));
            }
        }

        let Some(schema) = result_schema else { return };
        if !schema.value.is_object() {
            self.findings.error(schema, "`resultSchema` must be a mapping");
        } else if let Err(error) = Submission::new(&schema.value) {
            self.findings.error(schema, format!("this is not a JSON Schema: {error}"));
        }
    }

    /// If the steps are in a loop, `ended_before_loop` has the ids of the steps that end before it starts.
    fn check_steps(&mut self, list: &Spanned<Vec<Step>>, ended_before_loop: Option<&[&str]>) {
        let steps = &list.value;
        if !(1..=MAX_STEPS).contains(&steps.len()) {
            self.findings.error(list, format!("`steps` must have at least 1 step, and has a limit of {MAX_STEPS}"));
            return;
        }

        let graph = Graph::of(steps);
        let ids = ids_of(steps);
        let mut seen = HashSet::new();
        for (index, step) in steps.iter().enumerate() {
            let id = &step.id.value;
            if !is_valid_name(id) {
                self.findings.error(&step.id, format!("the id {id:?} {NAME_RULE}"));
            } else if !seen.insert(id) {
                self.findings.error(&step.id, format!("two steps have the id {id:?}; rename one"));
            }
            self.check_references(step, &ids);

            // A cycle is reported once, at its first step.
            let cycle: Vec<_> = graph.cycle_through(index).into_iter().map(|other| ids[other]).collect();
            if cycle.first() == Some(&id.as_str()) {
                self.findings.error(&step.id, format!("a cycle: these wait for each other: {}", cycle.join(", ")));
            }

            let mut ended: Vec<_> = graph.ancestors(index).into_iter().map(|other| ids[other]).collect();
            ended.extend(ended_before_loop.unwrap_or_default());
            self.check_step(step, &ended);

            let Some(repetition) = &step.repetition else { continue };
            if ended_before_loop.is_some() {
                self.findings.error(repetition, "a loop cannot be inside a loop; use `include`");
            } else {
                self.check_loop(step, repetition, &ended);
            }
        }
    }

    fn check_references(&mut self, step: &Step, ids: &[&str]) {
        for other in step.depends_on.iter().chain(&step.on_error) {
            if !ids.contains(&other.value.as_str()) {
                let hint = did_you_mean(&other.value, ids.iter().copied());
                let message = format!("step {:?} references unknown step {:?}{hint}", step.id.value, other.value);
                self.findings.error(other, message);
            }
        }
    }

    /// `ended` has the ids of the steps that end before this one starts.
    fn check_step(&mut self, step: &Step, ended: &[&str]) {
        self.check_keys(step);
        for name in step.tool.iter().chain(&step.include) {
            if name.value.trim().is_empty() {
                self.findings.error(name, "this name is empty");
            }
        }
        self.check_length("instructions", step.instructions.as_ref());

        if let Some(name) = &step.agent {
            self.require_agent(name);
        }
        if let Some(condition) = &step.condition {
            self.check_expression(condition, &condition.value, ended, Severity::Warning);
        }
        if let Some(script) = &step.pipe {
            self.check_pipeline(script);
        }
        if let Some(arguments) = &step.arguments {
            self.check_arguments(step, arguments, ended);
        }
    }

    /// Reports the keys that conflict, and those that have no effect.
    fn check_keys(&mut self, step: &Step) {
        let model_keys = [
            ("agent", step.agent.is_some()),
            ("instructions", step.instructions.is_some()),
            ("contextFiles", step.context_files.is_some()),
            ("model", step.model.is_some()),
        ];
        let tool = ("tool", step.tool.is_some());
        let pipe = ("pipe", step.pipe.is_some());
        let inner_steps = ("loop.steps", step.inner_steps().is_some());
        let include = ("include", step.include.is_some());
        let repetition = ("loop", step.repetition.is_some());
        let condition = ("condition", step.condition.is_some());
        self.check_exclusive(&step.id, include, &[model_keys, [repetition, condition, tool, pipe]].concat());
        self.check_exclusive(&step.id, tool, &[&model_keys[..], &[pipe, inner_steps]].concat());
        self.check_exclusive(&step.id, pipe, &[&model_keys[..], &[inner_steps]].concat());

        let mut ignored = Vec::new();
        if step.inner_steps().is_some() {
            ignored.extend(model_keys);
        }
        if !step.uses_model() {
            ignored.push(("maxRetries", step.max_retries.is_some()));
        }
        for key in given(&ignored) {
            self.findings.warn(&step.id, format!("`{key}` is ignored: this step does not use a model itself"));
        }
    }

    fn check_pipeline(&mut self, script: &Text) {
        if script.value.contains("{{ steps.") {
            self.findings.error(script, "a pipeline takes no template; put it in `arguments`, and write $name here");
        } else if let Err(error) = pipeline::parse(&script.value) {
            self.findings.error(script, format!("in this pipeline, {}", error.located_in(&script.value)));
        }
    }

    fn check_arguments(&mut self, step: &Step, arguments: &Spanned<Value>, ended: &[&str]) {
        if step.tool.is_none() && step.pipe.is_none() {
            self.findings.error(arguments, "`arguments` needs a `tool`");
            return;
        }
        if !arguments.value.is_object() {
            self.findings.error(arguments, "`arguments` must be a mapping");
            return;
        }
        match template::expressions(&arguments.value) {
            Ok(sources) => {
                for source in sources {
                    self.check_expression(arguments, source, ended, Severity::Error);
                }
            }
            Err(error) => self.findings.error(arguments, error),
        }
    }

    fn check_loop(&mut self, step: &Step, repetition: &Spanned<Loop>, ended: &[&str]) {
        let Loop { until, until_agent, steps, output_mode, .. } = &repetition.value;
        self.check_loop_bounds(repetition, ended);
        if let Some(mode) = output_mode
            && !matches!(mode.value.as_str(), "" | "last" | "cumulative")
        {
            self.findings.error(mode, "`outputMode` must be last or cumulative");
        }

        if let Some(until) = until {
            let own_ids = step.inner_steps().map_or_else(|| vec![step.id.value.as_str()], ids_of);
            self.check_expression(until, &until.value, &[ended, &own_ids].concat(), Severity::Warning);
        }
        if let Some(judge) = until_agent
            && self.require_agent(judge).is_some_and(|agent| !can_judge(agent))
        {
            self.findings.error(judge, "an `untilAgent` needs a `resultSchema` with `done` as a required boolean");
        }
        if let Some(steps) = steps {
            self.check_steps(steps, Some(ended));
        }
    }

    /// A loop needs either items or a number of iterations.
    fn check_loop_bounds(&mut self, repetition: &Spanned<Loop>, ended: &[&str]) {
        let Loop { max_iterations, until, until_agent, delay, for_each, max_concurrency, .. } = &repetition.value;
        let repeat_keys = [
            ("maxIterations", max_iterations.is_some()),
            ("until", until.is_some()),
            ("untilAgent", until_agent.is_some()),
            ("delay", delay.is_some()),
        ];
        self.check_exclusive(repetition, ("forEach", for_each.is_some()), &repeat_keys);

        if let Some(items) = for_each {
            match &items.value {
                Value::String(source) => self.check_expression(items, source, ended, Severity::Warning),
                Value::Array(list) if !list.is_empty() => {}
                _ => self.findings.error(items, "`forEach` must be an expression, or a list that is not empty"),
            }
        } else if Count::if_set(*max_iterations).is_none() {
            self.findings.error(repetition, "a loop needs `forEach`, or `maxIterations` of 1 or more");
        } else if max_concurrency.is_some() {
            self.findings.warn(repetition, "`maxConcurrency` is ignored without `forEach`");
        }
    }

    fn check_expression<T>(&mut self, at: &Spanned<T>, source: &str, ended: &[&str], severity: Severity) {
        let expression = Expression::new(source);
        if let Err(error) = expression.check() {
            self.findings.error(at, error);
        }
        for warning in expression.warnings() {
            self.findings.warn(at, warning);
        }

        for id in expression.steps.iter().filter(|id| !ended.contains(&id.as_str())) {
            let hint = did_you_mean(id, ended.iter().copied());
            let message = format!("`steps.{id}` is not a step that this one waits for{hint}; add it to `dependsOn`");
            match severity {
                Severity::Error => self.findings.error(at, message),
                Severity::Warning => self.findings.warn(at, message),
            }
        }
    }

    fn check_exclusive<T>(&mut self, at: &Spanned<T>, (key, is_given): Key, others: &[Key]) {
        if !is_given {
            return;
        }
        for other in given(others) {
            self.findings.error(at, format!("`{key}` cannot be used with `{other}`; keep one"));
        }
    }

    fn require_agent(&mut self, name: &Text) -> Option<&Agent> {
        let agents = &self.document.agents;
        let Some(agent) = agents.get(&name.value) else {
            let hint = did_you_mean(&name.value, agents.keys().map(String::as_str));
            self.findings.error(name, format!("there is no agent {:?}{hint}; add it under `agents`", name.value));
            return None;
        };
        Some(&agent.value)
    }

    fn check_length(&mut self, key: &str, text: Option<&Text>) {
        if let Some(text) = text
            && text.value.chars().count() > MAX_TEXT_LENGTH
        {
            let remedy = if key == "instructions" { "; put them in a file, and write @PATH" } else { "" };
            let message = format!("`{key}` is longer than the limit of {MAX_TEXT_LENGTH} characters{remedy}");
            self.findings.error(text, message);
        }
    }
}

fn given(keys: &[Key]) -> impl Iterator<Item = &'static str> {
    keys.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| *name)
}

fn ids_of(steps: &[Step]) -> Vec<&str> {
    steps.iter().map(|step| step.id.value.as_str()).collect()
}

fn is_valid_name(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    text.starts_with(|c: char| c.is_ascii_lowercase()) && text.len() <= 64 && text.bytes().all(is_allowed)
}

fn can_judge(agent: &Agent) -> bool {
    let Some(schema) = &agent.result_schema else { return false };
    let is_required = schema.value["required"].as_array().is_some_and(|names| names.contains(&"done".into()));
    is_required && schema.value["properties"]["done"]["type"] == "boolean"
}
