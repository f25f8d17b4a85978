//! The format of a run's file.
//!
//! In version 1, every step has its whole content and result. In version 2, a loop or an include names the steps
//! that its output is made of, and a result that repeats the content is left out. It may also have the run's folder,
//! date, inputs, flags and outline, and a line for each time that it is resumed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::journal::{self, Versioned};
use clotho_shared::text::one_line;
use clotho_shared::wire::{RunInfo, RunState, StepRecord};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::outline::Outline;
use super::output::{Group, Output, Part, StepOutcome};

pub(crate) const VERSION: u32 = 2;
const MAX_BRIEF_ERROR: usize = 400;
/// In version 1, this error is the only sign that a loop used up its iterations.
const VERSION_1_ITERATION_LIMIT: &str = "the loop reached `maxIterations` before it was done";

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) workflow: String,
    pub(crate) started: String,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
    #[serde(flatten)]
    pub(crate) attempt: Attempt,
}

/// What may differ each time that a run is resumed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) file: PathBuf,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) inputs: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) secret_inputs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) flags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outline: Option<Outline>,
}

/// A later line about a step replaces an earlier one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Step(Box<StoredStep>),
    Resumed(Attempt),
    End {
        status: RunState,
        duration_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        /// The steps whose output is the run's.
        answer: Option<Vec<String>>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredStep {
    #[serde(flatten)]
    record: StepRecord,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    derived: Option<Derived>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hit_iteration_limit: bool,
}

/// How to rebuild the part of a step's output that was left out.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Derived {
    ResultIsContent,
    ResultIsParsedContent,
    /// Each id refers to the latest line about that step so far.
    FromSteps(Group<String>),
}

/// What a reader does with the steps' outputs, which can be large.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outputs {
    Keep,
    Discard,
}

pub(crate) struct StoredRun {
    pub(crate) version: u32,
    /// Its `steps` are empty.
    pub(crate) info: RunInfo,
    /// That of its latest attempt.
    pub(crate) outline: Option<Outline>,
    /// In the order in which they were first recorded.
    pub(crate) steps: Vec<StepOutcome>,
    /// The steps whose output is the run's, once it has ended.
    pub(crate) answer: Option<Vec<Part>>,
    /// The lines after the header.
    pub(crate) entry_count: usize,
    /// The state of what has begun and not ended.
    unfinished: RunState,
    outputs: Outputs,
    positions: HashMap<String, usize>,
}

impl StoredStep {
    /// Drops all that can be large, for a reader that only wants the step's state.
    pub(crate) fn drop_details(&mut self) {
        let record = &mut self.record;
        record.content = String::new();
        record.result = Value::Null;
        record.error = record.error.as_deref().map(|error| one_line(error, MAX_BRIEF_ERROR));
        record.offered = Vec::new();
        record.lacked = Vec::new();
        record.called = Vec::from_iter(record.called.first().cloned());
        self.derived = None;
    }
}

impl Line {
    /// A file keeps its version, so that the release that began a run can still read it.
    pub(crate) fn of_step(step: &StepOutcome, version: u32) -> Self {
        let with_content = |content: &String| StepRecord { content: content.clone(), ..step.record.clone() };
        let (record, derived) = match &*step.output {
            _ if version == 1 => (step.to_full_record(), None),
            Output::Separate { .. } => (step.to_full_record(), None),
            Output::Text(content) => (with_content(content), Some(Derived::ResultIsContent)),
            Output::Json(content) => (with_content(content), Some(Derived::ResultIsParsedContent)),
            Output::Group(group) => {
                let ids = |parts: &Vec<Part>| parts.iter().map(|part| part.id.clone()).collect();
                let iterations = group.iterations.iter().map(ids).collect();
                let group = Group { iterations, is_cumulative: group.is_cumulative, is_for_each: group.is_for_each };
                (step.record.clone(), Some(Derived::FromSteps(group)))
            }
        };
        Self::Step(Box::new(StoredStep { record, derived, hit_iteration_limit: step.hit_iteration_limit }))
    }
}

impl StoredRun {
    /// This blocks.
    pub(crate) fn read(id: &str, path: &Path, is_running: bool, outputs: Outputs) -> Result<Self> {
        let (header, lines) = journal::read_versioned::<Header, Line>(path, VERSION)?;
        let unfinished = if is_running { RunState::Running } else { RunState::Interrupted };
        let mut run = Self { outputs, ..Self::new(id, header, unfinished) };
        for line in lines {
            run.apply(line?, path)?;
        }
        Ok(run)
    }

    /// The run as it was when it began. This blocks.
    pub(crate) fn read_header(id: &str, path: &Path) -> Result<Self> {
        let (header, _) = journal::read_versioned::<Header, Line>(path, VERSION)?;
        Ok(Self::new(id, header, RunState::Running))
    }

