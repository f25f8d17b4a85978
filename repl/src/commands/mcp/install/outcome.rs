//! What became of one server, as `--json` prints it.

use clotho_shared::wire::{InstallPlan, ServerStatus};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Outcome {
    /// Its name in the config.
    pub(super) server: String,
    #[serde(flatten)]
    pub(super) result: Change,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub(super) enum Change {
    Installed(Box<Saved>),
    Updated(Box<Saved>),
    UpToDate { version: String, warnings: Vec<String> },
    Declined,
    Failed { error: String },
}

#[derive(Serialize)]
pub(super) struct Saved {
    version: String,
    previous_version: Option<String>,
    /// The names under which secrets were stored.
    secrets: Vec<String>,
    warnings: Vec<String>,
    /// `None` if this folder uses another server of that name, or none.
    status: Option<ServerStatus>,
}

impl Change {
    pub(super) fn saved(plan: InstallPlan, secrets: Vec<String>, status: Option<ServerStatus>) -> Self {
        let previous_version = plan.replaces.map(|old| old.version);
        let change = if previous_version.is_some() { Self::Updated } else { Self::Installed };
        let version = plan.about.version;
        change(Box::new(Saved { version, previous_version, secrets, warnings: plan.warnings, status }))
    }
}
