//! The task that opens the index, embeds what its jobs lack, and ends once search has been idle for a while.

use std::sync::Arc;
use std::time::Duration;

use clotho_shared::wire::{EmbeddingProblem, EmbeddingProgress};
use tokio::time::{Instant, timeout};

use super::index::Index;
use super::{Embeddings, Job, State};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A daemon that stops loses at most this much work.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const BATCH_SIZE: usize = 32;

struct Indexer<'a> {
    embeddings: &'a Embeddings,
    saved_at: Instant,
}

/// Frees everything, and lets all who wait go on, also after a change of the config or a panic.
struct Ending<'a>(&'a Embeddings);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| *state = State { failure: state.failure.take(), ..State::default() });
    }
}

pub(super) async fn run(embeddings: Arc<Embeddings>) {
    let _ending = Ending(&embeddings);
    let indexer = Indexer { embeddings: &embeddings, saved_at: Instant::now() };
    embeddings.stopped.run_until_cancelled(Box::pin(indexer.work_until_idle())).await;
}

impl Indexer<'_> {
    async fn work_until_idle(mut self) {
        let state = &self.embeddings.state;
        while let Some(job) = self.next_job().await {
            let outcome = self.advance(&job).await;
            let has_ended = !matches!(outcome, Ok(Some(_)));

            let index = state.borrow().index.clone();
            if let Some(index) = index.filter(|_| has_ended || self.saved_at.elapsed() > SAVE_INTERVAL) {
                let catalogs: Vec<_> = state.borrow().jobs.iter().map(|job| job.catalog.clone()).collect();
                index.save(&catalogs);
                self.saved_at = Instant::now();
                if has_ended && state.borrow().jobs.len() == 1 {
                    index.end_indexing().await;
                }
            }

            state.send_modify(|state| {
                state.jobs.retain(|other| !Arc::ptr_eq(&other.catalog, &job.catalog));
                state.progress = None;
                match outcome {
                    Ok(Some(progress)) => {
                        state.progress = Some(progress);
                        state.jobs.push_back(job);
                    }
                    Ok(None) => {}
                    Err(problem) => state.fail(problem, &job.variables),
                }
            });
        }
    }

    /// `None` once search is idle, which shows in the state, since each query changes that.
    async fn next_job(&self) -> Option<Job> {
        let mut changes = self.embeddings.state.subscribe();
        loop {
            if let Some(job) = changes.borrow_and_update().jobs.front() {
                return Some(job.clone());
            }
            timeout(IDLE_TIMEOUT, changes.changed()).await.ok()?.ok()?;
        }
    }

    /// Embeds one batch. `None` once the job's catalog is covered.
    async fn advance(&self, job: &Job) -> Result<Option<EmbeddingProgress>, EmbeddingProblem> {
        let index = self.open_index(job).await?;
        let total = job.catalog.tools.len() as u64;
        let progress = |missing: &[usize]| {
            (!missing.is_empty()).then(|| EmbeddingProgress::Indexing { done: total - missing.len() as u64, total })
        };

        let missing = index.missing(&job.catalog);
        if missing.is_empty() {
            return Ok(None);
        }
        self.embeddings.state.send_modify(|state| state.progress = progress(&missing));
        index.embed_tools(&job.catalog, &missing[..missing.len().min(BATCH_SIZE)], &job.variables).await?;
        self.embeddings.state.send_modify(|state| state.failure = None);
        Ok(progress(&index.missing(&job.catalog)))
    }

    async fn open_index(&self, job: &Job) -> Result<Arc<Index>, EmbeddingProblem> {
        let state = &self.embeddings.state;
        let open = state.borrow().index.clone();
        if let Some(index) = open.filter(|index| index.is_current()) {
            return Ok(index);
        }

        let report = |progress| state.send_modify(|state| state.progress = Some(progress));
        let index = Arc::new(Index::open(self.embeddings, &job.variables, report).await?);
        state.send_modify(|state| state.index = Some(index.clone()));
        Ok(index)
    }
}
