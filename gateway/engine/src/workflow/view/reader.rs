//! The state of one run, kept in step with its file. Outputs stay in the file until they are asked for.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_gateway_base::journal;
use clotho_shared::wire::{RunInfo, RunState, StepRecord};

use crate::workflow::record::output::StepOutcome;
use crate::workflow::record::stored::{Line, StoredRun};
use crate::workflow::record::tail::Tail;
use crate::workflow::record::{by_id, unknown_outcomes, with_enclosing};

pub(crate) struct Reader {
    /// Its steps lack their details.
    pub(super) run: StoredRun,
    path: PathBuf,
    inode: u64,
    /// How far the file has been read.
    end: u64,
    /// Where the latest line about each step begins.
    offsets: HashMap<String, u64>,
    /// Where the latest attempt begins.
    resumed_at: u64,
}

impl Reader {
    /// Reads only the header.
    pub(super) fn open(id: &str, path: &Path) -> Result<Self> {
        let run = StoredRun::read_header(id, path)?;
        let inode = path.metadata()?.ino();
        let end = Tail::open(path)?.offset;
        Ok(Self { run, path: path.into(), inode, end, offsets: HashMap::new(), resumed_at: 0 })
    }

    /// Whether the file is the one that has been read, and not one that was put in its place.
    pub(super) fn is_current(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.ino() == self.inode && file.len() >= self.end)
    }

    pub(super) fn catch_up(&mut self) -> Result<()> {
        // Asked first, so that every line of a run that has ended is read.
        let had_writer = journal::has_writer(&self.path);
        let mut tail = Tail::open(&self.path)?;
        tail.seek(self.end)?;
        while let Some(mut line) = tail.next_line()? {
            match &mut line {
                Line::Step(step) => step.drop_details(),
                Line::Resumed(_) => self.resumed_at = self.end,
                Line::End { .. } => {}
            }
            if let Some(step) = self.run.apply(line, &self.path)? {
                self.offsets.insert(step.record.id, self.end);
            }
            self.end = tail.offset;
        }

        // It may have been resumed meanwhile.
        if self.run.info.status == RunState::Running && !had_writer && !journal::has_writer(&self.path) {
            self.run.mark_interrupted();
        }
        Ok(())
    }

    pub(crate) fn id(&self) -> &str {
        &self.run.info.id
    }

    /// Without its steps and its answer.
    pub(crate) fn info(&self) -> RunInfo {
        let may_have_some = self.records().any(|step| step.outcome_unknown);
        let unknown_outcomes =
            if may_have_some { unknown_outcomes(&by_id(self.run.steps.clone())) } else { Vec::new() };
        RunInfo { unknown_outcomes, ..self.run.info.clone() }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &StepRecord> {
        self.run.steps.iter().map(|step| &step.record)
    }

    /// Whether an earlier attempt left the step undone, and the one under way has yet to reach it.
    pub(super) fn is_waiting_again(&self, step: &StepRecord) -> bool {
        self.run.info.status == RunState::Running && self.is_from_earlier_attempt(step) && !self.is_settled(step)
    }

    /// The step that made the run end without completing.
    pub(super) fn cause(&self) -> Option<&StepRecord> {
        let status = self.run.info.status;
        if !matches!(status, RunState::Failed | RunState::Interrupted) {
            return None;
        }
        let candidates = self.records().filter(|step| step.status == status && !self.is_from_earlier_attempt(step));
        candidates.filter(|step| !self.is_settled(step)).min_by_key(|step| step.is_group)
    }

    fn is_from_earlier_attempt(&self, step: &StepRecord) -> bool {
        self.offsets[&step.id] < self.resumed_at
    }

    /// Whether the step, or one that it is in, has completed or has left its failure to a handler.
    fn is_settled(&self, step: &StepRecord) -> bool {
        with_enclosing(&step.id).filter_map(|id| self.run.step(id)).any(|step| match step.record.status {
            RunState::Failed => step.record.on_error.is_some(),
            status => status == RunState::Completed,
        })
    }

    /// Reads a step's whole line, and those of the steps that its output is made of.
    pub(super) fn load(&self, id: &str) -> Result<StepOutcome> {
        let missing = || format!("the step {id} of the run {} has not begun", self.run.info.id);
        let brief = &self.run.step(id).with_context(missing)?.record;
        let has_parts = brief.is_group && brief.status == RunState::Completed;
        let is_needed = |other: &str| match other.strip_prefix(id) {
            Some(rest) => rest.is_empty() || has_parts && rest.starts_with(['[', '.']),
            None => false,
        };
        let mut offsets: Vec<_> =
            self.offsets.iter().filter(|(other, _)| is_needed(other)).map(|(_, at)| *at).collect();
        offsets.sort_unstable();

        let mut run = StoredRun::read_header(&self.run.info.id, &self.path)?;
        let mut tail = Tail::open(&self.path)?;
        for offset in offsets {
            tail.seek(offset)?;
            run.apply(tail.next_line()?.with_context(missing)?, &self.path)?;
        }
        let mut step = run.step(id).with_context(missing)?.clone();
        // A line does not say that its step was interrupted.
        step.record.status = brief.status;
        step.record.outcome_unknown = brief.outcome_unknown;
        Ok(step)
    }
}
