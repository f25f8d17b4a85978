//! What a run has done. Each step is saved to disk before it starts, and again when it ends.
//!
//! `stored` is the file's format, with the workflow's `outline` and each step's `output`. `follow` reads its `tail`, and
//! reports the same `events` as the run itself.

pub(super) mod events;
pub(super) mod follow;
pub(super) mod outline;
pub(super) mod output;
pub(super) mod stored;
pub(super) mod tail;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clotho_gateway_base::journal::{self, Journal};
use clotho_shared::wire::{RunInfo, RunState};
use clotho_shared::{Home, bail_usage};
use parking_lot::Mutex;

use self::events::Conclusion;
use self::output::{Output, StepOutcome};
use self::stored::{Attempt, Header, Line, Outputs, StoredRun, VERSION};

pub(crate) struct Record {
    pub id: String,
    /// A gateway without a home keeps no file.
    journal: Option<Journal>,
    version: u32,
    entry_count: AtomicUsize,
    /// The steps that were recorded before this run was resumed.
    previous: Mutex<HashMap<String, StepOutcome>>,
}

/// The run's file cannot be written. This ends the run, since a step's effect may have gone unrecorded.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct SaveError(anyhow::Error);

/// What an earlier attempt at the run recorded about a step.
pub(super) enum Previous {
    Finished(StepOutcome),
    Unfinished(StepOutcome),
}

impl Record {
    pub(super) fn begin(home: Option<&Home>, id: String, header: &Header) -> Result<Self> {
        let path = home.and_then(|home| journal::path_of(&home.runs(), &id));
        let journal = path.map(|path| Journal::create_versioned(&path, VERSION, header)).transpose()?;
        Ok(Self { id, journal, version: VERSION, entry_count: AtomicUsize::new(0), previous: Mutex::default() })
    }

    /// This blocks.
    pub(crate) fn find(home: &Home, id_prefix: &str) -> Result<journal::Listed> {
        // A script's unset variable must not name the only run.
        if id_prefix.is_empty() {
            bail_usage!("the run's id is empty; `clotho runs` lists them");
        }
        let mut files = journal::latest(&home.runs(), id_prefix);
        match files.len() {
            0 => bail_usage!("there is no run {id_prefix}; `clotho runs` lists them"),
            1 => Ok(files.remove(0)),
            _ => bail_usage!("more than one run's id starts with {id_prefix}; type more of it"),
        }
    }

    /// Opens a run to resume it, and describes it without its steps. This blocks.
    pub(crate) fn resume(home: &Home, id_prefix: &str) -> Result<(Self, RunInfo)> {
        let file = Self::find(home, id_prefix)?;
        let running = || format!("the run {0} is still running; `clotho runs {0} -f` follows it", file.id);
        let journal = Journal::open(&file.path)?.with_context(running)?;
        let run = StoredRun::read(&file.id, &file.path, false, Outputs::Keep)?;

        let record = Self {
            id: file.id,
            journal: Some(journal),
            version: run.version,
            entry_count: AtomicUsize::new(run.entry_count),
            previous: Mutex::new(by_id(run.steps)),
        };
        Ok((record, run.info))
    }

    /// The latest runs first, without their steps. One damaged file does not hide the rest. This blocks.
    pub(crate) fn list(home: &Home, limit: usize) -> Vec<RunInfo> {
        let files = journal::latest(&home.runs(), "");
        let runs = files.iter().filter_map(|file| match read(file, Outputs::Discard) {
            Ok(run) => Some(run.info),
            Err(error) => {
                tracing::warn!("cannot list the run {}: {error:#}", file.id);
                None
            }
        });
        runs.take(limit).collect()
    }

    /// This blocks.
    pub(crate) fn show(home: &Home, id_prefix: &str, omit_outputs: bool) -> Result<RunInfo> {
        let outputs = if omit_outputs { Outputs::Discard } else { Outputs::Keep };
        let run = read(&Self::find(home, id_prefix)?, outputs)?;
        let unknown_outcomes = unknown_outcomes(&by_id(run.steps.clone()));
        let answer = run.answer.filter(|_| !omit_outputs).map(|parts| Output::of_parts(parts).content());
        let describe = |step: StepOutcome| if omit_outputs { step.record } else { step.to_full_record() };
        Ok(RunInfo { steps: run.steps.into_iter().map(describe).collect(), unknown_outcomes, answer, ..run.info })
    }

