//! A job whose file is valid, and what it needs from outside that file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_core::{ApprovalMode, Client, ClientJob, GatewayState, Grant};
use clotho_shared::config::Toolset;
use clotho_shared::text::one_line;
use clotho_shared::wire::{JobDefinition, SessionOptions};
use clotho_shared::yaml::{self, Spanned};
use clotho_shared::{CallPattern, UsageError, files};
use serde_json::{Map, Value};

use super::delivery::Delivery;
use super::document::Text;
use super::schedule::{Schedule, format_time};
use crate::workflow::{Workflow, dollar_warnings, input_warnings, inputs_in_templates};

const MAX_ERROR: usize = 2000;
const UPCOMING_TIMES: usize = 5;

pub(super) struct Job {
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) schedule: Schedule,
    pub(super) work: Work,
    pub(super) inputs: Map<String, Value>,
    pub(super) folder: PathBuf,
    pub(super) written_folder: Option<Text>,
    pub(super) allow: Vec<Spanned<CallPattern>>,
    pub(super) options: SessionOptions,
    pub(super) timeout: Duration,
    pub(super) deliveries: Vec<Delivery>,
}

pub(super) enum Work {
    Workflow(Text),
    Prompt(Text),
}

/// What one run is of.
pub(super) struct Loaded {
    pub(super) workflow: Workflow,
    /// With the workflow's defaults, and those that only the deliveries use.
    pub(super) inputs: Map<String, Value>,
}

impl Job {
    pub(super) fn has_same_work(&self, other: &Self) -> bool {
        let (Work::Workflow(own) | Work::Prompt(own)) = &self.work;
        let (Work::Workflow(theirs) | Work::Prompt(theirs)) = &other.work;
        own.value == theirs.value && self.folder == other.folder && self.inputs == other.inputs
    }

    /// `next` is its next time, if it has one. This blocks.
    pub(super) fn definition(&self, next: Option<&str>) -> JobDefinition {
        let next = next.and_then(|time| time.parse().ok()).map(|time| self.schedule.local(time));
        let times = std::iter::successors(next, |time| self.schedule.next_after(time.timestamp()));
        let (workflow, prompt) = match &self.work {
            Work::Workflow(path) => (Some(path.value.clone()), None),
            Work::Prompt(prompt) => (None, Some(prompt.value.clone())),
        };
        JobDefinition {
            schedule_in_words: self.schedule.in_words(),
            upcoming: times.take(UPCOMING_TIMES).map(|time| format_time(&time)).collect(),
            workflow,
            prompt,
            folder: self.folder.clone(),
            allow: self.allow.iter().map(|rule| rule.value.to_string()).collect(),
            timeout_seconds: self.timeout.as_secs(),
            deliveries: self.deliveries.iter().map(|delivery| delivery.target().value.clone()).collect(),
        }
    }

    /// It has no client of its own, so like one over HTTP it gets the daemon's environment.
    pub(super) fn client(&self, gateway: &GatewayState, date: String) -> Client {
        let mut env = (*gateway.upstream().env).clone();
        env.set("PWD", self.folder.to_string_lossy());
        // It would bring in the servers of whichever shell started the daemon.
        env.remove("TOOLFLOW_CONFIG");
        Client {
            job: Some(Arc::new(ClientJob::new(self.name.clone(), self.file.clone(), date))),
            command_style: CommandStyle::Shell,
            ..Client::new(self.folder.clone(), env, self.options.clone())
        }
    }

    /// The servers' tools that it may call or delivers through.
    pub(super) fn server_tools(&self) -> Grant {
        let delivering = self.deliveries.iter().filter_map(|delivery| delivery.tool()?.value.parse().ok());
        let rules = self.options.allow.iter().cloned().chain(delivering);
        let selectors = rules.filter(|rule| !rule.is_for_builtin()).map(|rule| rule.selector().clone());
        let toolset = Toolset { tools: Some(selectors.collect()), ..Toolset::default() };
        Grant { toolset, ..Grant::all(ApprovalMode::AskUser) }
    }

    /// Reads the workflow as it is now, and checks the folder and the inputs. This blocks.
    pub(super) fn load(&self) -> Result<Loaded> {
        if let Some(written) = self.written_folder.as_ref().filter(|_| !self.folder.is_dir()) {
            return Err(self.error_at(written, format!("there is no folder {}", self.folder.display())));
        }
        let (at, mut workflow) = match &self.work {
            Work::Workflow(path) => (path, Workflow::read(&self.find_workflow(path)?)?),
            Work::Prompt(prompt) => {
                (prompt, Workflow::of_prompt(&self.file, &self.name, prompt, &self.inputs, &self.allow)?)
            }
        };
        workflow.warnings.extend(input_warnings(&self.inputs).map(|warning| yaml::error_at(&self.file, at, warning)));

        let mut given = self.inputs.clone();
        let mut only_for_deliveries = Map::new();
        for delivery in &self.deliveries {
            for warning in dollar_warnings(&delivery.templates())? {
                workflow.warnings.push(yaml::error_at(&self.file, delivery.target(), warning));
            }
            for name in inputs_in_templates(&delivery.templates())? {
                if workflow.inputs.has(&name) {
                    continue;
                }
                let Some(value) = self.inputs.get(&name) else {
                    return Err(
                        self.error_at(delivery.target(), format!("there is no input `{name}`; add it to `inputs`"))
                    );
                };
                given.remove(&name);
                only_for_deliveries.insert(name, value.clone());
            }
        }
        let mut inputs = workflow.inputs.resolve_for_job(given).map_err(|error| self.error_at(at, error))?;
        inputs.extend(only_for_deliveries);
        Ok(Loaded { workflow, inputs })
    }

    pub(super) fn error_at(&self, at: &Text, message: impl std::fmt::Display) -> anyhow::Error {
        UsageError(yaml::error_at(&self.file, at, message)).into()
    }

    /// The job's own folder comes first, since fewer programs can write there.
    fn find_workflow(&self, written: &Text) -> Result<PathBuf> {
        let path = files::expand_tilde(Path::new(&written.value));
        let mut places = vec![self.file.parent().unwrap_or(&self.file).join(&path), self.folder.join(&path)];
        places.dedup();
        places.iter().find(|place| place.is_file() && **place != self.file).cloned().ok_or_else(|| {
            let places: Vec<_> = places.iter().map(|place| place.display().to_string()).collect();
            self.error_at(written, format!("there is no workflow file {}", places.join(" or ")))
        })
    }
}

impl Loaded {
    /// Those that the workflow takes.
    pub(super) fn workflow_inputs(&self) -> Map<String, Value> {
        let mut inputs = self.inputs.clone();
        inputs.retain(|name, _| self.workflow.inputs.has(name));
        inputs
    }
}

/// An error of a job is shown on one line, and a workflow's check may find several.
pub(super) fn error_line(error: &str) -> String {
    one_line(&error.replace('\n', "; "), MAX_ERROR)
}
