//! Which model a chat uses: the one that the flags ask for, else the one that it had, else the default.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clotho_gateway_core::Session;
use clotho_shared::files::Stored;
use clotho_shared::profiles::{Profile, Profiles, Provider};
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::{ModelChoice, SessionOptions};
use clotho_shared::{Thinking, bail_usage};
use serde::{Deserialize, Serialize};

use super::{Model, SavedChat, saved};

const REMEDY: &str = "choose another with /model, --profile or --model";

/// It has a file beside the chat's, so that it can change during a turn, and before the first one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SavedModel {
    #[serde(flatten)]
    choice: ModelChoice,
    /// What `--thinking` asked for. Without it, the profile decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
}

impl Stored for SavedModel {
    const VERSION: u32 = 1;
}

pub(crate) struct ChatModel {
    pub model: Model,
    /// Why it is not the model that the chat had.
    pub warning: Option<String>,
    path: Option<PathBuf>,
    unsaved: Option<SavedModel>,
}

impl ChatModel {
    /// This blocks.
    pub(crate) fn resolve(session: &Session, chat: &str, flags: &SessionOptions) -> Result<Self> {
        let Some(home) = &session.gateway.home else {
            return Ok(Self { model: Model::require(session, flags)?, warning: None, path: None, unsaved: None });
        };
        let path = saved::model_path(home, chat)?;
        let profiles = Profiles::load(&home.profiles())?;
        let has_flag = flags.profile.is_some() || flags.model.is_some();
        let saved = match SavedModel::load(&path) {
            Ok(saved) => saved,
            Err(_) if has_flag => None,
            Err(error) => return Err(error).context(format!("this chat's model is not known ({REMEDY})")),
        };

        let thinking = flags.thinking.or(saved.as_ref().and_then(|saved| saved.thinking));
        let options = SessionOptions { thinking, ..flags.clone() };
        let (model, warning) = match &saved {
            _ if has_flag => replace(session, &profiles, saved.as_ref().map(|saved| &saved.choice), options)?,
            Some(saved) => resume(session, &profiles, &saved.choice, options)?,
            None => {
                infer(session, &profiles, SavedChat::find(home, chat)?.and_then(|chat| chat.last_model()), options)?
            }
        };

        let chosen = SavedModel { choice: choice_of(&model), thinking };
        let unsaved = (saved.as_ref() != Some(&chosen)).then_some(chosen);
        Ok(Self { model, warning, path: Some(path), unsaved })
    }

    /// The flags that `/model NAME` stands for.
    pub(crate) fn flags_for(name: &str, profiles: &Profiles, flags: SessionOptions) -> Result<SessionOptions> {
        if profiles.profiles.contains_key(name) {
            return Ok(SessionOptions { profile: Some(name.into()), model: None, ..flags });
        }

        if provider_in(name).is_none() {
            let hint = did_you_mean(name, profiles.profiles.keys().map(String::as_str));
            bail_usage!("there is no profile `{name}`{hint}; give a profile, or provider/model such as ollama/qwen3");
        }
        Ok(SessionOptions { model: Some(name.into()), ..flags })
    }

    pub(crate) fn choices(profiles: &Profiles) -> Vec<ModelChoice> {
        profiles.profiles.values().map(choice_in).collect()
    }

    pub(crate) fn choice(&self) -> ModelChoice {
        choice_of(&self.model)
    }

    /// Whether the chat could go to another address if it were resumed before this is saved. This blocks.
    pub(crate) fn changes_address(&self, session: &Session, chat: &str) -> bool {
        let resumed = || Self::resolve(session, chat, &SessionOptions::default());
        self.unsaved.is_some() && !resumed().is_ok_and(|resumed| resumed.model.base_url == self.model.base_url)
    }

    /// Makes it the model that the chat resumes with. This blocks.
    pub(crate) fn save(&self) -> Result<()> {
        match self.unsaved.as_ref().zip(self.path.as_ref()) {
            Some((chosen, path)) => chosen.save(path).context("this chat's model was not saved"),
            None => Ok(()),
        }
    }
}

/// The flags hold for every chat of their client, so a user may not expect them to move this one.
fn replace(
    session: &Session,
    profiles: &Profiles,
    saved: Option<&ModelChoice>,
    mut options: SessionOptions,
) -> Result<(Model, Option<String>)> {
    // Another model of the same provider keeps the chat's address and key.
    let provider = options.model.as_deref().and_then(provider_in);
    let own_profile = saved.and_then(|saved| profiles.named(saved.profile.as_ref()?).ok());
    let own_profile = own_profile.filter(|own| provider.is_none_or(|provider| provider == own.provider));
    options.profile = options.profile.or_else(|| own_profile?.name.clone());

    let model = Model::require(session, &options)?;
    let chosen = choice_of(&model);
    let replaced = saved.filter(|saved| **saved != chosen);
    Ok((model, replaced.map(|saved| format!("this chat was with {saved}, and {chosen} takes over"))))
}

/// It never falls back to the default, which could send a chat that was kept local to a hosted service.
fn resume(
    session: &Session,
    profiles: &Profiles,
    saved: &ModelChoice,
    mut options: SessionOptions,
) -> Result<(Model, Option<String>)> {
    let profile = saved.profile.as_ref().and_then(|name| profiles.profiles.get(name));
    let has_other_provider = profile.is_some_and(|profile| provider_in(&saved.model) != Some(profile.provider));

    options.profile = saved.profile.clone();
    options.model = (!has_other_provider).then(|| saved.model.clone());
    let model = Model::require(session, &options)
        .with_context(|| format!("this chat's model, {saved}, can no longer be used ({REMEDY})"))?;

    let warning = format!("this chat was with {saved}, but that profile now has {}, which takes over", model.label());
    Ok((model, has_other_provider.then_some(warning)))
}

/// Earlier releases and Python Clotho stored a model's name but not its address, so only a profile can supply that.
fn infer(
    session: &Session,
    profiles: &Profiles,
    last_model: Option<String>,
    options: SessionOptions,
) -> Result<(Model, Option<String>)> {
    let default = Model::require(session, &options);
    let Some(name) = last_model else { return Ok((default?, None)) };
    if default.as_ref().is_ok_and(|model| model.label() == name || model.name == name) {
        return Ok((default?, None));
    }

    let has_it = |profile: &&Profile| profile.model == name || choice_in(profile).model == name;
    if let Some(profile) = profiles.profiles.values().find(has_it) {
        return resume(session, profiles, &choice_in(profile), options);
    }

    let model = default?;
    let warning = format!("this chat was with {name}, which no profile has, so {} takes over", model.label());
    Ok((model, Some(warning)))
}

/// `None` unless it is `provider/model`.
fn provider_in(name: &str) -> Option<Provider> {
    let (provider, _) = name.split_once('/').filter(|(_, model)| !model.is_empty())?;
    Provider::try_from(provider.to_owned()).ok()
}

fn choice_of(model: &Model) -> ModelChoice {
    ModelChoice { model: model.label(), profile: model.profile.clone() }
}

fn choice_in(profile: &Profile) -> ModelChoice {
    ModelChoice { model: format!("{}/{}", profile.provider, profile.model), profile: profile.name.clone() }
}