    /// The job that began the run in this file, if its first line names one. This blocks.
    pub(crate) fn job_of(path: &Path) -> Option<String> {
        let (first_line, _) = journal::read_versioned::<Header, Line>(path, VERSION).ok()?;
        first_line.header.job
    }

    pub(crate) fn unknown_outcomes(&self) -> Vec<String> {
        unknown_outcomes(&self.previous.lock())
    }

    /// The lines of its file after the header.
    pub(super) fn entry_count(&self) -> usize {
        self.entry_count.load(Ordering::Relaxed)
    }

    /// Records each step whose outcome is unknown as completed.
    pub(super) async fn skip_unknown(&self) -> Result<()> {
        for id in self.unknown_outcomes() {
            let mut step = self.previous.lock()[&id].clone();
            step.record.status = RunState::Completed;
            step.record.error = None;
            self.save_step(&step).await?;
            self.previous.lock().insert(id, step);
        }
        Ok(())
    }

    /// Each step is returned only once, so that a retry starts from scratch.
    pub(super) fn take_previous(&self, id: &str) -> Option<Previous> {
        let mut previous = self.previous.lock();
        let is_finished = is_finished(&previous, id);
        let step = previous.remove(id)?;
        Some(if is_finished { Previous::Finished(step) } else { Previous::Unfinished(step) })
    }

    pub(super) fn forget_iterations_of(&self, id: &str) {
        let prefix = format!("{id}[");
        self.previous.lock().retain(|other, _| !other.starts_with(&prefix));
    }

    pub(super) async fn save_step(&self, step: &StepOutcome) -> Result<()> {
        self.append(|| Line::of_step(step, self.version)).await
    }

    /// Version 1 has no such line.
    pub(super) async fn save_resumption(&self, attempt: Attempt) -> Result<()> {
        if self.version == 1 { Ok(()) } else { self.append(|| Line::Resumed(attempt)).await }
    }

    pub(super) async fn save_end(&self, conclusion: &Conclusion) -> Result<()> {
        let Conclusion { status, error, elapsed, parts, .. } = conclusion;
        let answer = Some(parts.iter().map(|part| part.id.clone()).collect());
        self.append(|| Line::End { status: *status, duration_ms: millis(*elapsed), error: error.clone(), answer }).await
    }

    async fn append(&self, line: impl FnOnce() -> Line) -> Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let synced = journal.append(&line()).map_err(SaveError)?;
        self.entry_count.fetch_add(1, Ordering::Relaxed);
        Ok(synced.await.map_err(SaveError)?)
    }
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn by_id(steps: Vec<StepOutcome>) -> HashMap<String, StepOutcome> {
    steps.into_iter().map(|step| (step.record.id.clone(), step)).collect()
}

/// The steps that would run again, though they may have had their effect.
pub(super) fn unknown_outcomes(steps: &HashMap<String, StepOutcome>) -> Vec<String> {
    let will_run_again = |id: &str| !with_enclosing(id).any(|id| is_finished(steps, id));

    let records = steps.values().map(|step| &step.record);
    let unknown = records.filter(|step| step.outcome_unknown && !step.is_group && will_run_again(&step.id));
    let mut ids: Vec<_> = unknown.map(|step| step.id.clone()).collect();
    ids.sort();
    ids
}

/// The ids of the loops and includes that a step is in, and then its own.
pub(super) fn with_enclosing(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices(['[', '.']).map(|(end, _)| &id[..end]).chain([id])
}

/// A failed step counts as finished once its `onError` step has finished.
fn is_finished(steps: &HashMap<String, StepOutcome>, id: &str) -> bool {
    let handler_of = |step: &&StepOutcome| match step.record.status {
        RunState::Failed => steps.get(step.record.on_error.as_ref()?),
        _ => None,
    };
    // The limit stops a cycle of handlers in a damaged file.
    let mut chain = std::iter::successors(steps.get(id), handler_of).take(steps.len());
    chain.any(|step| step.record.status == RunState::Completed)
}

fn read(file: &journal::Listed, outputs: Outputs) -> Result<StoredRun> {
    StoredRun::read(&file.id, &file.path, journal::has_writer(&file.path), outputs)
}
