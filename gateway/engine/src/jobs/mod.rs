//! Scheduled jobs, from the files in the home's `jobs`.
//!
//! `document` checks a file and makes a `job` of it. `scheduler` keeps the files in view, and starts a `firing` when
//! the job's `schedule` says so. That runs its workflow or prompt, and makes each `delivery`. `state` is what stays on
//! the disk, and `inspection` finds what would make a job fail before it does.

mod cron_time;
mod delivery;
mod delivery_path;
mod document;
mod firing;
mod inspection;
mod job;
mod schedule;
mod scheduler;
mod state;

pub use scheduler::Scheduler;
pub(crate) use state::latest_run;
