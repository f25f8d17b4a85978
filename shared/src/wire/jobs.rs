//! Scheduled jobs, as they are listed, recorded and printed by `--json`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RunState;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListJobs {
    /// Also checks each job's models and tools, which may start the servers of its folder.
    pub is_thorough: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Jobs {
    pub jobs: Vec<JobInfo>,
    /// Where their files are.
    #[serde(default)]
    pub folder: PathBuf,
    /// Whether one is scheduled, and nothing starts the daemon after a reboot.
    #[serde(default)]
    pub lacks_service: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShowJob {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobDetails {
    #[serde(flatten)]
    pub job: JobInfo,
    /// From the latest run that had one, whether or not it was delivered.
    pub output: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DescribeJob {
    pub name: String,
    /// As for [`ListJobs`].
    #[serde(default)]
    pub is_thorough: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobDescription {
    pub job: JobInfo,
    /// Absent if its file is not valid.
    pub definition: Option<JobDefinition>,
    /// As in [`Jobs`].
    pub lacks_service: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobDefinition {
    pub schedule_in_words: String,
    /// Its next few times, in the form of [`JobInfo::next`].
    pub upcoming: Vec<String>,
    /// It has a workflow or a prompt.
    pub workflow: Option<String>,
    pub prompt: Option<String>,
    pub folder: PathBuf,
    pub allow: Vec<String>,
    pub timeout_seconds: u64,
    /// Each one's tool or path, as it is written.
    pub deliveries: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SwitchJob {
    pub name: String,
    pub enabled: bool,
}

/// Starts a job as its schedule would, so it goes on without the client.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartJob {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StartedJob {
    /// Absent if it failed before its run began. The job's last result says why.
    pub run: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunJob {
    pub name: String,
    /// Whether the client is sent the events of the run.
    pub shows_steps: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobEnding {
    #[serde(flatten)]
    pub result: JobResult,
    pub output: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobInfo {
    pub name: String,
    pub enabled: bool,
    /// In RFC 3339, with the offset of the job's time zone. Absent if it will not run.
    pub next: Option<String>,
    pub last: Option<JobResult>,
    /// Its latest failure, unless it has completed since.
    pub failure: Option<JobFailure>,
    pub file: PathBuf,
    /// The cron expression and its time zone.
    pub schedule: Option<String>,
    /// Why it cannot run.
    pub error: Option<String>,
    /// The servers that it uses which need a login.
    pub needs_login: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFailure {
    /// When the run that failed began.
    pub at: String,
    pub cause: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobResult {
    pub status: RunState,
    /// When it began, in the form of [`JobInfo::next`].
    pub at: String,
    /// Absent if it failed before its run began.
    pub run: Option<String>,
    pub error: Option<String>,
    /// The rules that its `allow` lacked for the calls that were refused.
    pub refused: Vec<String>,
    /// How many scheduled times passed while it ran.
    pub skipped: u64,
    pub deliveries: Vec<DeliveryResult>,
    /// How the run before it was interrupted, since a daemon that starts may run the job again at once.
    pub earlier_interruption: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryResult {
    /// A tool's name, or a file's path.
    pub target: String,
    pub status: DeliveryState,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    NotSent,
    Sending,
    Delivered,
    Failed,
    /// It may have arrived, so it is never sent again.
    Unknown,
}

impl DeliveryResult {
    pub fn describe(&self) -> String {
        let target = &self.target;
        let cause = self.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        match self.status {
            DeliveryState::NotSent => format!("nothing was sent to {target}"),
            DeliveryState::Sending => format!("it is being sent to {target}"),
            DeliveryState::Delivered => format!("it was delivered to {target}"),
            DeliveryState::Failed => format!("the delivery to {target} failed{cause}"),
            DeliveryState::Unknown => format!("the delivery to {target} may have arrived, and is not repeated{cause}"),
        }
    }
}

impl JobResult {
    /// Why it failed or was interrupted, with each delivery that did not certainly arrive.
    pub fn failure(&self) -> Option<String> {
        let undelivered = self.deliveries.iter().filter(|delivery| delivery.status != DeliveryState::Delivered);
        let causes: Vec<_> = self.error.iter().cloned().chain(undelivered.map(DeliveryResult::describe)).collect();
        matches!(self.status, RunState::Failed | RunState::Interrupted).then(|| causes.join("; "))
    }

    /// What went wrong without making it fail.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.status == RunState::Completed && !self.refused.is_empty() {
            let rules = serde_json::json!(self.refused);
            warnings.push(format!("calls were refused in its last run; to permit them, add {rules} to its `allow`"));
        }
        if self.skipped > 0 {
            warnings.push(format!("its last run was still going at {} of its times, which it skipped", self.skipped));
        }
        warnings.extend(self.earlier_interruption.iter().map(|cause| format!("in the run before its last, {cause}")));
        warnings
    }
}
