//! The shape of a workflow, which a run's file keeps because the workflow's own may change. It has no arguments,
//! pipelines or instructions, since those may hold secrets.

use std::collections::BTreeMap;

use clotho_gateway_base::credentials::hide_credentials;
use clotho_gateway_core::Session;
use clotho_shared::text::one_line;
use clotho_shared::wire::StepKind;
use serde::{Deserialize, Serialize};

use crate::workflow::definition::document::{Count, Loop, Step, Text};
use crate::workflow::definition::load::Workflow;

const MAX_CONDITION: usize = 200;
const HIDDEN_CONDITION: &str = "(not recorded, since it may have a secret)";

#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) steps: Vec<OutlinedStep>,
    /// By the `subject` of the steps that include them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) includes: BTreeMap<String, Self>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OutlinedStep {
    pub(crate) id: String,
    /// For a step that repeats itself, this is what each iteration does.
    pub(crate) kind: StepKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) depends_on: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) on_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) condition: Option<String>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub(crate) repetition: Option<OutlinedLoop>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OutlinedLoop {
    pub(crate) is_for_each: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judge: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) steps: Vec<OutlinedStep>,
}

impl Outline {
    /// `session` has been given the run's secret inputs.
    pub(crate) fn of(workflow: &Workflow, session: &Session) -> Self {
        let includes = workflow.included.iter().map(|(name, included)| (name.clone(), Self::of(included, session)));
        Self {
            steps: workflow.document.steps.value.iter().map(|step| OutlinedStep::of(step, session)).collect(),
            includes: includes.collect(),
        }
    }
}

impl OutlinedStep {
    fn of(step: &Step, session: &Session) -> Self {
        let (kind, subject) = match step {
            Step { include: Some(name), .. } => (StepKind::Include, Some(whole(name))),
            Step { tool: Some(name), .. } => (StepKind::Tool, Some(whole(name))),
            Step { pipe: Some(_), .. } => (StepKind::Pipe, None),
            _ if step.uses_model() => (StepKind::Agent, step.agent.as_ref().map(whole)),
            _ => (StepKind::Loop, None),
        };
        Self {
            id: whole(&step.id),
            kind,
            subject,
            depends_on: step.depends_on.iter().map(whole).collect(),
            on_error: step.on_error.as_ref().map(whole),
            condition: step.condition.as_ref().map(|condition| redact_and_shorten(condition, session)),
            repetition: step.repetition.as_ref().map(|repetition| OutlinedLoop::of(&repetition.value, session)),
        }
    }
}

impl OutlinedLoop {
    fn of(repetition: &Loop, session: &Session) -> Self {
        let steps = repetition.steps.iter().flat_map(|steps| &steps.value);
        let written_items = repetition.for_each.as_ref().and_then(|items| items.value.as_array());
        Self {
            is_for_each: repetition.for_each.is_some(),
            limit: written_items.map(Vec::len).or(Count::if_set(repetition.max_iterations)),
            judge: repetition.until_agent.as_ref().map(whole),
            steps: steps.map(|step| OutlinedStep::of(step, session)).collect(),
        }
    }
}

fn whole(text: &Text) -> String {
    text.value.clone()
}

/// It is cut last, since a part of a secret would not be recognised.
fn redact_and_shorten(condition: &Text, session: &Session) -> String {
    let redacted = session.redactor().apply(&session.redact(&condition.value));
    // That reads commands, so in `token == 'x'` it would hide the second `=` and leave the value.
    let may_have_more = hide_credentials(&redacted) != redacted;
    one_line(if may_have_more { HIDDEN_CONDITION } else { &redacted }, MAX_CONDITION)
}
