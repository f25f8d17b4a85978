//! The checks that need only the document, and no other file or tool.

use std::collections::HashSet;
use std::path::Path;

use clotho_shared::UsageError;
use clotho_shared::text::did_you_mean;
use clotho_shared::yaml::{Findings, Spanned};
use serde_json::Value;

use super::document::{Agent, Count, Document, Loop, Scheduler, Step, Text};
use super::graph::Graph;
use super::inputs::Inputs;
use crate::agent::Submission;
use crate::workflow::expression::names;

const MAX_STEPS: usize = 100;
const MAX_TEXT_LENGTH: usize = 2000;
const NAME_RULE: &str = "must be a lowercase letter followed by up to 63 lowercase letters, digits, `-` and `_`";

/// A key's name, and whether the document has it.
type Key = (&'static str, bool);

/// What an expression can use in one place.
#[derive(Clone)]
pub(super) struct Visible<'a> {
    /// The ids of the steps that have ended by then.
    pub(super) steps: Vec<&'a str>,
    pub(super) variables: Vec<&'a str>,
    is_in_loop: bool,
}

impl<'a> Visible<'a> {
    fn with(&self, steps: &[&'a str], variables: &[&'a str]) -> Self {
        Self { steps: [&self.steps, steps].concat(), variables: [&self.variables, variables].concat(), ..*self }
    }
}

/// What a workflow gets from those that include it.
#[derive(Default)]
pub(super) struct Inherited {
    pub(super) loop_variables: Vec<&'static str>,
    /// Their values can reach it, as a loop's item for one.
    pub(super) has_inputs: bool,
}

/// Returns the workflow's inputs, and the warnings.
pub(super) fn check(
    path: &Path,
    text: &str,
    document: &Document,
    inherited: &Inherited,
) -> Result<(Inputs, Vec<String>), UsageError> {
    let mut findings = Findings::with_text(path, text);
    let inputs = Inputs::read(document.inputs.as_ref(), &mut findings);
    let mut checker = Checker { document, inputs, findings };
    checker.check_top_level();
    for (name, agent) in &document.agents {
        checker.check_agent(name, agent);
    }

    let variables = [&names::GLOBAL, &inherited.loop_variables[..]].concat();
    checker.check_steps(&document.steps, &Visible { steps: Vec::new(), variables, is_in_loop: false });
    // Only now are the inputs known that are used without being declared.
    if inherited.has_inputs || checker.inputs.are_taken() {
        checker.check_bash_commands();
    }
    Ok((checker.inputs, checker.findings.into_result()?))
}

/// `check_expressions` has the rest of its methods.
pub(super) struct Checker<'a> {
    pub(super) document: &'a Document,
    pub(super) inputs: Inputs,
    pub(super) findings: Findings<'a>,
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
        let Agent { description, prompt, temperature, top_p, result_schema, .. } = &agent.value;
        if !is_valid_name(name) {
            self.findings.error(agent, format!("the agent's name {name:?} {NAME_RULE}"));
        }
        if description.value.trim().is_empty() {
            self.findings.error(description, "`description` is empty");
        }
        if let Some(prompt) = prompt {
            self.check_prose(prompt);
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

    fn check_steps(&mut self, list: &Spanned<Vec<Step>>, outer: &Visible) {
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

            let ended: Vec<_> = graph.ancestors(index).into_iter().map(|other| ids[other]).collect();
            let visible = outer.with(&ended, &[]);
            self.check_step(step, &visible);

            let Some(repetition) = &step.repetition else { continue };
            if outer.is_in_loop {
                self.findings.error(repetition, "a loop cannot be inside a loop; use `include`");
            } else {
                self.check_loop(step, repetition, &visible);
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

    fn check_step(&mut self, step: &Step, visible: &Visible) {
        self.check_keys(step);
        for name in step.tool.iter().chain(&step.include) {
            if name.value.trim().is_empty() {
                self.findings.error(name, "this name is empty");
            }
        }
        self.check_length("instructions", step.instructions.as_ref());
        if let Some(instructions) = &step.instructions {
            self.check_prose(instructions);
        }

        if let Some(name) = &step.agent {
            self.require_agent(name);
        }
        if let Some(condition) = &step.condition {
            self.check_bare_expression(condition, &condition.value, visible);
        }
        if let Some(script) = &step.pipe {
            self.check_pipeline(script);
        }
        if let Some(arguments) = &step.arguments {
            self.check_arguments(step, arguments, &visible.with(&[], step.loop_variables()));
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

    fn check_loop(&mut self, step: &Step, repetition: &Spanned<Loop>, outside: &Visible) {
        let Loop { until, until_agent, steps, output_mode, .. } = &repetition.value;
        let inside = Visible { is_in_loop: true, ..outside.with(&[], step.loop_variables()) };
        self.check_loop_bounds(repetition, outside);
        if let Some(mode) = output_mode
            && !matches!(mode.value.as_str(), "" | "last" | "cumulative")
        {
            self.findings.error(mode, "`outputMode` must be last or cumulative");
        }

        if let Some(until) = until {
            let own_ids = step.inner_steps().map_or_else(|| vec![step.id.value.as_str()], ids_of);
            self.check_bare_expression(until, &until.value, &inside.with(&own_ids, names::IN_UNTIL));
        }
        if let Some(judge) = until_agent
            && self.require_agent(judge).is_some_and(|agent| !can_judge(agent))
        {
            self.findings.error(judge, "an `untilAgent` needs a `resultSchema` with `done` as a required boolean");
        }
        if let Some(steps) = steps {
            self.check_steps(steps, &inside);
        }
    }

    /// A loop needs either items or a number of iterations.
    fn check_loop_bounds(&mut self, repetition: &Spanned<Loop>, visible: &Visible) {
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
                Value::String(source) => self.check_bare_expression(items, source, visible),
                Value::Array(list) if !list.is_empty() => {}
                _ => self.findings.error(items, "`forEach` must be an expression, or a list that is not empty"),
            }
        } else if Count::if_set(*max_iterations).is_none() {
            self.findings.error(repetition, "a loop needs `forEach`, or `maxIterations` of 1 or more");
        } else if max_concurrency.is_some() {
            self.findings.warn(repetition, "`maxConcurrency` is ignored without `forEach`");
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
