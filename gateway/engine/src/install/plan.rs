//! What every format is turned into: what will run, and the settings that go into it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clotho_shared::config::Transport;
use clotho_shared::variables::literal;
use clotho_shared::wire::{About, ServerLaunch, Setting};
use serde::{Deserialize, Serialize};

use super::mcpb::Bundle;

/// Each setting's values as they are written in an entry: [`literal`] text, or `${NAME}` for a stored secret.
pub(super) type Written = BTreeMap<String, Vec<String>>;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) about: About,
    pub(super) package: PackageId,
    pub(super) target: Target,
    pub(super) settings: Vec<Setting>,
    /// Set if the registry marks it as deprecated: nothing, or a colon and the reason.
    pub(super) deprecation: Option<String>,
    pub(super) warnings: Vec<String>,
    pub(super) bundle: Option<Bundle>,
}

/// Which of a server's packages or addresses is used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PackageId {
    /// A `registryType`, or [`PackageId::REMOTE`].
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) identifier: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<String>,
}

impl PackageId {
    pub(super) const REMOTE: &str = "remote";
}

/// A variable or a header is left out while a setting in it has no value.
#[derive(Debug)]
pub(super) enum Target {
    Local { command: Template, args: Vec<Argument>, env: BTreeMap<String, Template>, cwd: Option<String> },
    Remote { transport: Transport, url: Template, headers: BTreeMap<String, Template> },
}

#[derive(Debug)]
pub(super) enum Argument {
    /// Left out together while a setting in them has no value, and repeated for each value of one that has several.
    Words(Vec<Template>),
    /// Always given. A setting in it that has no value is empty.
    Value(Template),
    /// Given when its setting is `true`.
    Flag { word: String, setting: String },
    /// `-e NAME`, given only when `env` has that variable. Otherwise the container would get the user's own.
    ContainerVariable(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Template(pub(super) Vec<Piece>);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Piece {
    /// The publisher's text. Nothing in it is ever expanded.
    Text(String),
    Setting(String),
}

impl Plan {
    /// What the user should know whether or not anything is installed.
    pub(super) fn status(&self) -> Vec<String> {
        self.deprecation.iter().map(|reason| format!("{} is deprecated{reason}", self.about.name)).collect()
    }

    /// The settings that must be asked for.
    pub(super) fn missing(&self, has_value: impl Fn(&str) -> bool) -> Vec<Setting> {
        let needs_value = |setting: &&Setting| setting.is_required && setting.default.is_empty();
        self.settings.iter().filter(needs_value).filter(|setting| !has_value(&setting.key)).cloned().collect()
    }

    /// The same as [`Self::fill`], with `<KEY>` for each setting that is missing.
    pub(super) fn preview(&self, given: &Written) -> Result<ServerLaunch> {
        let mut values = given.clone();
        for Setting { key, .. } in self.missing(|key| given.contains_key(key)) {
            values.insert(key.clone(), vec![format!("<{key}>")]);
        }
        self.fill(&values)
    }

    pub(super) fn has_setting(&self, key: &str) -> bool {
        self.settings.iter().any(|setting| setting.key == key)
    }

    pub(super) fn is_in_arguments(&self, key: &str) -> bool {
        let Target::Local { args, .. } = &self.target else { return false };
        args.iter().any(|argument| match argument {
            Argument::Words(words) => words.iter().any(|word| word.settings().any(|used| used == key)),
            Argument::Value(word) => word.settings().any(|used| used == key),
            Argument::Flag { .. } | Argument::ContainerVariable(_) => false,
        })
    }

    /// A setting that is not among `given` takes its default.
    pub(super) fn fill(&self, given: &Written) -> Result<ServerLaunch> {
        let mut values = given.clone();
        for setting in &self.settings {
            let default = || setting.default.iter().map(|value| literal(value)).collect();
            values.entry(setting.key.clone()).or_insert_with(default);
        }
        let fill_each = |templates: &BTreeMap<String, Template>| -> BTreeMap<String, String> {
            templates.iter().filter_map(|(name, template)| Some((name.clone(), template.fill(&values)?))).collect()
        };

        Ok(match &self.target {
            Target::Local { command, args, env, cwd } => {
                let env = fill_each(env);
                ServerLaunch {
                    command: Some(command.fill(&values).context("its command needs a setting that has no value")?),
                    args: args.iter().flat_map(|argument| argument.fill(&values, &env)).collect(),
                    env,
                    cwd: cwd.as_deref().map(literal),
                    ..ServerLaunch::default()
                }
            }
            Target::Remote { transport, url, headers } => ServerLaunch {
                transport: Some(*transport),
                url: Some(url.fill(&values).context("its address needs a setting that has no value")?),
                headers: fill_each(headers),
                ..ServerLaunch::default()
            },
        })
    }
}

impl Argument {
    pub(super) fn text(word: impl Into<String>) -> Self {
        Self::Words(vec![Template::text(word)])
    }

    fn fill(&self, values: &Written, env: &BTreeMap<String, String>) -> Vec<String> {
        match self {
            Self::Words(words) => {
                let counts = words.iter().flat_map(Template::settings).filter_map(|key| values.get(key)).map(Vec::len);
                let repetition = |index: usize| -> Option<Vec<String>> {
                    let value_of = |key: &str| values.get(key).and_then(|all| all.get(index).or(all.last())).cloned();
                    words.iter().map(|word| word.fill_with(value_of)).collect()
                };
                (0..counts.max().unwrap_or(1)).filter_map(repetition).flatten().collect()
            }
            Self::Value(word) => {
                let value_of = |key: &str| Some(values.get(key).map(|all| all.join(",")).unwrap_or_default());
                word.fill_with(value_of).into_iter().collect()
            }
            Self::Flag { word, setting } if values.get(setting).is_some_and(|value| *value == ["true"]) => {
                vec![literal(word)]
            }
            Self::ContainerVariable(name) if env.contains_key(name) => vec!["-e".into(), literal(name)],
            Self::Flag { .. } | Self::ContainerVariable(_) => Vec::new(),
        }
    }
}

impl Template {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self(vec![Piece::Text(text.into())])
    }

    pub(super) fn settings(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Setting(key) => Some(key.as_str()),
            Piece::Text(_) => None,
        })
    }

    /// Several values of one setting are joined with commas.
    fn fill(&self, values: &Written) -> Option<String> {
        self.fill_with(|key| values.get(key).filter(|all| !all.is_empty()).map(|all| all.join(",")))
    }

    fn fill_with(&self, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => Some(literal(text)),
            Piece::Setting(key) => value_of(key),
        };
        self.0.iter().map(fill).collect()
    }
}
