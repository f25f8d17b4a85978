//! Search by meaning: vectors for a catalog's tools, which are made in the background, and for each query.
//!
//! Nothing runs before the first search. A while after the last one, the model's process ends and the vectors are freed.

mod cache;
mod endpoint;
mod hub;
mod index;
mod indexer;
mod local;
mod source;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::timeouts::{timeout, timeout_at};
use clotho_gateway_upstream::UpstreamContext;
use clotho_shared::config::{Config, EmbeddingSettings};
use clotho_shared::wire::{EmbeddingProblem, EmbeddingProgress, EmbeddingStatus};
use clotho_shared::{Home, Secret};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::index::Index;
use self::source::Source;
use crate::catalog::Catalog;

/// How long queries wait for the vectors of a catalog that was not covered, from the first of them.
const INDEX_WAIT: Duration = Duration::from_secs(1);
/// With more tools than this to embed, they do not wait at all.
const FEW_TOOLS: u64 = 64;
/// With more than one tool in this many still to embed, words alone rank better.
const UNCOVERED_ONE_IN: usize = 10;
const QUERY_WAIT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(30);
const MAX_JOBS: usize = 16;

/// One setting of `search.embeddings`, and the work that is done for it.
pub(crate) struct Embeddings {
    pub(crate) settings: EmbeddingSettings,
    /// What a relative folder starts from.
    config_folder: PathBuf,
    /// Where vectors and downloaded models are kept.
    folder: Option<PathBuf>,
    context: Arc<UpstreamContext>,
    state: watch::Sender<State>,
    stopped: CancellationToken,
}

/// What a search takes from its session's environment.
#[derive(Clone, PartialEq)]
pub(crate) struct Variables {
    pub(crate) key: Option<Secret>,
    pub(crate) hub: Option<String>,
    pub(crate) hub_token: Option<Secret>,
}

#[derive(Default)]
struct State {
    has_indexer: bool,
    /// The catalogs that may have tools to embed. They take turns, a batch at a time.
    jobs: VecDeque<Job>,
    index: Option<Arc<Index>>,
    progress: Option<EmbeddingProgress>,
    failure: Option<Failure>,
}

#[derive(Clone)]
struct Job {
    catalog: Arc<Catalog>,
    variables: Variables,
    added: Instant,
}

struct Failure {
    problem: EmbeddingProblem,
    at: Instant,
    /// With other ones, it is worth trying again at once.
    variables: Variables,
}

/// Why a query is ranked by words alone.
#[derive(Debug, Clone)]
pub enum NotByMeaning {
    NotReady(Option<EmbeddingProgress>),
    Failed(EmbeddingProblem),
}

impl Embeddings {
    /// The one for a config: `current` if its setting is the same. This starts nothing.
    pub(crate) fn for_config(
        config: &Config,
        current: Option<Arc<Self>>,
        home: Option<&Home>,
        context: &Arc<UpstreamContext>,
    ) -> Option<Arc<Self>> {
        let settings = config.settings.search.embeddings.as_ref();
        if let Some(current) = current {
            if Some(&current.settings) == settings {
                return Some(current);
            }
            current.stopped.cancel();
        }
        Some(Arc::new(Self {
            settings: settings?.clone(),
            config_folder: config.path.parent().unwrap_or(&config.path).into(),
            folder: home.map(Home::embeddings),
            context: context.clone(),
            state: watch::Sender::default(),
            stopped: context.closing.child_token(),
        }))
    }

    /// This blocks.
    pub(crate) fn status(&self) -> EmbeddingStatus {
        let in_settings = Source::of(self).err();
        let state = self.state.borrow();
        let problem = in_settings.or_else(|| Some(state.failure.as_ref()?.problem.clone()));
        EmbeddingStatus { model: self.settings.model.clone(), progress: state.progress, problem }
    }

    pub(crate) fn recent_problem(&self, variables: &Variables) -> Option<NotByMeaning> {
        self.state.borrow().recent_problem(variables).cloned().map(NotByMeaning::Failed)
    }

    /// Has the catalog's tools embedded in the background, unless that has just failed.
    pub(crate) fn prepare(self: &Arc<Self>, catalog: &Arc<Catalog>, variables: &Variables) {
        let mut needs_indexer = false;
        self.state.send_modify(|state| {
            if state.job_for(catalog).is_some() || state.recent_problem(variables).is_some() {
                return;
            }
            if state.jobs.len() == MAX_JOBS {
                state.jobs.pop_front();
            }
            state.jobs.push_back(Job { catalog: catalog.clone(), variables: variables.clone(), added: Instant::now() });
            needs_indexer = !std::mem::replace(&mut state.has_indexer, true);
        });
        if needs_indexer {
            tokio::spawn(indexer::run(self.clone()));
        }
    }

