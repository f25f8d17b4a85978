//! Workflows in zenflow's format, with extra kinds of step that call a tool or run a pipeline.
//!
//! `document` describes the file, and `check` validates it alone. `load` reads the files that it names, and
//! `preflight` checks its tools and models.
//!
//! `runner` then runs it: `order` starts each step, `task` applies its timeout and retries, `loops` repeats it, and
//! `work` or `agent_step` does it. `output` holds what a step produced, and `record` saves it in the format of `stored`.
//!
//! `scope` is what a step can see. `expression` evaluates CEL over its `variable`s, within a `budget`.

mod agent_step;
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

    /// Whether it wants only the run's answer. Each output in an event is another copy of it in memory.
    fn omits_outputs(&self) -> bool;

    /// The profile and the model that were chosen for the run.
    fn model_options(&self) -> SessionOptions;

    /// The caller that a step's calls report to, under this name in the call log.
    fn caller(&self, name: String, run: Option<&str>) -> Box<dyn Caller>;
}
