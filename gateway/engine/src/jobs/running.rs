//! Which jobs are running. A job is still the same one after its name, its file's name or its contents have changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::job::Job;

#[derive(Default)]
pub(super) struct RunningJobs(Vec<RunningJob>);

struct RunningJob {
    /// As it began. Its result is stored under this one's name.
    job: Arc<Job>,
    latest_edit: Arc<Job>,
    /// Each that it has had since it began.
    names: BTreeSet<String>,
    files: BTreeSet<PathBuf>,
}

impl RunningJobs {
    /// If the job is running already, the error is the name under which it began.
    pub(super) fn add(&mut self, job: &Arc<Job>) -> Result<(), String> {
        if let Some(running) = self.0.iter().find(|running| running.is(job)) {
            return Err(running.job.name.clone());
        }
        let names = [job.name.clone()].into();
        let files = [job.file.clone()].into();
        self.0.push(RunningJob { job: job.clone(), latest_edit: job.clone(), names, files });
        Ok(())
    }

    pub(super) fn remove(&mut self, job: &Arc<Job>) {
        self.0.retain(|running| !Arc::ptr_eq(&running.job, job));
    }

    pub(super) fn began_as(&self, name: &str) -> bool {
        self.0.iter().any(|running| running.job.name == name)
    }

    /// `jobs` are all that there are now. One whose name and file are both gone is known by its work.
    pub(super) fn follow_edits(&mut self, jobs: &[&Arc<Job>]) {
        for running in &mut self.0 {
            let mut edits: Vec<_> = jobs.iter().filter(|job| running.is(job)).collect();
            if edits.is_empty() {
                edits.extend(jobs.iter().filter(|job| job.has_same_work(&running.latest_edit)));
            }
            for edit in edits {
                running.names.insert(edit.name.clone());
                running.files.insert(edit.file.clone());
                running.latest_edit = Arc::clone(edit);
            }
        }
    }
}

impl RunningJob {
    fn is(&self, job: &Job) -> bool {
        self.names.contains(&job.name) || self.files.contains(&job.file)
    }
}
