//! Workflows in zenflow's format, with extra kinds of step that call a tool or run a pipeline.
//!
//! `document` describes the file, and `check` validates it alone. `load` reads the files that it names, `inputs`
//! checks the values that it is given, and `preflight` its tools and models. `prepare` does all that for one run.
//!
//! `runner` then runs it: `order` starts each step, `task` applies its timeout and retries, `loops` repeats it, and
//! `work` or `agent_step` does it. `output` holds what a step produced, and `record` saves it in the format of `stored`.
//! `events` reports it, also to whoever `follow`s that record. `view` lists runs, and draws each from its `outline`.
//!
//! `scope` is what a step can see. `expression` evaluates CEL over its `variable`s, within a `budget`, and `names` finds
//! what it refers to. Values go into arguments through `template`, quoted by `bash_command` for a shell, and into
//! instructions through `prose`.

mod agent_step;
mod bash_command;
mod budget;
mod check;
mod check_expressions;
mod document;
mod events;
mod expression;
mod follow;
mod for_jobs;
mod goal;
mod graph;
mod input_declaration;
mod inputs;
mod load;
mod loops;
mod names;
mod order;
mod outline;
mod output;
mod preflight;
mod prepare;
mod prose;
mod record;
mod runner;
mod scope;
mod spans;
mod stored;
mod tail;
mod task;
mod template;
mod variable;
mod view;
mod work;

pub(crate) use bash_command::check as check_bash_command;
use clotho_gateway_base::caller::Caller;
use clotho_shared::wire::{RunEvent, SessionOptions};
pub(crate) use follow::follow;
pub(crate) use for_jobs::{dollar_warnings, input_warnings, inputs_in_templates};
use futures::future::BoxFuture;
pub(crate) use goal::plan;
pub(crate) use load::Workflow;
pub(crate) use prepare::{Prepared, RunRequest, Start};
pub(crate) use record::Record;
pub(crate) use scope::{check_templates, fill_templates};
pub(crate) use view::RunIndex;

/// Whoever is shown a run.
pub(crate) trait RunObserver: Send + Sync {
    fn show(&self, event: RunEvent);

    /// Returns once it can take more events.
    fn ready(&self) -> BoxFuture<'_, ()>;

    /// Whether it wants only the run's answer. Each output in an event is another copy of it in memory.
    fn omits_outputs(&self) -> bool;
}

/// Whoever started a run.
pub(crate) trait Host: RunObserver {
    /// The profile and the model that were chosen for the run.
    fn model_options(&self) -> SessionOptions;

    /// The caller that a step's calls report to, under this name in the call log.
    fn caller(&self, name: String, run: Option<&str>) -> Box<dyn Caller>;
}
