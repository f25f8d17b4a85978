//! What keeps jobs from running, and how their last runs ended.

use clotho_shared::jobs::lack_a_service;
use clotho_shared::wire::ListJobs;

use super::Report;
use crate::app::App;
use crate::commands::job_problems::{self, JobProblem, NO_SERVICE, NO_SERVICE_REMEDY, short_time};

impl Report {
    pub(super) async fn check_jobs(&mut self, app: &mut App) {
        if !job_problems::has_jobs(&app.home) {
            return;
        }
        let jobs = match app.request(ListJobs { is_thorough: true }).await {
            Ok(reply) => reply.jobs,
            Err(error) => return self.problem("jobs", format!("{error:#}"), "clotho jobs"),
        };

        for job in &jobs {
            let subject = &format!("job {}", job.name);
            let findings_before = self.0.len();
            for problem in JobProblem::all_of(job, app.command_prefix()) {
                self.problem(subject, problem.cause, problem.remedy);
            }
            for warning in job.warnings.iter().filter(|_| job.enabled) {
                self.warning(subject, warning, format!("see {}", job.file.display()));
            }
            if self.0.len() == findings_before {
                self.ok(
                    subject,
                    job.next.as_ref().map_or("disabled".into(), |next| format!("next at {}", short_time(next))),
                );
            }
        }
        if lack_a_service(&jobs, &app.home) {
            self.warning("jobs", NO_SERVICE, NO_SERVICE_REMEDY);
        }
    }
}
