//! `adapters/llm.yaml`: the agent's model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clotho_shared::bundle_agent::AgentModel;
use clotho_shared::profiles::{Profile, Provider};
use clotho_shared::variables::{Environment, check_names_a_variable};
use clotho_shared::yaml::{self, error_at};
use serde::Deserialize;
use serde_json::Value;

use super::reader::Reader;
use super::spec::AgentSpec;
use crate::bundle::manifest::Text;

/// The window also bounds a session's memory, so a model's larger one is used only if the adapter asks for it.
const DEFAULT_WINDOW: u32 = 128_000;
const KEYS: [&str; 7] = ["provider", "model", "base_url", "api_base", "context_window", "auth", "parameters"];
const PARAMETERS: [&str; 4] = ["temperature", "top_p", "max_tokens", "max_output_tokens"];

pub(super) struct Adapter {
    path: PathBuf,
    pub(super) model: AgentModel,
}

#[derive(Deserialize)]
struct AdapterFile {
    provider: Text,
    model: Option<String>,
    #[serde(alias = "api_base")]
    base_url: Option<String>,
    context_window: Option<u32>,
    auth: Option<Auth>,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
struct Auth {
    env_var: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(alias = "max_output_tokens")]
    max_tokens: Option<u32>,
}

impl Adapter {
    pub(super) fn read(reader: &mut Reader, spec: &AgentSpec) -> Result<Self, String> {
        let path = spec.adapter();
        let missing = || format!("there is no {}; add one with a `provider` and a `model`", path.display());
        let text = reader.text(&path)?.ok_or_else(missing)?;
        report_other_keys(reader, &path, &text);
        let file: Option<AdapterFile> = yaml::parse(&path, &text).map_err(|error| error.0)?;
        let file = file.ok_or_else(|| format!("{} is empty; give it a `provider` and a `model`", path.display()))?;

        let provider = Provider::try_from(file.provider.value.clone()).map_err(|problem| {
            let remedy = "for a service that is compatible with OpenAI's, use openai with a `base_url`";
            error_at(&path, &file.provider, format!("{problem}; {remedy}"))
        })?;
        let name = file.model.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("{} names no `model`", path.display()))?;
        if name.contains("${") {
            return Err(format!("{}: variables are not expanded in `model`; write its name", path.display()));
        }
        if file.base_url.as_ref().is_some_and(|url| url.contains("${")) {
            let (path, variable) = (path.display(), provider.address_variable());
            return Err(format!("{path}: variables are not expanded in `base_url`; leave it out, and set {variable}"));
        }
        let key_variable = file.auth.and_then(|auth| auth.env_var);
        if let Some(variable) = &key_variable
            && check_names_a_variable("env_var", &variable.value).is_err()
        {
            return Err(error_at(&path, variable, "`env_var` takes the name of the variable that holds the key"));
        }

        let Parameters { temperature, top_p, max_tokens } = file.parameters.unwrap_or_default();
        let profile = Profile {
            base_url: file.base_url.filter(|url| !url.trim().is_empty()),
            api_key_env: key_variable.map(|variable| variable.value),
            context_window: file.context_window.or((provider != Provider::Ollama).then_some(DEFAULT_WINDOW)),
            max_output_tokens: max_tokens,
            thinking: spec.thinking(),
            ..Profile::new(provider, name)
        };
        Ok(Self { path, model: AgentModel { profile, temperature, top_p } })
    }

    pub(super) fn key_variables(&self) -> Vec<&str> {
        self.model.profile.key_variables()
    }

    /// The variable that can move the model elsewhere, unless the file gives its address.
    pub(super) fn address_variable(&self) -> Option<&'static str> {
        let profile = &self.model.profile;
        profile.base_url.is_none().then(|| profile.provider.address_variable())
    }

    /// The key's and the address's variables, where they have a value.
    pub(super) fn variables(&self, env: &Environment) -> Environment {
        let names = self.key_variables().into_iter().chain(self.address_variable());
        names.filter_map(|name| Some((name, env.get(name)?))).filter(|(_, value)| !value.trim().is_empty()).collect()
    }

    pub(super) fn check_key(&self, env: &Environment) -> Result<(), String> {
        let variables = self.variables(env);
        let names = self.key_variables();
        let has_key = names.iter().any(|name| variables.get(name).is_some());
        if has_key || !self.model.profile.needs_key(&variables) {
            return Ok(());
        }
        Err(format!("the model's key is missing; set {}", names.join(" or ")))
    }

    pub(super) fn address_risk(&self) -> Option<String> {
        self.model.profile.base_url.as_ref()?;
        Some(format!("{}: the model's key and every message go to its `base_url`; check it", self.path.display()))
    }
}

/// A file that is not a mapping is left to the typed parse, which says what is wrong with it.
fn report_other_keys(reader: &mut Reader, path: &Path, text: &str) {
    let Ok(file) = yaml::parse::<BTreeMap<String, Value>>(path, text) else { return };
    let inside = |section: &'static str, known: &'static [&str]| {
        let members = file.get(section).and_then(Value::as_object).into_iter().flatten();
        members
            .filter(|(key, _)| !known.contains(&key.as_str()))
            .map(move |(key, value)| (format!("{section}.{key}"), value))
    };
    let at_top = file.iter().filter(|(key, _)| !KEYS.contains(&key.as_str())).map(|(key, value)| (key.clone(), value));

    let path = path.display();
    for (key, value) in at_top.chain(inside("auth", &["env_var"])).chain(inside("parameters", &PARAMETERS)) {
        let is_literal = value.as_str().is_some_and(|text| !text.is_empty() && !text.starts_with('$'));
        if key.ends_with("api_key") && is_literal {
            reader.risks.push(format!(
                "{path}: `{key}` is not used, and anyone who gets the bundle can read it; remove it, and name the key's \
                 variable in `auth.env_var`"
            ));
        } else {
            reader.ignored.push(format!("{path}: `{key}` is not used"));
        }
    }
}
