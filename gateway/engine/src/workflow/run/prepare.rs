//! Everything that comes before a run's first step. What fails here has had no effect.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use clotho_gateway_base::journal;
use clotho_gateway_core::Session;
use clotho_gateway_core::active_runs::{ActiveRun, Owner, Registration};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{ActiveRunInfo, IfUnknown, RunInfo};
use serde_json::{Map, Value};

use super::preflight::preflight;
use crate::workflow::Host;
use crate::workflow::definition::load::Workflow;
use crate::workflow::record::Record;
use crate::workflow::record::outline::Outline;
use crate::workflow::record::stored::{Attempt, Header};

pub(crate) struct RunRequest {
    pub workflow: Workflow,
    pub inputs: Map<String, Value>,
    pub start: Start,
    pub owner: Owner,
}

pub(crate) enum Start {
    /// `date` is `run.date`, which is today's where the gateway runs unless it is given.
    New {
        date: Option<String>,
    },
    Resume {
        record: Record,
        run: Box<RunInfo>,
        if_unknown: IfUnknown,
    },
}

/// A run that has passed its checks, and has its record.
pub(crate) struct Prepared {
    pub(super) workflow: Workflow,
    pub(super) inputs: Map<String, Value>,
    pub(super) date: String,
    pub(super) record: Record,
    pub(super) registration: Registration,
    pub(super) started: Instant,
}

impl Workflow {
    /// Reads the files that it names, and checks its tools and models.
    pub(crate) async fn checked(self, session: &Session, host: &dyn Host, owner: &Owner) -> Result<Self> {
        let mut workflow = run_blocking(|| self.with_files(session))?;
        let tool_warnings = preflight(&workflow, session, host, owner).await?;
        workflow.warnings.extend(tool_warnings);
        Ok(workflow)
    }
}

impl Prepared {
    pub(crate) async fn new(session: &Session, host: &dyn Host, request: RunRequest) -> Result<Self> {
        let _busy = session.gateway.busy();
        let started = Instant::now();
        let RunRequest { workflow, inputs, start, owner } = request;
        let (id, inputs) = match &start {
            Start::New { .. } => (journal::new_id(), workflow.inputs.resolve(inputs)?),
            Start::Resume { run, .. } => (run.id.clone(), workflow.inputs.resolve_again(run, inputs)?),
        };
        let workflow = workflow.checked(session, host, &owner).await?;

        let (recorded, secret_inputs) = workflow.inputs.hide_secrets(&inputs, session);
        let flags = host.model_options().to_flags();
        let outline = Some(Outline::of(&workflow, session));
        let attempt = Attempt { file: workflow.path.clone(), inputs: recorded, secret_inputs, flags, outline };
        let job = if let Owner::Job(name) = &owner { Some(name.clone()) } else { None };
        let info = ActiveRunInfo { id: id.clone(), workflow: workflow.name().into(), job: job.clone() };
        let registration = session.gateway.runs.register(info, owner)?;

        let (record, date) = match start {
            Start::New { date } => {
                let date = date.unwrap_or_else(|| run_blocking(|| jiff::Zoned::now().date().to_string()));
                let header = Header {
                    workflow: workflow.name().into(),
                    started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
                    folder: Some(session.client.folder.clone()),
                    date: Some(date.clone()),
                    job,
                    attempt,
                };
                (Record::begin(session.gateway.home.as_ref(), id, &header)?, date)
            }
            Start::Resume { record, run, if_unknown } => {
                record.save_resumption(attempt).await?;
                if if_unknown == IfUnknown::Skip {
                    record.skip_unknown().await?;
                }
                (record, run.date)
            }
        };
        Ok(Self { workflow, inputs, date, record, registration, started })
    }

    pub(crate) fn active(&self) -> &Arc<ActiveRun> {
        &self.registration.run
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.workflow.warnings
    }
}
