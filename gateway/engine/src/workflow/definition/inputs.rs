//! The inputs that a workflow takes, and the values that a run gives them.

use anyhow::Result;
use clotho_gateway_core::Session;
use clotho_shared::text::{did_you_mean, one_line};
use clotho_shared::variables::has_token_prefix;
use clotho_shared::wire::{InputInfo, RunInfo, SECRET_PLACEHOLDER};
use clotho_shared::yaml::Findings;
use clotho_shared::{UsageError, bail_usage};
use serde_json::{Map, Value};

use super::document::Step;
use super::input_declaration::{Input, InputSection};
use crate::workflow::expression::template::as_text;
use crate::workflow::expression::{bash_command, prose};

/// They are in the first line of a run's file, which every listing reads.
const MAX_BYTES: usize = 256 << 10;
const NAME_RULE: &str = "must be a letter followed by up to 63 letters, digits, `-` and `_`";

#[derive(Default)]
pub(crate) struct Inputs {
    list: Vec<Input>,
    /// A workflow that has no `inputs` takes those that it uses.
    pub(crate) are_declared: bool,
}

impl Inputs {
    pub(super) fn read(section: Option<&InputSection>, findings: &mut Findings) -> Self {
        let Some(InputSection(entries)) = section else { return Self::default() };
        let mut inputs = Self { list: Vec::new(), are_declared: true };
        for (name, written) in entries {
            if !is_valid_name(name) {
                findings.error(written, format!("the input's name {name:?} {NAME_RULE}"));
            } else if inputs.has(name) {
                findings.error(written, format!("two inputs have the name {name:?}; remove one"));
            }

            let input = Input::declared(name, &written.value).unwrap_or_else(|error| {
                findings.error(written, format!("in the input `{name}`, {error}"));
                Input::undeclared(name, None)
            });
            if let Some(warning) = input.default.as_ref().and_then(|default| prose::input_warning(name, default)) {
                findings.warn(written, warning);
            }
            inputs.list.push(input);
        }
        inputs
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.list.iter().any(|input| input.name == name)
    }

    /// Whether the workflow is written for inputs. Braces in its text for a model are no proof of that.
    pub(super) fn are_taken(&self) -> bool {
        self.are_declared || self.list.iter().any(|input| input.default.is_none())
    }

    /// Adds one that is used but not declared, and returns whether that changed anything.
    pub(super) fn add_undeclared(&mut self, name: &str, is_required: bool) -> bool {
        match self.list.iter_mut().find(|input| input.name == name) {
            Some(known) => is_required && known.default.take().is_some(),
            None => {
                self.list.push(Input::undeclared(name, (!is_required).then_some(Value::Null)));
                true
            }
        }
    }

    /// Says that there is no input of this name, and which there are.
    pub(super) fn describe_unknown(&self, name: &str) -> String {
        let names: Vec<_> = self.list.iter().map(|input| input.name.as_str()).collect();
        let hint = did_you_mean(name, names.iter().copied());
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("there is no input `{}`{hint}; the workflow's `inputs` has {known}", one_line(name, 80))
    }

    pub(crate) fn describe(&self) -> Vec<InputInfo> {
        let describe = |input: &Input| InputInfo {
            name: input.name.clone(),
            kind: input.kind_name().into(),
            required: input.default.is_none(),
            default: input.default.clone().filter(|_| !input.is_secret).unwrap_or_default(),
            description: input.description.clone(),
        };
        self.list.iter().map(describe).collect()
    }

    /// The required inputs that the workflow has gained since the run began.
    pub(crate) fn gained_since(&self, run: &RunInfo) -> Vec<InputInfo> {
        let mut inputs = self.describe();
        inputs.retain(|input| input.required && !run.inputs.contains_key(&input.name));
        inputs.retain(|input| !run.secret_inputs.contains(&input.name));
        inputs
    }

    /// The value of every input of a run. The error has a line for each one that is unknown, missing or wrong.
    pub(crate) fn resolve(&self, given: Map<String, Value>) -> Result<Map<String, Value>> {
        let size: usize = given.values().map(|value| as_text(value).len()).sum();
        if size > MAX_BYTES {
            bail_usage!("the inputs are larger than the limit of {} KiB; pass a file's path instead", MAX_BYTES >> 10);
        }
        self.fill(given, |name| format!("pass --input {name}=VALUE"))
    }

