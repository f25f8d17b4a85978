//! Operations on runs that have begun, whichever client began them.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use clotho_shared::blocking::{run_blocking, spawn_blocking};
use clotho_shared::wire::{
    CancelRun, FindRuns, FollowRun, GetRunGraph, ListRuns, ReadRunStep, RunCancellation, RunEnding, RunEvent, RunGraph,
    RunPage, RunState, RunStep, Runs,
};
use futures::future::BoxFuture;

use super::{Event, Frontend, Operations};
use crate::jobs::undelivered_runs;
use crate::workflow::{self, Record, RunObserver};

impl Operations {
    pub async fn list_runs(&self, request: ListRuns) -> Result<Runs> {
        let home = self.home()?;
        let read = move || match request.id {
            Some(id) => Record::show(&home, &id, request.omit_outputs).map(|run| vec![run]),
            None => Ok(Record::list(&home, request.limit)),
        };
        Ok(Runs { runs: spawn_blocking(read).await?? })
    }

    pub fn find_runs(&self, request: &FindRuns) -> Result<RunPage> {
        let home = self.home()?;
        run_blocking(|| {
            let mut page = self.caches().runs.lock().find(&home, request);
            let mut by_job = HashMap::new();
            for row in &mut page.runs {
                let Some(job) = &row.job else { continue };
                let undelivered = by_job.entry(job.clone()).or_insert_with(|| undelivered_runs(&home, job));
                row.undelivered = undelivered.iter().find(|other| other.run == row.id).map(|it| it.cause.clone());
            }
            Ok(page)
        })
    }

    pub fn run_graph(&self, request: &GetRunGraph) -> Result<RunGraph> {
        let home = self.home()?;
        run_blocking(|| {
            let caches = self.caches();
            let mut index = caches.runs.lock();
            let run = index.open(&home, &request.id)?;
            let active = self.gateway.runs.get(run.id());
            let graph = run.graph(request.step.as_deref().unwrap_or_default(), active.as_deref());

            let mut undelivered = graph.run.job.iter().flat_map(|job| undelivered_runs(&home, job));
            let undelivered = undelivered.find(|other| other.run == run.id()).map(|it| it.cause);
            Ok(RunGraph { undelivered, ..graph })
        })
    }

    pub fn read_run_step(&self, request: &ReadRunStep) -> Result<RunStep> {
        run_blocking(|| {
            let caches = self.caches();
            let mut index = caches.runs.lock();
            let run = index.open(&self.home()?, &request.id)?;
            run.details(request, self.gateway.runs.get(run.id()).as_deref())
        })
    }

    pub async fn follow_run(&self, request: FollowRun) -> Result<RunEnding> {
        let home = self.home()?;
        let file = spawn_blocking(move || Record::find(&home, &request.id)).await??;
        let follower = Follower { frontend: &*self.frontend, omit_outputs: request.omit_outputs };
        workflow::follow(&file, self.gateway.runs.get(&file.id).as_deref(), &follower).await
    }

    pub async fn cancel_run(&self, request: CancelRun) -> Result<RunCancellation> {
        let home = self.home()?;
        let id = spawn_blocking(move || Record::find(&home, &request.id)).await??.id;
        let active = self.gateway.runs.get(&id);
        if let Some(active) = &active {
            active.cancel();
            let has_stopped = active.wait_until_stopped().await;
            ensure!(has_stopped, "the run {id} is cancelled, but has not ended yet; `clotho runs {id} -f` follows it");
        }

        let home = self.home()?;
        let run = spawn_blocking(move || Record::show(&home, &id, true)).await??;
        if active.is_none() && run.status == RunState::Running {
            bail!("the run {} belongs to another process, such as one with --no-daemon; interrupt it there", run.id);
        }
        Ok(RunCancellation { was_running: active.is_some(), run })
    }
}

struct Follower<'a> {
    frontend: &'a dyn Frontend,
    omit_outputs: bool,
}

impl RunObserver for Follower<'_> {
    fn show(&self, event: RunEvent) {
        self.frontend.show(Event::Run(event));
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.frontend.ready()
    }

    fn omits_outputs(&self) -> bool {
        self.omit_outputs
    }
}
