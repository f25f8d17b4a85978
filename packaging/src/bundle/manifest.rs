//! `manifest.yaml`. Only the keys that clotho acts on are read; the file itself is what gets packed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clotho_shared::bundle::TOKEN_VARIABLE;
use clotho_shared::config::{Sandbox, ServerEntry, Transport};
use clotho_shared::variables::{Environment, is_credential_name};
use clotho_shared::yaml::{self, Spanned};
use clotho_shared::{Secret, Selector, UsageError, files};
use serde::Deserialize;
use serde_json::Value;

use super::agent::{Agent, SETTING_VARIABLES};
use super::letter_case;
use super::oauth::{ACCESS_VARIABLES, OAUTH_VARIABLE};

pub(super) const MANIFEST: &str = "manifest.yaml";

pub(super) type Text = Spanned<String>;

/// A folder with a manifest that is well formed.
pub(crate) struct Bundle {
    pub(crate) root: PathBuf,
    pub(super) path: PathBuf,
    pub(super) manifest: Manifest<Value>,
    pub(super) tools: Tools,
    /// The file that `tools` is in: the manifest, unless that names a folder.
    pub(super) tools_path: PathBuf,
    pub(super) agent: Option<Agent>,
    /// About the keys that are not used because of their letter case.
    pub(super) case_warnings: Vec<String>,
}

