//! What sets the session of a scheduled job apart: it may do what its `allow` lists, and nobody is ever asked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clotho_shared::config::Toolset;
use clotho_shared::rules::resolve_links;
use clotho_shared::{Home, sensitive_files};
use parking_lot::Mutex;

use super::Session;

/// A model can make up any number of commands.
const MAX_REFUSED_RULES: usize = 20;

/// The job that a client stands for. Its rules are the `allow` of the client's options.
pub struct ClientJob {
    pub name: String,
    pub file: PathBuf,
    /// Today in the job's time zone, as `YYYY-MM-DD`.
    pub date: String,
    refused: Mutex<BTreeSet<String>>,
}

impl ClientJob {
    pub fn new(name: String, file: PathBuf, date: String) -> Self {
        Self { name, file, date, refused: Mutex::default() }
    }

    /// The rules that would have allowed the calls that were refused.
    pub fn refused(&self) -> Vec<String> {
        self.refused.lock().iter().cloned().collect()
    }

    pub(crate) fn note_refusal(&self, rules: &[String]) {
        let mut refused = self.refused.lock();
        let room = MAX_REFUSED_RULES.saturating_sub(refused.len());
        refused.extend(rules.iter().take(room).cloned());
    }
}

impl Session {
    pub fn job_name(&self) -> Option<&str> {
        self.client.job.as_ref().map(|job| job.name.as_str())
    }

    /// For a job, the tools that its `allow` names.
    pub fn job_toolset(&self) -> Option<Toolset> {
        self.client.job.as_ref()?;
        let selectors = self.client.options.allow.iter().map(|rule| rule.selector().clone());
        Some(Toolset { tools: Some(selectors.collect()), ..Toolset::default() })
    }
}

/// Whether a path leads to a file that decides what jobs and servers may do. This blocks.
pub(crate) fn is_setting(home: &Home, path: &Path) -> bool {
    let Some(real) = resolve_links(path) else { return true };
    sensitive_files::settings(home).iter().filter_map(|place| resolve_links(place)).any(|place| real.starts_with(place))
}
