//! Scheduled jobs, from the files in the home's `jobs`.
//!
//! `document` checks a file and makes a `job` of it, and `table` keeps those in step with the files. `scheduler` starts
//! a `firing` when a job's `schedule` says so, unless the job is `running`. That runs its workflow or prompt, and makes
//! each `delivery`. `state` is what stays on the disk, and `inspection` finds what would make a job fail before it does.

mod cron_time;
mod delivery;
mod delivery_path;
mod document;
mod firing;
mod inspection;
mod job;
mod running;
mod schedule;
mod scheduler;
mod spans;
mod state;
mod table;

pub use scheduler::Scheduler;
pub(crate) use state::{latest_run, undelivered_runs};
