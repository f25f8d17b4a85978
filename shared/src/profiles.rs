//! `profiles.json`: the models that a person has set up.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::config::Document;
use crate::variables::{Environment, check_names_a_variable};
use crate::{Secret, bail_usage, files, text};

const KEYS: [&str; 6] = ["default", "profiles", "provider", "model", "context_window", "max_output_tokens"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Profiles {
    pub default: Option<String>,
    pub profiles: BTreeMap<String, Profile>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Why a profile cannot be used, by its name.
    #[serde(skip)]
    pub faults: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub provider: Provider,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Provider {
    Anthropic,
    Openai,
    #[value(alias = "google")]
    Gemini,
    Ollama,
}

impl Provider {
    /// The variables in which people usually keep this provider's key.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_API_KEY"],
            Self::Openai => &["OPENAI_API_KEY"],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Self::Ollama => &["OLLAMA_API_KEY"],
        }
    }

    pub fn default_model(self) -> &'static str {
        match self {
            Self::Anthropic => "claude-sonnet-5",
            Self::Openai => "gpt-5.6",
            Self::Gemini => "gemini-flash-latest",
            Self::Ollama => "qwen3",
        }
    }
}

impl TryFrom<String> for Provider {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_str(name.trim(), true)
            .map_err(|_| format!("unknown provider `{name}`; use anthropic, openai, gemini or ollama"))
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Profile {
    pub fn new(provider: Provider, model: impl Into<String>) -> Self {
        let model = model.into();
        Self {
            provider,
            model,
            base_url: None,
            api_key: None,
            api_key_env: None,
            context_window: None,
            max_output_tokens: None,
        }
    }
}

impl Profiles {
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?.unwrap_or_default();
        let document = Document::parse(path, &text)?;
        let (mut read, unknown) = document.read::<Self>()?;
        for path in unknown {
            let (owner, key) = path.rsplit_once('.').unwrap_or(("", &path));
            let name = owner.strip_prefix("profiles.");
            let at =
                |message| document.fault_at(&name.map_or(vec![key], |name| vec!["profiles", name, key]), message).0;
            match name.filter(|_| means_address_or_key(key)) {
                Some(name) => {
                    _ = read
                        .faults
                        .insert(name.into(), at(format!("unknown key `{key}`; use base_url, api_key or api_key_env")))
                }
                None => read
                    .warnings
                    .push(at(format!("the unknown key `{key}` is ignored{}", text::did_you_mean(key, KEYS)))),
            }
        }
        for (name, profile) in &read.profiles {
            if let Some(Err(fault)) =
                profile.api_key_env.as_ref().map(|given| check_names_a_variable("api_key_env", given))
            {
                read.faults.insert(name.clone(), document.fault_at(&["profiles", name, "api_key_env"], fault).0);
            }
        }
        Ok(read)
    }

    pub fn named(&self, name: &str) -> Result<&Profile> {
        match (self.profiles.get(name), self.faults.get(name)) {
            (_, Some(fault)) => bail_usage!("{fault}"),
            (Some(profile), None) => Ok(profile),
            (None, None) => {
                let hint = text::did_you_mean(name, self.profiles.keys().map(String::as_str));
                bail_usage!("there is no profile `{name}`{hint}; `clotho profiles` lists them")
            }
        }
    }

    /// The model that `--profile` and `--model` ask for, else the default profile, else the first
    /// provider whose usual key is set.
    pub fn choose(
        &self,
        profile: Option<&str>,
        model: Option<&str>,
        variables: &Environment,
    ) -> Result<Option<Profile>> {
        let only = self.profiles.keys().next().filter(|_| self.profiles.len() == 1);
        let name = profile.or(self.default.as_deref()).or(only.map(String::as_str));
        let chosen = name.map(|name| self.named(name).cloned()).transpose()?.or_else(|| {
            let has_key = |name: &&str| variables.get(name).is_some_and(|key| !key.is_empty());
            let hosted = [Provider::Anthropic, Provider::Openai, Provider::Gemini];
            let provider = hosted.into_iter().find(|provider| provider.key_variables().iter().any(has_key))?;
            Some(Profile::new(provider, provider.default_model()))
        });
        let Some(model) = model else { return Ok(chosen) };
        let named =
            model.split_once('/').and_then(|(provider, model)| Some((Provider::from_str(provider, true).ok()?, model)));
        let (base, model) = match (named, chosen) {
            // A profile of the same provider lends its address and key.
            (Some((provider, model)), chosen) => {
                let is_its = |profile: &Profile| profile.provider == provider;
                let other = || {
                    self.profiles.iter().find(|(_, profile)| is_its(profile)).map(|(name, _)| self.named(name).cloned())
                };
                let same = chosen.filter(is_its).map(Ok).or_else(other).transpose()?;
                (same.unwrap_or_else(|| Profile::new(provider, model)), model)
            }
            (None, Some(chosen)) => (chosen, model),
            (None, None) => bail_usage!("write the model as provider/model, such as ollama/{model}"),
        };
        Ok(Some(Profile { model: model.into(), ..base }))
    }

    /// Every variable that may hold a model's key. No server inherits these.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let usual = Provider::value_variants().iter().flat_map(|provider| provider.key_variables().iter().copied());
        usual.chain(self.profiles.values().filter_map(|profile| profile.api_key_env.as_deref()))
    }
}

/// If such a key were ignored, the chat or another key would go to the wrong service.
fn means_address_or_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-'], "");
    ["url", "base", "host", "endpoint", "apikey", "keyenv"].iter().any(|word| key.contains(word)) || key == "key"
}
