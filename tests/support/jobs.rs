//! Writing jobs, and waiting for what they do.

use super::*;

/// A trigger that does not come during a test.
pub(crate) const RARELY: &str = "trigger: {type: cron, expression: '0 0 29 2 *', timezone: UTC}";
pub(crate) const EVERY_SECOND: &str = "trigger: {type: cron, expression: '* * * * * *'}";

impl World {
    /// A job in the working folder, whose workflow has one step. That is given without its id and braces.
    pub(crate) fn write_job(&self, name: &str, trigger: &str, step: &str, more: &str) {
        self.write(&format!("work/{name}-steps.yaml"), format!("name: {name}\nsteps: [{{id: only, {step}}}]\n"));
        let job = format!("{trigger}\nworkflow: {name}-steps.yaml\nfolder: @/work\n{more}\n");
        self.write(&format!("home/jobs/{name}.yaml"), job);
    }

    #[track_caller]
    pub(crate) fn job(&self, name: &str) -> Value {
        let jobs = self.json("jobs --json");
        jobs.as_array().unwrap().iter().find(|job| job["name"] == name).cloned().unwrap_or_default()
    }

    /// Its last result, once that has this status.
    #[track_caller]
    pub(crate) fn await_job(&self, name: &str, status: &str) -> Value {
        eventually(|| self.job(name), |job| job["last"]["status"] == status)["last"].clone()
    }

    pub(crate) fn run_count(&self) -> usize {
        self.json("runs --json --limit 1000").as_array().unwrap().len()
    }
}
