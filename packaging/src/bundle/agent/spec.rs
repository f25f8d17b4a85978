//! What the manifest says about the agent. It is parsed by itself, so that a mistake in it costs only the agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clotho_shared::{Thinking, yaml};
use serde::Deserialize;
use serde_json::Value;

use super::reader::{Reader, plain};
use crate::bundle::manifest::MANIFEST;

#[derive(Deserialize)]
struct Manifest {
    spec: AgentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AgentSpec {
    identity: Option<PathBuf>,
    pub(super) skills: Option<PathBuf>,
    thinking_budget: Option<i64>,
    runtime: Runtime,
    agents: Value,
    collaborators: Value,
    memory: Value,
    cost: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Runtime {
    framework: Option<String>,
    llm: Llm,
    resource_limits: ResourceLimits,
    service: Value,
}

#[derive(Default, Deserialize)]
struct Llm {
    adapter: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceLimits {
    max_duration_seconds: Option<u32>,
    max_tokens_per_request: Value,
}

impl AgentSpec {
    pub(super) fn parse(manifest: &str) -> Result<Self, String> {
        let parsed = yaml::parse::<Manifest>(MANIFEST.as_ref(), manifest);
        parsed.map(|manifest| manifest.spec).map_err(|error| error.0)
    }

    pub(super) fn identity(&self) -> PathBuf {
        plain(self.identity.as_deref().unwrap_or(Path::new("identity")))
    }

    pub(super) fn adapter(&self) -> PathBuf {
        plain(self.runtime.llm.adapter.as_deref().unwrap_or(Path::new("adapters/llm.yaml")))
    }

    pub(super) fn time_limit(&self) -> Option<Duration> {
        let seconds = self.runtime.resource_limits.max_duration_seconds.filter(|seconds| *seconds > 0);
        seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// The level whose budget is nearest to the manifest's.
    pub(super) fn thinking(&self) -> Option<Thinking> {
        let budget = self.thinking_budget.filter(|budget| *budget > 0)?;
        let levels = [Thinking::Low, Thinking::Medium, Thinking::High];
        levels.into_iter().min_by_key(|level| budget.abs_diff(level.budget().into()))
    }

    pub(super) fn report_unsupported(&self, reader: &mut Reader) {
        let Runtime { framework, service, resource_limits, .. } = &self.runtime;
        if let Some(framework) = framework {
            reader.ignored.push(format!(
                "{MANIFEST}: the agent runs on clotho's own loop, without its code for {framework} and any tools in that"
            ));
        }

        let features = [
            ("spec.runtime.service.webhooks", &service["webhooks"], "are not served; send their events to /invoke"),
            ("spec.runtime.service.human_interaction", &service["human_interaction"]["enabled"], "is not served"),
            ("spec.agents", &self.agents, "are not run; only the root agent is"),
            ("spec.collaborators", &self.collaborators, "are not called"),
            ("spec.memory", &self.memory, "is not used; the agent remembers only within a session"),
        ];
        for (key, value, consequence) in features {
            if is_set(value) {
                reader.ignored.push(format!("{MANIFEST}: `{key}` {consequence}"));
            }
        }

        let budgets = [
            ("spec.cost", &self.cost),
            ("spec.runtime.resource_limits.max_tokens_per_request", &resource_limits.max_tokens_per_request),
        ];
        for (key, value) in budgets {
            if is_set(value) {
                let remedy = "the adapter's `max_tokens` bounds each answer";
                reader.risks.push(format!("{MANIFEST}: `{key}` is not enforced; {remedy}"));
            }
        }
    }
}

/// Whether a value asks for anything.
pub(super) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        Value::Bool(true) | Value::Number(_) => true,
    }
}
