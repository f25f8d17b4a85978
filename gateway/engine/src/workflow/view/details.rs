//! One step's tools, output and error, or a run's answer.

use anyhow::Result;
use clotho_gateway_core::active_runs::ActiveRun;
use clotho_shared::wire::{Excerpt, ReadRunStep, RunStep, StepRecord};

use super::reader::Reader;
use crate::workflow::record::output::{Output, StepOutcome};

const MAX_EXCERPT: usize = 64 << 10;
const MAX_OFFERED: usize = 200;

impl Reader {
    /// `active` is the run, if this gateway has it.
    pub(crate) fn details(&self, request: &ReadRunStep, active: Option<&ActiveRun>) -> Result<RunStep> {
        let limit = if request.is_whole { usize::MAX } else { MAX_EXCERPT };
        let Some(id) = &request.step else {
            let parts = self.run.answer.iter().flatten().map(|part| Ok(self.load(&part.id)?.to_part()));
            let answer = Output::of_parts(parts.collect::<Result<_>>()?);
            return Ok(describe(StepRecord::default(), &answer, limit));
        };

        let in_flight = active.and_then(|run| run.inspect_steps(|step| (step.id == *id).then(|| step.clone())).pop());
        let step = in_flight.map_or_else(|| self.load(id), |record| Ok(StepOutcome::new(record)))?;
        Ok(describe(step.record, &step.output, limit))
    }
}

fn describe(mut record: StepRecord, output: &Output, limit: usize) -> RunStep {
    let offered_count = record.offered.len();
    record.offered.truncate(MAX_OFFERED);
    if let Some(error) = record.error.as_mut().filter(|error| error.len() > limit) {
        error.replace_range(error.floor_char_boundary(limit).., "…");
    }

    let content = output.content();
    let result = output.result_beyond(&content).map(|result| excerpt(format!("{result:#}"), limit));
    RunStep { record, offered_count, content: excerpt(content, limit), result }
}

fn excerpt(mut text: String, limit: usize) -> Excerpt {
    let cut_from = (text.len() > limit).then_some(text.len());
    text.truncate(text.floor_char_boundary(limit));
    Excerpt { text, cut_from }
}