/// What a bundle's variables are wanted for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Serving { needs_token: bool },
    Deploying,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest<T> {
    pub(super) api_version: Text,
    pub(super) kind: Text,
    pub(super) metadata: Metadata,
    pub(super) spec: Spec<T>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) name: Text,
    pub(super) version: Text,
    pub(super) description: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Spec<T> {
    tools: Option<T>,
    #[serde(default)]
    pub(super) env: Vec<Variable>,
    #[serde(default)]
    pub(super) runtime: Runtime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Tools {
    pub(super) mcp_servers: Vec<Server>,
    pub(super) host_dependencies: Vec<Text>,
}

#[derive(Deserialize)]
pub(super) struct Server {
    pub(super) name: Text,
    transport: Option<Transport>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    tool_filter: Option<Vec<Selector>>,
    timeout: Option<f64>,
    sandbox: Option<Sandbox>,
    pub(super) source: Option<Text>,
    pub(super) entry_point: Option<Text>,
}

#[derive(Deserialize)]
pub(super) struct Variable {
    pub(super) name: Text,
    description: Option<String>,
    required: Option<bool>,
    pub(super) default: Option<Secret>,
    #[serde(default)]
    pub(super) secret: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Runtime {
    pub(super) framework: Option<Text>,
    pub(super) dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub(super) name: Text,
    #[serde(rename = "type", default)]
    pub(super) kind: DependencyKind,
    pub(super) version: Option<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DependencyKind {
    #[default]
    Apt,
    AptNodesource,
    AptGh,
    Pip,
    NpmGlobal,
}

impl Bundle {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        if folder.is_file() {
            bail!(UsageError(format!("{} is a file; name the folder that has the {MANIFEST}", folder.display())));
        }

        let root = std::path::absolute(folder)?;
        let path = root.join(MANIFEST);
        let missing =
            || UsageError(format!("there is no {}; run this in a bundle's folder, or name one", path.display()));
        let text = files::read_text(&path)?.ok_or_else(missing)?;
        let manifest: Manifest<Value> = yaml::parse(&path, &text)?;
        let mut case_warnings = letter_case::warnings(&path, &text);
        let (tools, tools_path) = match &manifest.spec.tools {
            Some(Value::String(folder)) => {
                let file = root.join(folder).join("config.yaml");
                let tools = match files::read_text(&file)? {
                    Some(text) => {
                        case_warnings.extend(letter_case::warnings(&file, &text));
                        Some(yaml::parse(&file, &text)?)
                    }
                    None => None,
                };
                (tools, file)
            }
            // The file is parsed again, because only a typed parse keeps the location of each value.
            _ => (yaml::parse::<Manifest<Tools>>(&path, &text)?.spec.tools, path.clone()),
        };

        let agent = Agent::read(&root, &text);
        let bundle = Self { manifest, tools: tools.unwrap_or_default(), root, path, tools_path, agent, case_warnings };
        bundle.check_syntax()?;
        Ok(bundle)
    }

    pub(crate) fn name(&self) -> &str {
        &self.manifest.metadata.name.value
    }

    pub(crate) fn version(&self) -> &str {
        &self.manifest.metadata.version.value
    }

    /// The name and version as an image reference. A tag cannot have a `+` in it.
    pub(crate) fn tagged_name(&self) -> String {
        format!("{}:{}", self.name(), self.version().replace('+', "_"))
    }

    pub(super) fn archive_name(&self) -> String {
        format!("{}-{}.zil", self.name(), self.version())
    }

    /// Each name with its version. `host_dependencies` are Debian's packages, and `nodejs` brings npm.
    pub(crate) fn dependencies(&self, kind: DependencyKind) -> Vec<(&str, Option<&str>)> {
        let mut packages = Vec::new();
        if kind == DependencyKind::Apt {
            for name in &self.tools.host_dependencies {
                packages.push((name.value.as_str(), None));
                if name.value == "nodejs" {
                    packages.push(("npm", None));
                }
            }
        }

        for dependency in &self.manifest.spec.runtime.dependencies {
            if dependency.kind == kind {
                let version = dependency.version.as_ref().map(|version| version.value.as_str());
                packages.push((dependency.name.value.as_str(), version));
            }
        }
        packages
    }

    /// Whether a server's command starts with one of these.
    pub(crate) fn runs(&self, programs: &[&str]) -> bool {
        self.tools.mcp_servers.iter().any(|server| programs.iter().any(|program| server.program().starts_with(program)))
    }

    /// Every variable that is declared or used, and the token's.
    pub(crate) fn variable_names(&self) -> BTreeSet<String> {
        let declared = self.manifest.spec.env.iter().map(|variable| variable.name.value.clone());
        let used = self.tools.mcp_servers.iter().flat_map(Server::variables);
        let model_key = self.model_key_variables().into_iter().take(1);
        declared.chain(used).chain(model_key.chain([TOKEN_VARIABLE]).map(Into::into)).collect()
    }

    /// The variables that the agent reads if they are set.
    pub(crate) fn agent_variable_names(&self) -> Vec<&str> {
        self.agent.as_ref().map(Agent::variable_names).unwrap_or_default()
    }

    pub(super) fn model_key_variables(&self) -> Vec<&str> {
        self.agent.as_ref().map(Agent::key_variables).unwrap_or_default()
    }

    /// A variable that is not declared could hold anything, so it counts as a secret.
    pub(crate) fn is_secret(&self, name: &str) -> bool {
        if ACCESS_VARIABLES.contains(&name) || SETTING_VARIABLES.contains(&name) {
            return false;
        }
        self.model_key_variables().contains(&name)
            || self.declaration(name).is_none_or(|variable| variable.secret || is_credential_name(name))
    }

    /// Whether a variable holds the model's key, and no server asks for it.
    fn is_only_for_model(&self, name: &str) -> bool {
        self.model_key_variables().contains(&name) && !self.tools.mcp_servers.iter().any(|server| server.uses(name))
    }

    pub(super) fn declaration(&self, name: &str) -> Option<&Variable> {
        self.manifest.spec.env.iter().find(|variable| variable.name.value == name)
    }

    /// Fills in defaults, or names every required variable that has no value.
    pub(crate) fn complete_variables(&self, env: &mut Environment, purpose: Purpose) -> Result<()> {
        let (needs_token, remedy) = match purpose {
            Purpose::Serving { needs_token } => (needs_token, "export them, or put them in .env.local"),
            Purpose::Deploying => (true, "put them in the --env-file"),
        };
        // The tools work without the model's key. A deployment without it would replace an agent that works.
        let can_do_without = |name: &str| matches!(purpose, Purpose::Serving { .. }) && self.is_only_for_model(name);
        let is_unset = |env: &Environment, name: &str| env.get(name).is_none_or(|value| value.trim().is_empty());
        let has_oauth = !is_unset(env, OAUTH_VARIABLE);
        let mut missing = Vec::new();
        for Variable { name, description, required, default, .. } in &self.manifest.spec.env {
            // A token from the manifest would be a way around the login.
            if !is_unset(env, &name.value) || (has_oauth && name.value == TOKEN_VARIABLE) {
                continue;
            }
            if let Some(default) = default {
                env.set(&name.value, default.expose());
            } else if *required == Some(false) || can_do_without(&name.value) {
                env.set(&name.value, "");
            } else if let Some(description) = description {
                missing.push(format!("{} ({description})", name.value));
            } else {
                missing.push(name.value.clone());
            }
        }

        if needs_token && !has_oauth && is_unset(env, TOKEN_VARIABLE) {
            missing.push(format!("{TOKEN_VARIABLE} (the bearer token that clients must send) or {OAUTH_VARIABLE}"));
        }
        if !missing.is_empty() {
            bail!(UsageError(format!("these variables are not set: {}; {remedy}", missing.join(", "))));
        }
        Ok(())
    }
}

impl Server {
    pub(super) fn entry(&self) -> ServerEntry {
        ServerEntry {
            transport: self.transport,
            command: self.command.clone(),
            args: self.args.clone(),
            url: self.url.clone(),
            headers: self.headers.clone(),
            env: self.env.clone(),
            // To Zil, an empty filter is none.
            tool_filter: self.tool_filter.clone().filter(|filter| !filter.is_empty()),
            timeout: self.timeout.or(Some(10.0)),
            sandbox: self.sandbox.clone(),
            ..ServerEntry::default()
        }
    }

    pub(super) fn program(&self) -> &str {
        self.command.as_deref().and_then(|command| command.split_whitespace().next()).unwrap_or_default()
    }

    /// Where its source is in an archive.
    pub(super) fn packed_folder(&self) -> PathBuf {
        Path::new("tools").join(&self.name.value)
    }

    pub(super) fn uses(&self, variable: &str) -> bool {
        self.entry().variables().iter().any(|name| name == variable)
    }

    /// The variables that it names in braces. A bare `$word` may be just a word.
    pub(super) fn variables(&self) -> Vec<String> {
        let entry = self.entry();
        let written = entry.to_json().to_string();
        let mut names = entry.variables();
        names.retain(|name| ["{", "{env:"].iter().any(|opening| written.contains(&format!("${opening}{name}"))));
        names.retain(|name| !["workspaceFolder", "userHome"].contains(&name.as_str()));
        names
    }
}