    pub(crate) fn resolve_for_job(&self, given: Map<String, Value>) -> Result<Map<String, Value>> {
        self.fill(given, |_| "add it to the job's `inputs`".into())
    }

    /// The values that a run began with. `given` may only add to those.
    pub(crate) fn resolve_again(&self, run: &RunInfo, mut given: Map<String, Value>) -> Result<Map<String, Value>> {
        let mut problems = Vec::new();
        for input in &self.list {
            let name = &input.name;
            if run.secret_inputs.contains(name) && given.get(name).is_none_or(|value| value == SECRET_PLACEHOLDER) {
                problems
                    .push(format!("the input `{name}` is secret, so it was not recorded; pass --input {name}=VALUE"));
            }

            let Some(recorded) = run.inputs.get(name) else { continue };
            let again = given.insert(name.clone(), recorded.clone());
            if again.is_some_and(|again| input.convert(again).ok().as_ref() != Some(recorded)) {
                let value = one_line(&as_text(recorded), 60);
                problems.push(format!("the run began with the input {name}={value}; start a new run to change that"));
            }
        }
        if problems.is_empty() { self.resolve(given) } else { Err(UsageError(problems.join("\n")).into()) }
    }

    /// The values of an included workflow: its step's `arguments`, and else the inputs of the same name around it.
    pub(crate) fn resolve_included(&self, arguments: Value, outer: &Value) -> Result<Map<String, Value>> {
        let inherited = self.list.iter().map(|input| (input.name.clone(), outer[&input.name].clone()));
        let mut given: Map<_, _> = inherited.collect();
        if let Value::Object(arguments) = arguments {
            given.extend(arguments);
        }
        self.fill(given, |_| "give it under the step's `arguments`".into())
    }

    /// Checks that a step of a workflow with the inputs `outer` can give these their values.
    pub(super) fn check_included_by(&self, step: &Step, outer: &Self, findings: &mut Findings) {
        let arguments = step.argument_names();
        for name in arguments.iter().filter(|name| !self.has(name)) {
            findings.error(&step.id, format!("in the included workflow, {}", self.describe_unknown(name)));
        }
        for Input { name, .. } in self.list.iter().filter(|input| input.default.is_none()) {
            if !arguments.contains(&name.as_str()) && !outer.has(name) {
                let remedy = "give it under `arguments`, or add it to this workflow's `inputs`";
                findings.error(&step.id, format!("the included workflow needs the input `{name}`; {remedy}"));
            }
        }
    }

    /// Has the session redact each secret value. Returns the other values, and the names of the secrets that a resume
    /// must be given again.
    pub(crate) fn hide_secrets(
        &self,
        values: &Map<String, Value>,
        session: &Session,
    ) -> (Map<String, Value>, Vec<String>) {
        let mut plain = Map::new();
        let mut secret_names = Vec::new();
        for input in &self.list {
            let value = &values[&input.name];
            let text = as_text(value);
            if input.is_secret || has_token_prefix(&text) {
                session.hide(&text);
            } else if session.redactor().apply(&text) == text {
                plain.insert(input.name.clone(), value.clone());
                continue;
            }
            for form in bash_command::escaped_forms(&text) {
                session.hide(&form);
            }
            if input.default.as_ref() != Some(value) {
                secret_names.push(input.name.clone());
            }
        }
        (plain, secret_names)
    }

    /// A value of null counts as not given.
    fn fill(&self, mut given: Map<String, Value>, remedy: impl Fn(&str) -> String) -> Result<Map<String, Value>> {
        let unknown = given.keys().filter(|name| !self.has(name));
        let mut problems: Vec<_> = unknown.map(|name| self.describe_unknown(name)).collect();

        let mut values = Map::new();
        for input in &self.list {
            let name = &input.name;
            let converted = given.remove(name).filter(|value| !value.is_null()).map(|value| input.convert(value));
            match converted.or_else(|| input.default.clone().map(Ok)) {
                Some(Ok(value)) => _ = values.insert(name.clone(), value),
                Some(Err(error)) => problems.push(format!("the input `{name}` {error}")),
                None => {
                    let about = input.description.as_ref().map(|text| format!(" ({})", one_line(text, 200)));
                    let about = about.unwrap_or_default();
                    problems.push(format!("the input `{name}`{about} is missing; {}", remedy(name)));
                }
            }
        }
        if problems.is_empty() { Ok(values) } else { Err(UsageError(problems.join("\n")).into()) }
    }
}

fn is_valid_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.len() <= 64 && text.bytes().all(is_allowed)
}
