//! What a scheduled job needs of a workflow: one for its prompt, templates for its deliveries, and checks ahead of its time.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clotho_gateway_core::{Session, Tool};
use clotho_shared::yaml::{self, Findings, Spanned};
use clotho_shared::{CallPattern, Selector, UsageError};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::definition::document::Text;
use super::definition::load::Workflow;
use super::expression::variable::{Variable, Variables};
use super::expression::{Expression, cannot_evaluate, fill_for_tool, names, prose, template};
use super::run::agent_step::model_for;

const STEP: &str = "prompt";
const ROLE: &str = "You run as a scheduled job, and nobody can answer a question. Your last message is delivered as it \
                    is, so make it the result itself.";

impl Workflow {
    /// One step, whose agent has the tools in `allow`. Errors point into the job's file, at `path`.
    pub(crate) fn of_prompt(
        path: &Path,
        name: &str,
        prompt: &Text,
        inputs: &Map<String, Value>,
        allow: &[Spanned<CallPattern>],
    ) -> Result<Self> {
        let warnings = check_placeholders(path, prompt, inputs)?;
        let declared: Map<_, _> = inputs.keys().map(|name| (name.clone(), json!({"required": false}))).collect();
        let document = json!({
            "name": STEP,
            "inputs": declared,
            "agents": {"job": {"description": ROLE}},
            "steps": [{"id": STEP, "agent": "job", "instructions": format!("@{STEP}")}],
        });
        let mut workflow = Self::parse(path, &document.to_string())?;

        // As a file's text, it may be of any length, and may start with `@`.
        workflow.attachments.insert(STEP.into(), prompt.value.clone());
        workflow.is_job_prompt = true;
        workflow.warnings.extend(warnings);
        workflow.document.name.value = name.into();
        for step in &mut workflow.document.steps.value {
            step.id.referenced = prompt.referenced;
        }
        let selector = |rule: &Spanned<CallPattern>| -> Spanned<Selector> {
            Spanned::new(rule.value.selector().clone(), rule.referenced, rule.defined)
        };
        for agent in workflow.document.agents.values_mut() {
            agent.value.tools = Some(allow.iter().map(selector).collect());
        }
        Ok(workflow)
    }

    /// Fails if a step's model cannot be used with the session's options. This blocks.
    pub(crate) fn check_models(&self, session: &Session) -> Result<()> {
        for workflow in self.with_includes() {
            for step in workflow.document.all_steps().filter(|step| step.uses_model()) {
                let agent = step.agent.as_ref().map(|name| &workflow.document.agents[&name.value].value);
                model_for(session, session.client.options.clone(), workflow, agent, Some(step))?;
            }
        }
        Ok(())
    }

    /// A warning for each step that calls a tool which no rule of the session's job names.
    pub(crate) fn steps_outside_allow(&self, session: &Session) -> Vec<String> {
        let allowed = session.job_toolset().unwrap_or_default();
        let catalog = session.catalog();
        let mut warnings = Vec::new();
        for workflow in self.with_includes() {
            for name in workflow.document.all_steps().filter_map(|step| step.tool.as_ref()) {
                if let Some(tool) = catalog.get(&name.value).filter(|tool| !allowed.covers(&tool.identity)) {
                    let message =
                        format!("{} is not in the job's `allow`, so this step fails", tool.identity.qualified);
                    warnings.push(yaml::error_at(&workflow.path, name, message));
                }
            }
        }
        warnings
    }
}

/// Checks the templates of a value outside a workflow, where only these variables exist. This blocks.
pub(crate) fn check_templates(value: &Value, variables: &[&str]) -> Result<()> {
    for source in template::expressions(value)? {
        let problems = Expression::new(source).names()?.problems(variables);
        ensure!(problems.is_empty(), problems.join("; "));
    }
    Ok(())
}

/// Fills the templates of a text, or of a tool's arguments, outside a workflow. This blocks.
pub(crate) fn fill_templates(value: &Value, tool: Option<&Tool>, variables: &[(&'static str, Value)]) -> Result<Value> {
    let variables: Variables = variables.iter().map(|(name, value)| (*name, Variable::new(value.clone()))).collect();
    let mut values = Vec::new();
    for source in template::expressions(value)? {
        let value = Expression::new(source).evaluate(variables.clone(), Vec::new(), CancellationToken::new());
        values.push(value.with_context(|| cannot_evaluate(source))?);
    }
    match tool {
        Some(tool) => fill_for_tool(value, tool, values, true),
        None => template::fill(value, &json!({"type": "string"}), &mut values.into_iter()),
    }
}

/// The names of the inputs that a value's templates read. This blocks.
pub(crate) fn inputs_in_templates(value: &Value) -> Result<Vec<String>> {
    let mut inputs = Vec::new();
    for source in template::expressions(value)? {
        inputs.extend(Expression::new(source).names()?.fields_of("inputs").map(String::from));
    }
    Ok(inputs)
}

/// A warning for each `$` that a value's templates leave in its text.
pub(crate) fn dollar_warnings(value: &Value) -> Result<Vec<String>> {
    let after_dollar = template::templates(value)?.into_iter().filter(|template| template.follows_dollar);
    Ok(after_dollar.map(|template| template::dollar_warning(template.written)).collect())
}

/// A warning for each value that looks like a template.
pub(crate) fn input_warnings(inputs: &Map<String, Value>) -> impl Iterator<Item = String> {
    inputs.iter().filter_map(|(name, value)| prose::input_warning(name, value))
}

/// Returns the warnings.
fn check_placeholders(path: &Path, prompt: &Text, inputs: &Map<String, Value>) -> Result<Vec<String>, UsageError> {
    let mut findings = Findings::new(path);
    for found in prose::placeholders(&prompt.value).filter(|found| found.is_plain) {
        let problem = match found.variable {
            "run" => names::check_run_field(found.field),
            _ if inputs.contains_key(found.field) => None,
            _ => Some(format!("there is no input `{}`; add it to `inputs`", found.field)),
        };
        match problem {
            Some(problem) if !found.may_be_foreign => findings.error(prompt, problem),
            None if found.may_be_foreign => findings.warn(prompt, template::dollar_warning(found.written)),
            _ => {}
        }
    }
    for written in prose::near_misses(&prompt.value, |word| inputs.contains_key(word)) {
        findings.warn(prompt, prose::unfilled_warning(written));
    }
    findings.into_result()
}
