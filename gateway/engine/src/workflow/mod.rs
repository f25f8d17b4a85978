//! Workflows in zenflow's format, with steps of our own that call a tool or run a pipeline.
//!
//! `document` is the file, and `check` judges it alone. `load` adds the files that it names and
//! `preflight` checks its tools. Then `runner` runs it: `order` starts each step, `task` gives it
//! its time and its retries, `loops` repeats it, `work` does it, and `record` keeps what happened.

mod budget;
mod check;
mod document;
mod expression;
mod goal;
mod graph;
mod load;
mod loops;
mod order;
mod output;
mod preflight;
mod record;
mod runner;
mod scope;
mod stored;
mod task;
mod template;
mod variable;
mod work;

use clotho_gateway_base::caller::Caller;
use clotho_shared::wire::{RunEvent, SessionOptions};
use futures::future::BoxFuture;
pub(crate) use goal::plan;
pub(crate) use load::Workflow;
pub(crate) use record::Record;
pub(crate) use runner::Runner;

/// Whoever started a run.
pub(crate) trait Host: Send + Sync {
    fn show(&self, event: RunEvent);

    /// Returns once it can take more events.
    fn ready(&self) -> BoxFuture<'_, ()>;

    /// The profile and the model that it has chosen.
    fn model_options(&self) -> SessionOptions;

    /// The caller that a step's calls report to, under this name in the call log.
    fn caller(&self, name: String) -> Box<dyn Caller>;
}
