//! Workflows in zenflow's format, with extra kinds of step that call a tool or run a pipeline.
//!
//! A `definition` is read and checked, with each `expression` in it. A `run` does its steps and writes a `record`, which
//! `view` reads for the dashboard.

mod definition;
mod expression;
mod for_jobs;
mod goal;
mod record;
mod run;
mod view;

use clotho_gateway_base::caller::Caller;
use clotho_shared::wire::{RunEvent, SessionOptions};
use futures::future::BoxFuture;

pub(crate) use self::definition::load::Workflow;
pub(crate) use self::expression::bash_command::check as check_bash_command;
pub(crate) use self::for_jobs::{
    check_templates, dollar_warnings, fill_templates, input_warnings, inputs_in_templates,
};
pub(crate) use self::goal::plan;
pub(crate) use self::record::Record;
pub(crate) use self::record::follow::follow;
pub(crate) use self::run::prepare::{Prepared, RunRequest, Start};
pub(crate) use self::view::RunIndex;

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
