//! What a step produced. Data is held once: a loop or an include refers to the outputs of its steps, and a result
//! that only repeats the content is derived from it on demand.

use std::sync::Arc;

use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::wire::{StepRecord, Tokens};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const STEP_SEPARATOR: &str = "\n\n";
const ITERATION_SEPARATOR: &str = "\n\n---\n\n";

/// A step's record together with its output. Cloning it copies no output.
#[derive(Clone, Default)]
pub(crate) struct StepOutcome {
    /// Its `content` and `result` are empty, since `output` has them.
    pub(crate) record: StepRecord,
    pub(crate) output: Arc<Output>,
    /// Whether it is a loop that used up `maxIterations`, and so starts over when the run is resumed.
    pub(crate) hit_iteration_limit: bool,
}

pub(crate) enum Output {
    /// The result is the content, as a string.
    Text(String),
    /// The result is the content, parsed. The content is known to parse.
    Json(String),
    Separate {
        content: String,
        result: Value,
    },
    Group(Group<Part>),
}

/// The output of a loop or an include. In a run's file, `P` is a step's id.
#[derive(Serialize, Deserialize)]
pub(crate) struct Group<P> {
    /// The last steps to complete in each iteration. An include has one iteration.
    pub(crate) iterations: Vec<Vec<P>>,
    /// Whether the content is that of every iteration, or only of the last.
    pub(crate) is_cumulative: bool,
    /// Whether the result is a list with a value for each iteration, or only that of the last.
    pub(crate) is_for_each: bool,
}

#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) id: String,
    pub(crate) output: Arc<Output>,
}

/// How a list of steps, or one iteration, ended as a whole.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) parts: Vec<Part>,
    pub(crate) tokens: Tokens,
    pub(crate) outcome_unknown: bool,
    pub(crate) error: Option<String>,
}

impl StepOutcome {
    /// Moves the record's content and result into an output.
    pub(crate) fn new(mut record: StepRecord) -> Self {
        let output = Output::new(std::mem::take(&mut record.content), record.result.take());
        Self { record, output: Arc::new(output), hit_iteration_limit: false }
    }

    /// The record with its content and result filled in.
    pub(crate) fn to_full_record(&self) -> StepRecord {
        StepRecord { content: self.output.content(), result: self.output.result(), ..self.record.clone() }
    }

    pub(crate) fn to_part(&self) -> Part {
        Part { id: self.record.id.clone(), output: self.output.clone() }
    }
}

impl Summary {
    pub(crate) fn of_step(step: &StepOutcome) -> Self {
        let record = &step.record;
        Self {
            parts: vec![step.to_part()],
            tokens: record.tokens,
            outcome_unknown: record.outcome_unknown,
            error: record.error.as_ref().map(|error| format!("{}: {error}", record.id)),
        }
    }

    pub(crate) fn output(&self) -> Output {
        Output::of_parts(self.parts.clone())
    }
}

impl Default for Output {
    fn default() -> Self {
        Self::Separate { content: String::new(), result: Value::Null }
    }
}

impl Output {
    fn new(content: String, result: Value) -> Self {
        if result == content {
            return Self::Text(content);
        }
        // The values are compared as text, since `==` ignores the order of keys.
        let parses_to_result =
            || serde_json::from_str::<Value>(&content).is_ok_and(|parsed| Json::of(&parsed) == Json::of(&result));
        if !result.is_null() && run_blocking_if_large(content.len(), parses_to_result) {
            return Self::Json(content);
        }
        Self::Separate { content, result }
    }

    /// The output of a list of steps, from those that end it.
    pub(crate) fn of_parts(parts: Vec<Part>) -> Self {
        Self::Group(Group { iterations: vec![parts], is_cumulative: false, is_for_each: false })
    }

    pub(crate) fn content(&self) -> String {
        let mut content = String::new();
        self.run_sized(|| self.write_content(&mut content));
        content
    }

    pub(crate) fn result(&self) -> Value {
        self.run_sized(|| self.build_result())
    }

    /// The result if there is one, and else the content.
    pub(crate) fn value(&self) -> Value {
        match self.result() {
            Value::Null => self.content().into(),
            result => result,
        }
    }

    /// The content, followed by the result if that says more.
    pub(crate) fn describe(&self) -> String {
        let content = self.content();
        match self.result_beyond(&content) {
            Some(result) => self.run_sized(|| format!("{content}\nResult: {result}")),
            None => content,
        }
    }

    /// The result, if it says more than the output's content.
    pub(crate) fn result_beyond(&self, content: &str) -> Option<Value> {
        if matches!(self, Self::Text(_) | Self::Json(_)) {
            return None;
        }
        let result = self.result();
        let is_parsed_content = || serde_json::from_str::<Value>(content).is_ok_and(|parsed| parsed == result);
        let says_more = !result.is_null() && self.run_sized(|| result != content && !is_parsed_content());
        says_more.then_some(result)
    }

    /// Does work whose cost follows this output's size, off the async workers if that is large.
    pub(crate) fn run_sized<T>(&self, work: impl FnOnce() -> T) -> T {
        run_blocking_if_large(self.text_size(), work)
    }

    fn text_size(&self) -> usize {
        match self {
            Self::Text(content) | Self::Json(content) | Self::Separate { content, .. } => content.len(),
            Self::Group(group) => group.iterations.iter().flatten().map(|part| part.output.text_size()).sum(),
        }
    }

    fn write_content(&self, text: &mut String) {
        let group = match self {
            Self::Text(content) | Self::Json(content) | Self::Separate { content, .. } => {
                return text.push_str(content);
            }
            Self::Group(group) => group,
        };
        let skipped = if group.is_cumulative { 0 } else { group.iterations.len().saturating_sub(1) };
        for (index, parts) in group.iterations[skipped..].iter().enumerate() {
            if index > 0 {
                text.push_str(ITERATION_SEPARATOR);
            }
            write_parts(parts, text);
        }
    }

    fn build_result(&self) -> Value {
        match self {
            Self::Text(content) => content.as_str().into(),
            Self::Json(content) => serde_json::from_str(content).expect("the content was parsed before"),
            Self::Separate { result, .. } => result.clone(),
            Self::Group(group) if group.is_for_each => group.iterations.iter().map(|parts| value_of(parts)).collect(),
            Self::Group(group) => group.iterations.last().map_or(Value::Null, |parts| result_of(parts)),
        }
    }
}

/// Joins the contents that are not empty.
fn write_parts(parts: &[Part], text: &mut String) {
    let start = text.len();
    for part in parts {
        let previous_end = text.len();
        if previous_end > start {
            text.push_str(STEP_SEPARATOR);
        }
        let content_start = text.len();
        part.output.write_content(text);
        if text.len() == content_start {
            text.truncate(previous_end);
        }
    }
}

fn result_of(parts: &[Part]) -> Value {
    parts.last().map_or(Value::Null, |part| part.output.build_result())
}

fn value_of(parts: &[Part]) -> Value {
    let result = result_of(parts);
    if !result.is_null() {
        return result;
    }
    let mut content = String::new();
    write_parts(parts, &mut content);
    content.into()
}
