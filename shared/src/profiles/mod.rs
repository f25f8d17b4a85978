//! `profiles.json`: the models that the user has set up.

mod price;
mod thinking;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::price::Price;
pub use self::thinking::Thinking;
use crate::config::Document;
use crate::variables::{Environment, check_names_a_variable};
use crate::{Secret, bail_usage, files, text};

const KEYS: &[&str] =
    &["default", "profiles", "provider", "model", "context_window", "max_output_tokens", "price", "thinking"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Profiles {
    pub default: Option<String>,
    pub profiles: BTreeMap<String, Profile>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Why a profile cannot be used, by its name.
    #[serde(skip)]
    pub errors: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// Its key in the file.
    #[serde(skip)]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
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

    /// The variable that gives another address than the provider's own.
    pub fn address_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Openai => "OPENAI_BASE_URL",
            Self::Gemini => "GOOGLE_GEMINI_BASE_URL",
            Self::Ollama => "OLLAMA_HOST",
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
    /// The model's address, if it is not the provider's own.
    pub fn address<'a>(&'a self, variables: &'a Environment) -> Option<&'a str> {
        let configured = self.base_url.as_deref().filter(|url| !url.trim().is_empty());
        configured.or_else(|| variables.get(self.provider.address_variable()))
    }

    /// The variables in which its key is looked for, in order.
    pub fn key_variables(&self) -> Vec<&str> {
        self.api_key_env.as_deref().map_or_else(|| self.provider.key_variables().to_vec(), |name| vec![name])
    }

    /// A local model, or one at another address, may do without a key.
    pub fn needs_key(&self, variables: &Environment) -> bool {
        self.api_key_env.is_some() || (self.address(variables).is_none() && self.provider != Provider::Ollama)
    }

    /// The variable to set, if it needs a key and has none.
    pub fn missing_key(&self, variables: &Environment) -> Option<&str> {
        let names = self.key_variables();
        let has_key = self.api_key.as_ref().is_some_and(|key| !key.expose().is_empty())
            || names.iter().any(|name| variables.get(name).is_some());
        names.first().copied().filter(|_| self.needs_key(variables) && !has_key)
    }

    pub fn new(provider: Provider, model: impl Into<String>) -> Self {
        let model = model.into();
        Self {
            name: None,
            price: None,
            provider,
            model,
            base_url: None,
            api_key: None,
            api_key_env: None,
            context_window: None,
            max_output_tokens: None,
            thinking: None,
        }
    }
}

impl Profiles {
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?.unwrap_or_default();
        let document = Document::parse(path, &text)?;
        let (mut loaded, unknown) = document.read::<Self>()?;
        for key_path in unknown {
            loaded.report_unknown_key(&document, &key_path);
        }

        for (name, profile) in &mut loaded.profiles {
            profile.name = Some(name.clone());
            if let Some(variable) = &profile.api_key_env
                && let Err(message) = check_names_a_variable("api_key_env", variable)
            {
                let error = document.error_at(&["profiles", name, "api_key_env"], message);
                loaded.errors.insert(name.clone(), error.0);
            }
        }
        Ok(loaded)
    }

    fn report_unknown_key(&mut self, document: &Document, key_path: &str) {
        let (parent, key) = key_path.rsplit_once('.').unwrap_or(("", key_path));
        let profile = parent.strip_prefix("profiles.");
        let keys = match profile {
            Some(name) => vec!["profiles", name, key],
            None => vec![key],
        };

        if let Some(name) = profile
            && means_address_or_key(key)
        {
            let message = format!("unknown key `{key}`; use base_url, api_key or api_key_env");
            self.errors.insert(name.into(), document.error_at(&keys, message).0);
        } else {
            let message =
                format!("the unknown key `{key}` is ignored{}", text::did_you_mean(key, KEYS.iter().copied()));
            self.warnings.push(document.error_at(&keys, message).0);
        }
    }

    pub fn named(&self, name: &str) -> Result<&Profile> {
        if let Some(error) = self.errors.get(name) {
            bail_usage!("{error}");
        }
        let Some(profile) = self.profiles.get(name) else {
            let hint = text::did_you_mean(name, self.profiles.keys().map(String::as_str));
            bail_usage!("there is no profile `{name}`{hint}; `clotho profile list` lists them");
        };
        Ok(profile)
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
        let chosen = match name {
            Some(name) => Some(self.named(name)?.clone()),
            None => profile_from_variables(variables),
        };
        let Some(model) = model else { return Ok(chosen) };

        if let Some((provider, model)) = model.split_once('/')
            && let Ok(provider) = Provider::from_str(provider, true)
        {
            // A profile of the same provider supplies the address and the key.
            let base = match chosen {
                Some(chosen) if chosen.provider == provider => chosen,
                _ => self.first_of(provider)?.unwrap_or_else(|| Profile::new(provider, model)),
            };
            return Ok(Some(self.with_model(base, model)));
        }
        let Some(base) = chosen else { bail_usage!("write the model as provider/model, such as ollama/{model}") };
        Ok(Some(self.with_model(base, model)))
    }

    /// A price is for one model at one address, so another model has one only if a profile names it there.
    fn with_model(&self, base: Profile, model: &str) -> Profile {
        let is_same = |other: &&Profile| {
            other.provider == base.provider && other.base_url == base.base_url && other.model == model
        };
        let price = [&base].into_iter().chain(self.profiles.values()).find(is_same).and_then(|other| other.price);
        Profile { model: model.into(), price, ..base }
    }

    fn first_of(&self, provider: Provider) -> Result<Option<Profile>> {
        match self.profiles.iter().find(|(_, profile)| profile.provider == provider) {
            Some((name, _)) => Ok(Some(self.named(name)?.clone())),
            None => Ok(None),
        }
    }

    /// Every variable that may hold a model's key. No server inherits these.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let usual = Provider::value_variants().iter().flat_map(|provider| provider.key_variables().iter().copied());
        usual.chain(self.profiles.values().filter_map(|profile| profile.api_key_env.as_deref()))
    }
}

/// The default model of the first hosted provider whose usual key is set.
fn profile_from_variables(variables: &Environment) -> Option<Profile> {
    let has_key = |name: &&str| variables.get(name).is_some_and(|key| !key.is_empty());
    let hosted = [Provider::Anthropic, Provider::Openai, Provider::Gemini];
    let provider = hosted.into_iter().find(|provider| provider.key_variables().iter().any(has_key))?;
    Some(Profile::new(provider, provider.default_model()))
}

/// If such a key were ignored, the chat or another key would go to the wrong service.
fn means_address_or_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-'], "");
    ["url", "base", "host", "endpoint", "apikey", "keyenv"].iter().any(|word| key.contains(word)) || key == "key"
}