    /// Returns once the catalog is covered, or that has failed. An earlier failure is tried again.
    pub(crate) async fn wait_until_ready(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        variables: &Variables,
        report: impl Fn(EmbeddingProgress),
    ) {
        self.state.send_modify(|state| state.failure = None);
        self.prepare(catalog, variables);

        let mut changes = self.state.subscribe();
        let mut reported = None;
        _ = changes
            .wait_for(|state| {
                if let Some(progress) = state.progress.filter(|progress| reported != Some(*progress)) {
                    reported = Some(progress);
                    report(progress);
                }
                state.job_for(catalog).is_none()
            })
            .await;
    }

    /// How near each of the catalog's tools is to the query, where that is known.
    pub(crate) async fn similarities(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        query: &str,
        variables: &Variables,
        is_patient: bool,
    ) -> Result<Vec<Option<f32>>, NotByMeaning> {
        let index = self.index_for(catalog, variables).await?;

        // In a task of its own, so that a model which is slow to start still gets to start.
        let (sender, vector) = oneshot::channel();
        let task = self.clone().embed_query(index.clone(), query.into(), variables.clone(), is_patient, sender);
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task));
        let vector = vector.await.map_err(|_| self.state.borrow().reason(variables))?;

        index.similarities(catalog, &vector).ok_or_else(|| {
            self.prepare(catalog, variables);
            NotByMeaning::NotReady(None)
        })
    }

    /// The index, if it covers enough of the catalog now, or does after a short wait.
    async fn index_for(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        variables: &Variables,
    ) -> Result<Arc<Index>, NotByMeaning> {
        let usable = |most_missing: usize| {
            let state = self.state.borrow();
            let index = state.index.clone().filter(|_| state.recent_problem(variables).is_none());
            drop(state);
            index.filter(|index| index.is_current() && index.missing(catalog).len() <= most_missing)
        };
        if let Some(index) = usable(0) {
            return Ok(index);
        }

        self.prepare(catalog, variables);
        let added = self.state.borrow().job_for(catalog).map(|job| job.added);
        if let Some(deadline) = added.map(|added| added + INDEX_WAIT).filter(|deadline| *deadline > Instant::now()) {
            let mut changes = self.state.subscribe();
            let is_over = |state: &State| state.job_for(catalog).is_none() || state.has_much_to_do();
            _ = timeout_at(deadline, async { changes.wait_for(is_over).await.is_ok() }).await;
        }
        usable(catalog.tools.len() / UNCOVERED_ONE_IN).ok_or_else(|| self.state.borrow().reason(variables))
    }

    /// Drops `answer` once it has noted why there is none.
    async fn embed_query(
        self: Arc<Self>,
        index: Arc<Index>,
        query: String,
        variables: Variables,
        is_patient: bool,
        answer: oneshot::Sender<Vec<f32>>,
    ) {
        let mut embedding = Box::pin(index.embed_query(&query, &variables));
        let in_time = if is_patient { Ok((&mut embedding).await) } else { timeout(QUERY_WAIT, &mut embedding).await };
        let (outcome, answer) = match in_time {
            Ok(outcome) => (outcome, Some(answer)),
            Err(_) => {
                let cause = format!("the model took more than {QUERY_WAIT:?} over a query");
                let problem =
                    EmbeddingProblem { cause, remedy: "if it stays so slow, use a smaller or nearer one".into() };
                self.state.send_modify(|state| state.fail(problem, &variables));
                drop(answer);
                (embedding.await, None)
            }
        };

        self.state.send_modify(|state| match &outcome {
            Ok(_) => state.failure = None,
            Err(problem) => state.fail(problem.clone(), &variables),
        });
        if let (Ok(vector), Some(answer)) = (outcome, answer) {
            _ = answer.send(vector);
        }
    }
}

impl State {
    fn job_for(&self, catalog: &Arc<Catalog>) -> Option<&Job> {
        self.jobs.iter().find(|job| Arc::ptr_eq(&job.catalog, catalog))
    }

    fn has_much_to_do(&self) -> bool {
        self.progress.is_some_and(|progress| match progress {
            EmbeddingProgress::Downloading { .. } => true,
            EmbeddingProgress::Indexing { done, total } => total - done > FEW_TOOLS,
        })
    }

    fn recent_problem(&self, variables: &Variables) -> Option<&EmbeddingProblem> {
        let failure = self.failure.as_ref()?;
        (failure.at.elapsed() < RETRY_DELAY && failure.variables == *variables).then_some(&failure.problem)
    }

    fn reason(&self, variables: &Variables) -> NotByMeaning {
        self.recent_problem(variables).cloned().map_or(NotByMeaning::NotReady(self.progress), NotByMeaning::Failed)
    }

    fn fail(&mut self, problem: EmbeddingProblem, variables: &Variables) {
        if self.failure.as_ref().is_none_or(|last| last.problem != problem) {
            tracing::warn!("{problem}");
        }
        self.failure = Some(Failure { problem, at: Instant::now(), variables: variables.clone() });
    }
}

fn problem(cause: impl Into<String>, remedy: impl Into<String>) -> EmbeddingProblem {
    EmbeddingProblem { cause: cause.into(), remedy: remedy.into() }
}
