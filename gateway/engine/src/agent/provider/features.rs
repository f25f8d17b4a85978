//! The parts of a request that it can do without, and which of them each model has refused.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::agent::{Entry, Model, TurnWarning};

const MAX_REMEMBERED_MODELS: usize = 256;

/// By the digest of a model's address, name and key. It saves each turn a request that is bound to fail.
static REFUSED: Mutex<BTreeMap<[u8; 32], Features>> = Mutex::new(BTreeMap::new());

pub(super) type Features = BTreeSet<Feature>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Feature {
    /// The signed or encrypted thinking of earlier answers.
    EarlierThinking,
    TopP,
    Temperature,
    ReasoningSummary,
    EncryptedReasoning,
    /// Where an API has two ways to say how much to think, the one that the model's name suggests.
    UsualThinkingForm,
    /// The user's level of thinking.
    Thinking,
    /// `stream_options`, which asks for token counts.
    StreamOptions,
    /// `max_tokens`, rather than `max_completion_tokens`.
    MaxTokensField,
    /// Our default for the longest answer, where the API requires a number.
    LongAnswers,
    /// The fields that the server itself attached to its answers.
    AttachedFields,
    /// An answer without its thinking, such as another model's.
    AnswersWithoutReasoning,
    ConsecutiveUserMessages,
    UserMessageAfterResult,
    Images,
}

impl Feature {
    /// In the order in which they are given up.
    pub(super) const ALL: [Self; 15] = [
        Self::AnswersWithoutReasoning,
        Self::EarlierThinking,
        Self::TopP,
        Self::Temperature,
        Self::EncryptedReasoning,
        Self::ReasoningSummary,
        Self::StreamOptions,
        Self::MaxTokensField,
        Self::UsualThinkingForm,
        Self::Thinking,
        Self::LongAnswers,
        Self::ConsecutiveUserMessages,
        Self::UserMessageAfterResult,
        Self::Images,
        Self::AttachedFields,
    ];

    pub(super) fn is_named_in(self, lowercase_error: &str, entries: &[Entry]) -> bool {
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase_error.contains(phrase));
        let phrases: &[&str] = match self {
            Self::AnswersWithoutReasoning => {
                &["must be passed back", "reasoning_content is missing", "missing `reasoning_content"]
            }
            Self::EarlierThinking => {
                &["signature", "`thinking`", "thinking block", "invalid_encrypted_content", "item with id"]
            }
            Self::TopP => &["top_p", " topp"],
            Self::Temperature => &["temperature"],
            Self::EncryptedReasoning => {
                &["param=include", "'include'", "reasoning.encrypted_content", "encrypted content is"]
            }
            // The level is set in the same object.
            Self::ReasoningSummary if mentions(&["effort", "level", "budget"]) => &[],
            Self::ReasoningSummary => {
                &["param=reasoning", "'reasoning", "reasoning.summary", "reasoning summar", "thinking", "thoughts"]
            }
            Self::UsualThinkingForm => {
                &["adaptive", "thinking.type", "output_config", "thinking level", "thinking_level", "think value"]
            }
            Self::Thinking => &["think", "effort", "budget", "param=reasoning", "'reasoning'"],
            Self::StreamOptions => &["stream_options", "include_usage"],
            Self::MaxTokensField => &["max_completion_tokens"],
            Self::LongAnswers => &["max_tokens"],
            Self::ConsecutiveUserMessages => &["alternate", "successive user"],
            Self::UserMessageAfterResult => &["after role 'tool'"],
            Self::Images => &["image", " vision", "multimodal"],
            Self::AttachedFields if attached_names(entries).any(|name| lowercase_error.contains(name)) => {
                &["unsupported", "not permitted", "not allowed", "unknown", "unrecognized", "unexpected", "forbidden"]
            }
            Self::AttachedFields => &[],
        };
        mentions(phrases)
    }

    /// The user is told when something of their own is left out.
    pub(super) fn warning(self) -> Option<TurnWarning<'static>> {
        match self {
            Self::Images => Some(TurnWarning::ImageRefused),
            Self::Temperature => Some(TurnWarning::SettingRefused("temperature")),
            Self::TopP => Some(TurnWarning::SettingRefused("top_p")),
            Self::Thinking => Some(TurnWarning::SettingRefused("thinking")),
            _ => None,
        }
    }

    /// Whether a refusal says something of the model. The others depend on the chat, or on the user's settings.
    fn is_lasting(self) -> bool {
        !matches!(
            self,
            Self::EarlierThinking | Self::TopP | Self::Temperature | Self::Thinking | Self::LongAnswers | Self::Images
        )
    }
}

/// The names of the fields that a Chat Completions server attached to its answers, or to their calls.
fn attached_names(entries: &[Entry]) -> impl Iterator<Item = &str> {
    let raw_answers = entries.iter().filter_map(|entry| match entry {
        Entry::Assistant(answer) => answer.raw.as_ref(),
        _ => None,
    });
    let objects =
        raw_answers.flat_map(|raw| raw.content["tool_calls"].as_array().into_iter().flatten().chain([&raw.content]));
    objects.filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str)
}

pub(super) fn recall(model: &Model) -> Features {
    REFUSED.lock().get(&key_of(model)).cloned().unwrap_or_default()
}

pub(super) fn remember(model: &Model, refused: &Features) {
    let mut lasting: Features = refused.iter().copied().filter(|feature| feature.is_lasting()).collect();
    // Both forms were refused, so the cause may have been the level.
    if refused.contains(&Feature::Thinking) {
        lasting.remove(&Feature::UsualThinkingForm);
    }

    let key = key_of(model);
    let mut models = REFUSED.lock();
    models.remove(&key);
    if !lasting.is_empty() {
        if models.len() == MAX_REMEMBERED_MODELS {
            models.pop_first();
        }
        models.insert(key, lasting);
    }
}

/// What a model takes can depend on the account, so the key is a part of it.
fn key_of(model: &Model) -> [u8; 32] {
    let api_key = model.key.as_ref().map_or("", |key| key.expose());
    Sha256::digest(format!("{} {:?} {} {api_key}", model.base_url, model.api, model.name)).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Limit: What models have refused
    #[test]
    fn one_model_is_forgotten_for_each_past_the_limit() {
        let model = |number: usize| {
            let profile = json!({"provider": "ollama", "model": format!("m{number}"), "base_url": "127.0.0.1:9"});
            Model::from_profile(serde_json::from_value(profile).unwrap(), &Default::default()).unwrap()
        };
        let refused = Features::from([Feature::StreamOptions]);
        let count_remembered = || (0..=256).filter(|number| recall(&model(*number)) == refused).count();

        for number in 0..256 {
            remember(&model(number), &refused);
        }
        assert_eq!(count_remembered(), 256);

        remember(&model(256), &refused);
        assert_eq!((count_remembered(), recall(&model(256))), (256, refused.clone()));
    }
}
