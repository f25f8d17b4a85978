//! One run of a pipeline: its deadline, its concurrency, and what is known about its calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::timeouts::{NO_TIMEOUT, timeout_at};
use clotho_gateway_core::Access;
use clotho_shared::json::Json;
use clotho_shared::wire::CallEffect;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::plan::{Plan, Wrapper};
use crate::script_calls::{Attachments, CallFailed, MAX_CONCURRENCY, MAX_VALUE, ScriptCalls, StepOutput, too_large};

const MAX_ITEMS: usize = 10_000;

pub(super) struct Execution<'a> {
    pub(super) access: Access<'a>,
    timeout: Duration,
    deadline: Instant,
    /// Nested `each` steps share these.
    permits: Semaphore,
    /// Nothing new starts once this is set.
    has_failed: AtomicBool,
    pub(super) calls: ScriptCalls<'a>,
}

#[derive(Debug, thiserror::Error)]
#[error("the pipeline passed its time limit of {}, and was cancelled", humantime::format_duration(*.0))]
struct TimedOut(Duration);

#[derive(Debug, thiserror::Error)]
#[error("it was not started, because another item failed")]
struct NotStarted;

impl<'a> Execution<'a> {
    pub(super) fn new(access: Access<'a>, timeout: Duration) -> Self {
        Self {
            access,
            timeout,
            deadline: Instant::now() + timeout.min(NO_TIMEOUT),
            permits: Semaphore::new(MAX_CONCURRENCY),
            has_failed: AtomicBool::new(false),
            calls: ScriptCalls::new(access),
        }
    }

    pub(super) async fn run_step(&self, plan: &Plan<'_>, input: Json) -> Result<StepOutput> {
        self.before_deadline(self.apply(&plan.wrappers, plan, input)).await?
    }

    pub(super) fn before_deadline<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
        let timeout = self.timeout;
        timeout_at(self.deadline, work).map(move |result| result.map_err(|_| TimedOut(timeout).into()))
    }

    /// Only the first item's error is reported, so this adds a warning if a later call may have had its effect.
    pub(super) fn describe(&self, error: &anyhow::Error) -> String {
        let says_so = error.is::<TimedOut>()
            || error.downcast_ref::<CallFailed>().is_some_and(|call| call.effect == CallEffect::Unknown);
        if self.calls.is_outcome_unknown() && !says_so {
            return format!("{error:#}; the outcome of another item's call is unknown");
        }
        format!("{error:#}")
    }

    fn apply<'f>(&'f self, wrappers: &'f [Wrapper], plan: &'f Plan, input: Json) -> BoxFuture<'f, Result<StepOutput>> {
        async move {
            ensure!(!self.has_failed.load(Ordering::Relaxed), NotStarted);
            let result = match wrappers {
                [Wrapper::Tee, inner @ ..] => {
                    self.apply(inner, plan, input.clone()).await.map(|output| StepOutput { value: input, ..output })
                }
                [Wrapper::Each, inner @ ..] => self.apply_to_each(inner, plan, input).await,
                [] => self.run_leaf(plan, input).await,
            };
            if result.is_err() {
                self.has_failed.store(true, Ordering::Relaxed);
            }
            result
        }
        .boxed()
    }

    /// Waits for every item that has started, even after an error, since dropping a call leaves its outcome unknown.
    async fn apply_to_each(&self, wrappers: &[Wrapper], plan: &Plan<'_>, input: Json) -> Result<StepOutput> {
        let items = input.items().context("each needs the current value to be an array")?;
        ensure!(items.len() <= MAX_ITEMS, "each has a limit of {MAX_ITEMS} items, and this array has {}", items.len());

        let runs = futures::stream::iter(items).map(|item| self.apply(wrappers, plan, item));
        let mut results = runs.buffered(MAX_CONCURRENCY).enumerate();
        let mut values = Vec::new();
        let mut attachments = Attachments::default();
        let mut size = 0;
        let mut first_error: Option<anyhow::Error> = None;
        while let Some((index, result)) = results.next().await {
            let error = match result {
                Ok(output) if size + output.value.as_bytes().len() <= MAX_VALUE => {
                    size += output.value.as_bytes().len();
                    values.push(output.value);
                    attachments.add(output.attachments);
                    continue;
                }
                Ok(_) => too_large(),
                Err(error) => error.context(format!("item {index}")),
            };
            self.has_failed.store(true, Ordering::Relaxed);
            if first_error.as_ref().is_none_or(|first| first.is::<NotStarted>()) {
                first_error = Some(error);
            }
        }

        match first_error {
            Some(error) => Err(error),
            None => Ok(StepOutput { value: Json::array(&values), attachments }),
        }
    }

    async fn run_leaf(&self, plan: &Plan<'_>, input: Json) -> Result<StepOutput> {
        let _permit = self.permits.acquire().await?;
        ensure!(!self.has_failed.load(Ordering::Relaxed), NotStarted);
        ensure!(Instant::now() < self.deadline, TimedOut(self.timeout));

        let output = self.run_verb(plan, input).await?;
        ensure!(output.value.as_bytes().len() <= MAX_VALUE, too_large());
        // A verb that never waits would otherwise keep timers, cancellation and other clients from running.
        // Yielding before the verb would start the items of an `each` out of order.
        tokio::task::yield_now().await;
        Ok(output)
    }
}
