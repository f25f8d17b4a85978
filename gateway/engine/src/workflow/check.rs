//! The rules that a document must keep, whatever files and tools there are.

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
const MAX_TEXT: usize = 2000;
const NAME_RULE: &str = "must be a small letter and then up to 63 small letters, digits, `-` and `_`";

/// Returns the warnings.
pub(super) fn check(path: &Path, document: &Document) -> Result<Vec<String>, UsageError> {
    let mut checker = Checker { document, findings: Findings::new(path) };
    checker.top_level();
    document.agents.iter().for_each(|(name, agent)| checker.agent(name, agent));
    checker.steps(&document.steps, None);
    checker.findings.verdict()
}

struct Checker<'a> {
    document: &'a Document,
    findings: Findings<'a>,
}

impl Checker<'_> {
    fn top_level(&mut self) {
        let Document { name, description, version, options, .. } = self.document;
        if name.value.trim().is_empty() {
            self.findings.error(name, "`name` is empty");
        }
        if let Some(version) = version.as_ref().filter(|version| version.value != 1) {
            self.findings.error(version, "the only `version` is 1");
        }
        self.length("description", description.as_ref());
        if let Some(isolation) =
            options.isolation.as_ref().filter(|isolation| !["", "none"].contains(&&*isolation.value))
        {
            self.findings.warn(isolation, "`isolation` is not acted on: every step works in the same folder");
        }
        if let Some(scheduler) =
            options.scheduler.as_ref().filter(|scheduler| scheduler.value != Scheduler::DependencyFirst)
        {
            self.findings
                .warn(scheduler, "`scheduler` is not acted on: steps that are ready start in the file's order");
        }
    }

    fn agent(&mut self, name: &str, agent: &Spanned<Agent>) {
        let Agent { description, temperature, top_p, result_schema, .. } = &agent.value;
        if !is_name(name) {
            self.findings.error(agent, format!("the agent's name {name:?} {NAME_RULE}"));
        }
        if description.value.trim().is_empty() {
            self.findings.error(description, "`description` is empty");
        }
        for (key, number, most) in [("temperature", temperature, 2.0), ("topP", top_p, 1.0)] {
            if let Some(number) = number.as_ref().filter(|number| !(0.0..=most).contains(&number.value)) {
                self.findings.error(number, format!("`{key}` must be from 0 to {most}"));
            }
        }
        match result_schema.as_ref().map(|schema| (schema, Submission::new(&schema.value))) {
            Some((schema, _)) if !schema.value.is_object() => {
                self.findings.error(schema, "`resultSchema` must be a mapping")
            }
            Some((schema, Err(error))) => self.findings.error(schema, format!("this is not a JSON Schema: {error}")),
            _ => {}
        }
    }

    /// `outer` is what has ended before the loop that these are in, if they are in one.
    fn steps(&mut self, list: &Spanned<Vec<Step>>, outer: Option<&[&str]>) {
        let steps = &list.value;
        if !(1..=MAX_STEPS).contains(&steps.len()) {
            return self.findings.error(list, format!("`steps` must have from 1 to a limit of {MAX_STEPS} steps"));
        }
        let (graph, ids, mut seen) = (Graph::of(steps), ids_of(steps), HashSet::new());
        for (place, step) in steps.iter().enumerate() {
            let (id, ancestors) = (&step.id.value, graph.ancestors(place));
            if !is_name(id) {
                self.findings.error(&step.id, format!("the id {id:?} {NAME_RULE}"));
            } else if !seen.insert(id) {
                self.findings.error(&step.id, format!("two steps have the id {id:?}; rename one"));
            }
            for other in step.depends_on.iter().chain(&step.on_error).filter(|other| !ids.contains(&&*other.value)) {
                let hint = did_you_mean(&other.value, ids.iter().copied());
                self.findings.error(other, format!("step {id:?} references unknown step {:?}{hint}", other.value));
            }
            if ancestors.contains(&place) {
                let members = ancestors.iter().filter(|other| graph.ancestors(**other).contains(&place));
                let members: Vec<_> = members.map(|other| ids[*other]).collect();
                if members[0] == id {
                    self.findings
                        .error(&step.id, format!("a cycle: these wait for each other: {}", members.join(", ")));
                }
            }
            let ended: Vec<_> =
                ancestors.iter().map(|other| ids[*other]).chain(outer.unwrap_or_default().iter().copied()).collect();
            self.step(step, &ended);
            match &step.repetition {
                Some(nested) if outer.is_some() => {
                    self.findings.error(nested, "a loop cannot be inside a loop; use `include`")
                }
                Some(repetition) => self.repetition(step, repetition, &ended),
                None => {}
            }
        }
    }

    fn step(&mut self, step: &Step, ended: &[&str]) {
        let for_a_model = [
            ("agent", step.agent.is_some()),
            ("instructions", step.instructions.is_some()),
            ("contextFiles", step.context_files.is_some()),
            ("model", step.model.is_some()),
        ];
        let (tool, pipe) = (("tool", step.tool.is_some()), ("pipe", step.pipe.is_some()));
        let (inner, include) = (("loop.steps", step.inner().is_some()), ("include", step.include.is_some()));
        let wrappers = [("loop", step.repetition.is_some()), ("condition", step.condition.is_some())];
        self.exclusive(&step.id, include, &[&for_a_model[..], &wrappers, &[tool, pipe]].concat());
        self.exclusive(&step.id, tool, &[&for_a_model[..], &[pipe, inner]].concat());
        self.exclusive(&step.id, pipe, &[&for_a_model[..], &[inner]].concat());
        let idle = for_a_model
            .into_iter()
            .filter(|_| inner.1)
            .chain([("maxRetries", step.max_retries.is_some() && !step.asks_a_model())]);
        for (key, _) in idle.filter(|(_, is_given)| *is_given) {
            self.findings.warn(&step.id, format!("`{key}` is not acted on: this step asks no model itself"));
        }
        for empty in step.tool.iter().chain(&step.include).filter(|name| name.value.trim().is_empty()) {
            self.findings.error(empty, "this name is empty");
        }
        self.length("instructions", step.instructions.as_ref());
        step.agent.iter().for_each(|name| _ = self.agent_named(name));
        step.condition.iter().for_each(|condition| self.expression(condition, &condition.value, ended, false));
        if let Some(script) = &step.pipe {
            match pipeline::parse(&script.value) {
                _ if script.value.contains("{{ steps.") => {
                    self.findings
                        .error(script, "a pipeline takes no template; put it in `arguments`, and write $name here");
                }
                Err(slip) => {
                    self.findings.error(script, format!("in this pipeline, {}", slip.located_in(&script.value)))
                }
                Ok(_) => {}
            }
        }
        match step.arguments.as_ref().map(|arguments| (arguments, template::expressions(&arguments.value))) {
            Some((arguments, _)) if !tool.1 && !pipe.1 => self.findings.error(arguments, "`arguments` needs a `tool`"),
            Some((arguments, _)) if !arguments.value.is_object() => {
                self.findings.error(arguments, "`arguments` must be a mapping")
            }
            Some((arguments, Err(slip))) => self.findings.error(arguments, slip),
            Some((arguments, Ok(sources))) => {
                sources.iter().for_each(|source| self.expression(arguments, source, ended, true))
            }
            None => {}
        }
    }

    fn repetition(&mut self, step: &Step, at: &Spanned<Loop>, ended: &[&str]) {
        let Loop { max_iterations, until, until_agent, delay, for_each, max_concurrency, steps, output_mode } =
            &at.value;
        let for_repeating = [
            ("maxIterations", max_iterations.is_some()),
            ("until", until.is_some()),
            ("untilAgent", until_agent.is_some()),
            ("delay", delay.is_some()),
        ];
        self.exclusive(at, ("forEach", for_each.is_some()), &for_repeating);
        match for_each.as_ref().map(|items| (items, &items.value)) {
            Some((items, Value::String(source))) => self.expression(items, source, ended, false),
            Some((_, Value::Array(items))) if !items.is_empty() => {}
            Some((items, _)) => {
                self.findings.error(items, "`forEach` must be an expression, or a list that is not empty")
            }
            None if Count::if_set(*max_iterations).is_none() => {
                self.findings.error(at, "a loop needs `forEach`, or `maxIterations` of 1 or more");
            }
            None if max_concurrency.is_some() => {
                self.findings.warn(at, "`maxConcurrency` is not acted on without `forEach`")
            }
            None => {}
        }
        if let Some(mode) = output_mode.as_ref().filter(|mode| !["", "last", "cumulative"].contains(&&*mode.value)) {
            self.findings.error(mode, "`outputMode` must be last or cumulative");
        }
        let in_reach = [ended, &step.inner().map_or_else(|| vec![&*step.id.value], ids_of)].concat();
        until.iter().for_each(|until| self.expression(until, &until.value, &in_reach, false));
        if let Some(judge) =
            until_agent.as_ref().filter(|name| self.agent_named(name).is_some_and(|agent| !can_judge(agent)))
        {
            self.findings.error(judge, "an `untilAgent` needs a `resultSchema` with `done` as a required boolean");
        }
        steps.iter().for_each(|steps| self.steps(steps, Some(ended)));
    }

    /// zenflow lets a condition name any step, so only a template is held strictly to those that have `ended`.
    fn expression<T>(&mut self, at: &Spanned<T>, source: &str, ended: &[&str], is_strict: bool) {
        let expression = Expression::new(source);
        expression.check().unwrap_or_else(|slip| self.findings.error(at, slip));
        expression.warnings().for_each(|doubt| self.findings.warn(at, doubt));
        for id in expression.steps.iter().filter(|id| !ended.contains(&id.as_str())) {
            let hint = did_you_mean(id, ended.iter().copied());
            let problem = format!("`steps.{id}` is not a step that this one waits for{hint}; add it to `dependsOn`");
            if is_strict { self.findings.error(at, problem) } else { self.findings.warn(at, problem) }
        }
    }

    fn exclusive<T>(&mut self, at: &Spanned<T>, (key, is_given): (&str, bool), others: &[(&str, bool)]) {
        for (other, _) in others.iter().filter(|(_, is_also_given)| is_given && *is_also_given) {
            self.findings.error(at, format!("`{key}` cannot go with `{other}`; keep one"));
        }
    }

    fn agent_named(&mut self, name: &Text) -> Option<&Agent> {
        let agents = &self.document.agents;
        if !agents.contains_key(&name.value) {
            let hint = did_you_mean(&name.value, agents.keys().map(String::as_str));
            self.findings.error(name, format!("there is no agent {:?}{hint}; add it under `agents`", name.value));
        }
        agents.get(&name.value).map(|agent| &agent.value)
    }

    fn length(&mut self, key: &str, text: Option<&Text>) {
        if let Some(text) = text.filter(|text| text.value.chars().count() > MAX_TEXT) {
            let remedy = if key == "instructions" { "; put them in a file, and write @PATH" } else { "" };
            self.findings.error(text, format!("`{key}` is longer than the limit of {MAX_TEXT} characters{remedy}"));
        }
    }
}

fn ids_of(steps: &[Step]) -> Vec<&str> {
    steps.iter().map(|step| &*step.id.value).collect()
}

fn is_name(text: &str) -> bool {
    let is_legal = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    text.starts_with(|c: char| c.is_ascii_lowercase()) && text.len() <= 64 && text.bytes().all(is_legal)
}

fn can_judge(agent: &Agent) -> bool {
    agent.result_schema.as_ref().is_some_and(|schema| {
        let required = schema.value["required"].as_array();
        schema.value["properties"]["done"]["type"] == "boolean"
            && required.is_some_and(|names| names.contains(&"done".into()))
    })
}