    fn new(id: &str, Versioned { version, header }: Versioned<Header>, unfinished: RunState) -> Self {
        let Header { workflow, started, folder, date, job, attempt } = header;
        let date = date.or_else(|| local_date(&started)).unwrap_or_default();
        let info = RunInfo { id: id.into(), workflow, started, folder, date, job, ..RunInfo::default() };

        let mut run = Self {
            version,
            info,
            outline: None,
            steps: Vec::new(),
            answer: None,
            entry_count: 0,
            unfinished,
            outputs: Outputs::Keep,
            positions: HashMap::new(),
        };
        run.begin_attempt(attempt);
        run
    }

    /// Returns the step that the line is about, if it is about one.
    pub(crate) fn apply(&mut self, line: Line, path: &Path) -> Result<Option<StepOutcome>> {
        let damaged = || format!("{} lacks a step's output; fix the file, or move it away", path.display());
        self.entry_count += 1;
        match line {
            Line::Resumed(attempt) => self.begin_attempt(attempt),
            Line::End { status, duration_ms, error, answer } => {
                let parts = |ids: Vec<String>| ids.iter().map(|id| self.part(id)).collect::<Option<_>>();
                self.answer = answer.map(|ids| parts(ids).with_context(damaged)).transpose()?;
                self.info.status = status;
                self.info.error = error;
                self.info.duration_ms = self.info.duration_ms.saturating_add(duration_ms);
            }
            Line::Step(stored) => {
                let step = self.restore(*stored).with_context(damaged)?;
                self.add(step.clone());
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    pub(crate) fn step(&self, id: &str) -> Option<&StepOutcome> {
        Some(&self.steps[*self.positions.get(id)?])
    }

    /// For a run that was read as running, and has lost its writer.
    pub(crate) fn mark_interrupted(&mut self) {
        self.info.status = RunState::Interrupted;
        self.interrupt_steps();
    }

    fn begin_attempt(&mut self, attempt: Attempt) {
        self.forget_end();
        self.info.file = attempt.file;
        self.info.inputs = attempt.inputs;
        self.info.secret_inputs = attempt.secret_inputs;
        self.info.flags = attempt.flags;
        self.outline = attempt.outline;
        self.interrupt_steps();
    }

    fn interrupt_steps(&mut self) {
        for step in self.steps.iter_mut().filter(|step| step.record.status == RunState::Running) {
            step.record.status = RunState::Interrupted;
            step.record.outcome_unknown = true;
        }
    }

    fn forget_end(&mut self) {
        self.info.status = self.unfinished;
        self.info.error = None;
        self.answer = None;
    }

    fn add(&mut self, mut step: StepOutcome) {
        let unfinished = self.unfinished;
        self.forget_end();
        if step.record.status == RunState::Running {
            step.record.status = unfinished;
            step.record.outcome_unknown = unfinished == RunState::Interrupted;
        } else if !step.record.is_group {
            self.info.tokens += step.record.tokens;
        }

        if let Some(&position) = self.positions.get(&step.record.id) {
            self.steps[position] = step;
        } else {
            self.positions.insert(step.record.id.clone(), self.steps.len());
            self.steps.push(step);
        }
    }

    fn restore(&self, stored: StoredStep) -> Option<StepOutcome> {
        let StoredStep { mut record, derived, mut hit_iteration_limit } = stored;
        if self.version == 1 && record.error.as_deref() == Some(VERSION_1_ITERATION_LIMIT) {
            hit_iteration_limit = true;
        }

        let content = std::mem::take(&mut record.content);
        let result = record.result.take();
        let output = match derived {
            None => Output::Separate { content, result },
            Some(Derived::ResultIsContent) => Output::Text(content),
            Some(Derived::ResultIsParsedContent) => {
                serde_json::from_str::<Value>(&content).ok()?;
                Output::Json(content)
            }
            Some(Derived::FromSteps(Group { iterations, is_cumulative, is_for_each })) => {
                let parts = |ids: &Vec<String>| ids.iter().map(|id| self.part_of(&record.id, id)).collect();
                let iterations = iterations.iter().map(parts).collect::<Option<_>>()?;
                Output::Group(Group { iterations, is_cumulative, is_for_each })
            }
        };
        let output = if self.outputs == Outputs::Keep { output } else { Output::default() };
        Some(StepOutcome { record, output: Arc::new(output), hit_iteration_limit })
    }

    /// A group can only refer to the steps inside it, whose ids start with its own.
    fn part_of(&self, group_id: &str, id: &str) -> Option<Part> {
        let is_inside = id.strip_prefix(group_id)?.starts_with(['[', '.']);
        self.part(id).filter(|_| is_inside)
    }

    fn part(&self, id: &str) -> Option<Part> {
        self.step(id).map(StepOutcome::to_part)
    }
}

/// For a run that recorded only the time at which it started.
fn local_date(time: &str) -> Option<String> {
    let time: jiff::Timestamp = time.parse().ok()?;
    Some(time.to_zoned(jiff::tz::TimeZone::system()).date().to_string())
}
