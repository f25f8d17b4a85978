//! What a run has done. Each step is on the disk before it starts, and again when it ends.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use clotho_gateway_base::journal::{self, Journal};
use clotho_shared::wire::{IfUnknown, RunInfo, RunState, StepRecord, Tokens};
use clotho_shared::{Home, bail_usage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::load::Workflow;

#[derive(Serialize, Deserialize)]
struct Header {
    workflow: String,
    file: PathBuf,
    started: String,
}

/// A later line about a step replaces an earlier one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<S> {
    Step(S),
    End { status: RunState, duration_ms: u64 },
}

pub(crate) struct Record {
    pub id: String,
    /// A gateway without a home keeps none.
    journal: Option<Journal>,
    /// What was recorded before this run was resumed.
    earlier: Mutex<HashMap<String, StepRecord>>,
}

impl Record {
    pub(super) fn begin(home: Option<&Home>, workflow: &Workflow) -> Result<Self> {
        let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (id, header) =
            (journal::new_id(), Header { workflow: workflow.name().into(), file: workflow.path.clone(), started });
        let path = home.and_then(|home| journal::path_of(&home.runs(), &id));
        Ok(Self {
            id,
            journal: path.map(|path| Journal::create(&path, &header)).transpose()?,
            earlier: Mutex::default(),
        })
    }

    /// Opens a run to go on with it. This blocks.
    pub(crate) fn resume(home: &Home, id_prefix: &str) -> Result<(Self, RunInfo)> {
        let found = find(home, id_prefix)?;
        let journal = Journal::open(&found.path)?.with_context(|| format!("the run {} is still going", found.id))?;
        let run = read(&found.id, &found.path, false)?;
        let earlier = run.steps.iter().map(|step| (step.id.clone(), step.clone())).collect();
        Ok((Self { id: found.id, journal: Some(journal), earlier: Mutex::new(earlier) }, run))
    }

    /// The latest runs first, without their steps. This blocks.
    pub(crate) fn list(home: &Home, limit: usize) -> Vec<RunInfo> {
        let found = journal::latest(&home.runs(), "").into_iter();
        let runs = found.filter_map(|found| read(&found.id, &found.path, journal::has_writer(&found.path)).ok());
        runs.map(|run| RunInfo { steps: Vec::new(), ..run }).take(limit).collect()
    }

    /// This blocks.
    pub(crate) fn show(home: &Home, id_prefix: &str) -> Result<RunInfo> {
        let found = find(home, id_prefix)?;
        read(&found.id, &found.path, journal::has_writer(&found.path))
    }

    /// The steps that would run again, though they may have had their effect.
    pub(crate) fn unknown_outcomes(&self) -> Vec<String> {
        let earlier = self.earlier.lock();
        let is_settled = |id: &str| {
            let enclosing = id.match_indices(['[', '.']).map(|(end, _)| &id[..end]);
            enclosing.chain([id]).any(|id| is_finished(&earlier, id))
        };
        let unknown = earlier.values().filter(|step| step.outcome_unknown && !step.is_group && !is_settled(&step.id));
        let mut ids: Vec<_> = unknown.map(|step| step.id.clone()).collect();
        ids.sort();
        ids
    }

    pub(super) async fn settle_unknown(&self, choice: IfUnknown) -> Result<()> {
        for id in self.unknown_outcomes().into_iter().filter(|_| choice == IfUnknown::Skip) {
            let step = self.earlier.lock().remove(&id).unwrap_or_default();
            let step = StepRecord { status: RunState::Completed, error: None, ..step };
            self.note(&step).await?;
            self.earlier.lock().insert(id, step);
        }
        Ok(())
    }

    /// What an earlier try recorded of a step. It is given only once, so that a retry starts afresh.
    pub(super) fn take_earlier(&self, id: &str) -> Option<(StepRecord, bool)> {
        let mut earlier = self.earlier.lock();
        let is_finished = is_finished(&earlier, id);
        Some((earlier.remove(id)?, is_finished))
    }

    pub(super) fn forget_iterations_of(&self, id: &str) {
        self.earlier.lock().retain(|other, _| !other.strip_prefix(id).is_some_and(|rest| rest.starts_with('[')));
    }

    pub(super) async fn note(&self, step: &StepRecord) -> Result<()> {
        self.append(&Line::Step(step)).await
    }

    pub(super) async fn end(&self, status: RunState, duration_ms: u64) -> Result<()> {
        self.append(&Line::End { status, duration_ms }).await
    }

    async fn append(&self, line: &Line<&StepRecord>) -> Result<()> {
        match &self.journal {
            Some(journal) => journal.append(line)?.await,
            None => Ok(()),
        }
    }
}

/// A failure that has been handled is finished too.
fn is_finished(steps: &HashMap<String, StepRecord>, id: &str) -> bool {
    let handler = |step: &&StepRecord| steps.get(step.on_error.as_ref().filter(|_| step.status == RunState::Failed)?);
    std::iter::successors(steps.get(id), handler).take(steps.len()).any(|step| step.status == RunState::Completed)
}

fn find(home: &Home, id_prefix: &str) -> Result<journal::Listed> {
    let mut found = journal::latest(&home.runs(), id_prefix);
    match found.len() {
        0 => bail_usage!("there is no run {id_prefix}; `clotho runs` lists them"),
        1 => Ok(found.remove(0)),
        _ => bail_usage!("more than one run's id starts with {id_prefix}; type more of it"),
    }
}

fn read(id: &str, path: &Path, is_going: bool) -> Result<RunInfo> {
    let (Header { workflow, file, started }, lines) = journal::read::<_, Line<StepRecord>>(path)?;
    let unended = if is_going { RunState::Running } else { RunState::Interrupted };
    let mut run = RunInfo {
        id: id.into(),
        workflow,
        file,
        started,
        status: unended,
        duration_ms: 0,
        tokens: Tokens::default(),
        steps: Vec::new(),
    };
    let mut places = HashMap::new();
    for line in lines {
        match line? {
            Line::End { status, duration_ms } => {
                (run.status, run.duration_ms) = (status, run.duration_ms + duration_ms)
            }
            Line::Step(mut step) => {
                run.status = unended;
                if step.status == RunState::Running {
                    (step.status, step.outcome_unknown) = (unended, !is_going);
                } else if !step.is_group {
                    run.tokens += step.tokens;
                }
                match *places.entry(step.id.clone()).or_insert(run.steps.len()) {
                    place if place == run.steps.len() => run.steps.push(step),
                    place => run.steps[place] = step,
                }
            }
        }
    }
    Ok(run)
}
