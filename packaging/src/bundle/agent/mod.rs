//! A bundle's agent: Zil's `identity/`, `adapters/llm.yaml` and skills.
//!
//! A bundle's tools work without its agent, so nothing that is wrong here stops a command.

mod adapter;
mod guardrails;
mod identity;
mod reader;
mod settings;
mod spec;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clotho_shared::bundle_agent::{AgentDefinition, AgentSettings, ReplicaAgent};
use clotho_shared::skills::{Skill, Skills};
use clotho_shared::variables::Environment;

use self::adapter::Adapter;
use self::identity::Identity;
use self::reader::Reader;
pub(super) use self::settings::SETTING_VARIABLES;
use self::spec::AgentSpec;
use super::manifest::{Bundle, MANIFEST};
use crate::report;

const DEFAULT_SKILLS: &str = "skills";

pub(super) struct Agent {
    adapter: Result<Adapter, String>,
    identity: Result<Identity, String>,
    skills: Vec<Skill>,
    time_limit: Option<Duration>,
    /// The files that it was read from, by their paths in the bundle.
    pub(super) files: Vec<PathBuf>,
    /// What its files ask for, and clotho does not do.
    ignored: Vec<String>,
    /// What `audit` lists too: a key that is written out, and the guardrails and budgets that clotho does not enforce.
    risks: Vec<String>,
}

impl Agent {
    /// `None` if the bundle has neither an adapter for a model nor an identity.
    pub(super) fn read(root: &Path, manifest: &str) -> Option<Self> {
        let parsed = AgentSpec::parse(manifest);
        let default = AgentSpec::default();
        let spec = parsed.as_ref().unwrap_or(&default);
        let has_identity = identity::TEXT_FILES.iter().any(|name| root.join(spec.identity()).join(name).exists());
        if !has_identity && !root.join(spec.adapter()).exists() {
            return None;
        }

        let mut reader = Reader::new(root);
        spec.report_unsupported(&mut reader);
        let adapter = Adapter::read(&mut reader, spec);
        let identity =
            parsed.as_ref().map_err(Clone::clone).and_then(|spec| Identity::read(&mut reader, spec.identity()));
        let skills = read_skills(&mut reader, spec.skills.as_deref());

        let Reader { files, ignored, risks, .. } = reader;
        let time_limit = spec.time_limit();
        Some(Self { adapter, identity, skills, time_limit, files, ignored, risks })
    }

    /// What its author should know, whatever the variables are.
    pub(super) fn warnings(&self) -> Vec<String> {
        let problems = [self.adapter.as_ref().err(), self.identity.as_ref().err()];
        let problems = problems.into_iter().flatten().map(|problem| cannot_run(problem));
        problems.chain(self.ignored.iter().chain(&self.risks).cloned()).collect()
    }

    pub(super) fn risks(&self) -> Vec<String> {
        let own_address = self.adapter.as_ref().ok().and_then(Adapter::address_risk);
        self.risks.iter().cloned().chain(own_address).collect()
    }

    pub(super) fn key_variables(&self) -> Vec<&str> {
        self.adapter.as_ref().map(Adapter::key_variables).unwrap_or_default()
    }

    /// Every variable that a deployment must be given, if it is set.
    pub(super) fn variable_names(&self) -> Vec<&str> {
        let address = self.adapter.as_ref().ok().and_then(Adapter::address_variable);
        self.key_variables().into_iter().chain(address).chain(SETTING_VARIABLES).collect()
    }

    fn into_definition(self, env: &Environment) -> Result<AgentDefinition, String> {
        let adapter = self.adapter?;
        let Identity { prompt, input_rules } = self.identity?;
        adapter.check_key(env)?;
        let variables = adapter.variables(env);
        Ok(AgentDefinition { prompt, model: adapter.model, variables, skills: self.skills, input_rules })
    }
}

impl Bundle {
    /// Fails on a setting that is wrong, and warns if the agent will lack its key. `None` if there is no agent.
    /// `file` is where the variables may be put.
    pub(crate) fn check_agent_variables(&self, env: &Environment, file: &str) -> Result<Option<AgentSettings>> {
        let Some(agent) = &self.agent else { return Ok(None) };
        if let Ok(adapter) = &agent.adapter
            && let Err(problem) = adapter.check_key(env)
        {
            report::warning(cannot_run(&format!("{problem} in the environment or in {file}")));
        }
        settings::read(env, agent.time_limit).map(Some)
    }

    /// Takes the agent out to be served, and warns of what it will not do.
    pub(super) fn take_agent(&mut self, env: &Environment) -> Result<Option<ReplicaAgent>> {
        let settings = self.check_agent_variables(env, ".env.local")?;
        let Some((agent, settings)) = self.agent.take().zip(settings) else { return Ok(None) };
        for warning in agent.warnings() {
            report::warning(warning);
        }

        Ok(Some(ReplicaAgent {
            name: self.name().into(),
            version: self.version().into(),
            description: self.manifest.metadata.description.clone().unwrap_or_default(),
            settings,
            key_variables: agent.key_variables().into_iter().map(Into::into).collect(),
            definition: agent.into_definition(env),
        }))
    }
}

fn cannot_run(problem: &str) -> String {
    format!("the agent cannot run, so only the bundle's tools are served: {problem}")
}

fn read_skills(reader: &mut Reader, folder: Option<&Path>) -> Vec<Skill> {
    let Some(folder) = folder else {
        if reader.root.join(DEFAULT_SKILLS).is_dir() {
            reader.ignored.push(format!("{MANIFEST}: the agent has no skills until `spec` has `skills: ./skills`"));
        }
        return Vec::new();
    };
    let found = reader.locate(folder).and_then(|found| {
        found.filter(|found| found.is_dir()).ok_or_else(|| format!("{} is not a folder", folder.display()))
    });
    let found = match found {
        Ok(found) => found,
        Err(problem) => {
            reader.ignored.push(format!("the agent has no skills: {problem}; correct `spec.skills`"));
            return Vec::new();
        }
    };

    let Skills { mut usable, replaced, broken, warnings, .. } = Skills::of_bundle(&found, reader.root);
    let root = reader.root;
    let in_bundle = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let mut leave_out = |path: &Path, cause: &str| {
        reader.ignored.push(format!("{} is not used: {cause}", in_bundle(path).display()));
    };
    for skill in &broken {
        leave_out(&skill.path, &skill.cause);
    }
    for skill in &replaced {
        leave_out(&skill.path, "another skill has its name");
    }
    for skill in usable.extract_if(.., |skill| skill.is_manual) {
        leave_out(&skill.path, "it has `disable-model-invocation`, and only the model loads skills here");
    }
    reader.ignored.extend(warnings);
    reader.files.extend(usable.iter().map(|skill| in_bundle(&skill.path)));
    usable
}
