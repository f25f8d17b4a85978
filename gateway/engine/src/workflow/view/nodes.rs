//! A run as a graph: the steps of its outline, each with its state, and one iteration of each loop.

use std::collections::HashMap;

use clotho_gateway_core::active_runs::ActiveRun;
use clotho_shared::wire::{RunGraph, RunState, StepCause, StepKind, StepNode, StepRecord};

use super::iterations::{self, JUDGE};
use super::reader::Reader;
use crate::workflow::record::outline::{Outline, OutlinedStep};

/// Past this many, only the loops and includes that lead to the chosen step show their steps.
const MAX_NODES: usize = 400;

impl Reader {
    /// `active` is the run, if this gateway has it.
    pub(crate) fn graph(&self, chosen: &str, active: Option<&ActiveRun>) -> RunGraph {
        let mut members = HashMap::<_, Vec<_>>::new();
        for step in self.records() {
            members.entry(container_of(&step.id)).or_default().push(step);
        }
        let in_flight = active.map(|run| run.inspect_steps(|step| Some((step.id.clone(), step.tokens.total))));
        let tokens_so_far = in_flight.into_iter().flatten().collect();
        let mut builder = Builder { reader: self, chosen, members, tokens_so_far, count: 0 };

        let outline = self.run.outline.as_ref();
        let mut run = self.info();
        let is_running = run.status == RunState::Running;
        let running = self.records().filter(|step| step.status == RunState::Running && !step.is_group);
        let unrecorded = running.filter_map(|step| builder.tokens_so_far.get(&step.id));
        run.tokens.total = unrecorded.fold(run.tokens.total, |sum, tokens| sum.saturating_add(*tokens));
        RunGraph {
            has_outline: outline.is_some(),
            is_elsewhere: is_running && active.is_none(),
            can_resume: !is_running && run.status != RunState::Completed && run.job.is_none(),
            has_answer: run.status == RunState::Completed && self.run.answer.is_some(),
            cause: self.cause().map(|step| StepCause { step: step.id.clone(), error: step.error.clone() }),
            steps: builder.list("", outline.map_or(&[], |outline| &outline.steps), outline),
            undelivered: None,
            run,
        }
    }
}

struct Builder<'a> {
    reader: &'a Reader,
    chosen: &'a str,
    /// The records in each include and iteration, by its id. Those at the top are under the empty one.
    members: HashMap<&'a str, Vec<&'a StepRecord>>,
    /// Of the steps in flight.
    tokens_so_far: HashMap<String, u64>,
    count: usize,
}

impl<'a> Builder<'a> {
    /// The outlined steps of a container, and then any others that it has a record of.
    fn list(&mut self, container: &str, steps: &[OutlinedStep], workflow: Option<&Outline>) -> Vec<StepNode> {
        let prefix = if container.is_empty() { String::new() } else { format!("{container}.") };
        let mut nodes: Vec<_> = steps.iter().map(|step| self.outlined_node(&prefix, step)).collect();
        for record in self.members_of(container).iter().filter(|record| record.id.starts_with(&prefix)) {
            if !nodes.iter().any(|node| node.id == record.id) {
                nodes.push(StepNode { is_removed: workflow.is_some(), ..self.node(record.id.clone()) });
            }
        }
        self.count += nodes.len();

        for (index, node) in nodes.iter_mut().enumerate() {
            self.fill(node, steps.get(index), workflow);
        }
        nodes
    }

    /// Adds the steps inside a loop or an include.
    fn fill(&mut self, node: &mut StepNode, step: Option<&OutlinedStep>, workflow: Option<&Outline>) {
        let id = &node.id;
        let has_room = self.count < MAX_NODES || self.rest_of_chosen(id).is_some();
        let workflow = workflow.filter(|_| step.is_some());
        match node.kind {
            Some(StepKind::Include) if has_room => {
                let included = workflow.zip(node.subject.as_ref()).and_then(|(outer, name)| outer.includes.get(name));
                node.steps = self.list(id, included.map_or(&[], |included| &included.steps), included);
            }
            Some(StepKind::Loop) => {
                let begun = (0..).map(|index| self.members_of(&format!("{id}[{index}]")));
                let begun: Vec<_> = begun.take_while(|steps| !steps.is_empty()).collect();
                let outline = step.and_then(|step| step.repetition.as_ref());
                let iterations = iterations::summarize(&begun, outline, node.status, self.chosen_iteration(id));
                if has_room {
                    node.steps = self.iteration(&format!("{id}[{}]", iterations.shown), step, workflow);
                }
                node.iterations = Some(iterations);
            }
            _ => {}
        }
    }

