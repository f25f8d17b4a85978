//! A workflow's run as a task of its own, so that it does not depend on a connection being read.

use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_base::error::Panicked;
use clotho_gateway_core::Session;
use clotho_shared::wire::{IfUnknown, RunEnding};
use tokio_util::task::AbortOnDropHandle;

use crate::workflow::{Host, Record, Runner, Workflow};

/// Dropping it cancels the run, which can then be resumed.
pub(crate) struct Run(AbortOnDropHandle<Result<RunEnding>>);

impl Run {
    pub(crate) fn start(
        session: Arc<Session>,
        host: impl Host + 'static,
        workflow: Workflow,
        resumed: Option<(Record, IfUnknown)>,
    ) -> Self {
        let run = Box::pin(async move { Runner::run(&session, &host, workflow, resumed).await });
        Self(AbortOnDropHandle::new(tokio::spawn(run)))
    }

    pub(crate) async fn wait(self) -> Result<RunEnding> {
        self.0.await.map_err(|_| Panicked)?
    }
}
