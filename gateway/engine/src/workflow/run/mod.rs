//! Running a workflow.
//!
//! `prepare` checks one run, with `preflight` for its tools and models. `runner` then runs it: `order` starts each step,
//! `task` applies its timeout and retries, `loops` repeats it, and `work` or `agent_step` does it. `scope` is what a step
//! can see.

pub(super) mod agent_step;
mod loops;
mod order;
pub(super) mod preflight;
pub(super) mod prepare;
mod runner;
mod scope;
mod spans;
mod task;
mod work;