    fn iteration(&mut self, id: &str, step: Option<&OutlinedStep>, workflow: Option<&Outline>) -> Vec<StepNode> {
        let outline = step.and_then(|step| step.repetition.as_ref());
        let mut nodes = self.list(id, outline.map_or(&[], |outline| &outline.steps), workflow);
        match step.filter(|step| step.kind != StepKind::Loop) {
            Some(step) => {
                nodes.push(StepNode { kind: Some(step.kind), subject: step.subject.clone(), ..self.node(id.into()) });
            }
            None if self.reader.run.step(id).is_some() => nodes.push(self.node(id.into())),
            None => {}
        }

        let judge = self.node(format!("{id}{JUDGE}"));
        let agent = outline.and_then(|outline| outline.judge.clone());
        if agent.is_some() || judge.status.is_some() {
            let is_last = |node: &&StepNode| !nodes.iter().any(|other| other.depends_on.contains(&node.id));
            let depends_on = nodes.iter().filter(is_last).map(|node| node.id.clone()).collect();
            let subject = agent.or(judge.subject);
            nodes.push(StepNode { name: "judge".into(), kind: Some(StepKind::Judge), subject, depends_on, ..judge });
        }
        nodes
    }

    fn outlined_node(&self, prefix: &str, step: &OutlinedStep) -> StepNode {
        let in_list = |name: &String| format!("{prefix}{name}");
        StepNode {
            kind: Some(if step.repetition.is_some() { StepKind::Loop } else { step.kind }),
            subject: step.subject.clone(),
            condition: step.condition.clone(),
            depends_on: step.depends_on.iter().map(in_list).collect(),
            on_error: step.on_error.as_ref().map(in_list),
            ..self.node(in_list(&step.id))
        }
    }

    /// What the step's record says, if it has one.
    fn node(&self, id: String) -> StepNode {
        let name = id.rsplit('.').next().unwrap_or_default().into();
        let record = self.reader.run.step(&id).map(|step| &step.record);
        let Some(record) = record.filter(|record| !self.reader.is_waiting_again(record)) else {
            return StepNode { id, name, ..StepNode::default() };
        };

        let kind = if !record.is_group {
            record.agent.is_some().then_some(StepKind::Agent)
        } else if self.members.contains_key(&*id) {
            Some(StepKind::Include)
        } else {
            self.members.contains_key(&*format!("{id}[0]")).then_some(StepKind::Loop)
        };
        StepNode {
            kind,
            subject: record.agent.clone().or_else(|| record.called.first().cloned()),
            on_error: record.on_error.clone(),
            status: Some(record.status),
            started: record.started.clone(),
            duration_ms: record.duration_ms,
            tokens: self.tokens_so_far.get(&id).copied().unwrap_or(record.tokens.total),
            id,
            name,
            ..StepNode::default()
        }
    }

    fn members_of(&self, container: &str) -> &[&'a StepRecord] {
        self.members.get(container).map_or(&[], Vec::as_slice)
    }

    /// What follows `id` in the id of the chosen step, if that is this step or one inside it.
    fn rest_of_chosen(&self, id: &str) -> Option<&str> {
        self.chosen.strip_prefix(id).filter(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    }

    fn chosen_iteration(&self, id: &str) -> Option<usize> {
        self.rest_of_chosen(id)?.strip_prefix('[')?.split_once(']')?.0.parse().ok()
    }
}

/// The include or the iteration that a step is in: `a.b[2]` for `a.b[2].c`, for `a.b[2]:judge` and for itself.
fn container_of(id: &str) -> &str {
    let id = id.strip_suffix(JUDGE).unwrap_or(id);
    if id.ends_with(']') { id } else { id.rsplit_once('.').map_or("", |(container, _)| container) }
}
