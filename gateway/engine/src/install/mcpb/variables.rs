//! A manifest's `${…}`. Only the format's own variables mean anything, and any other stays text.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clotho_shared::wire::{Setting, SettingKind};
use directories::UserDirs;
use serde_json::Value;

use super::manifest::{OptionKind, UserOption};
use crate::install::plan::{Argument, Piece, Template};

const MAX_VARIABLES: usize = 32;

pub(super) struct Variables<'a> {
    folders: BTreeMap<&'static str, String>,
    options: &'a BTreeMap<String, UserOption>,
}

impl<'a> Variables<'a> {
    /// This blocks.
    pub(super) fn new(bundle_folder: &Path, options: &'a BTreeMap<String, UserOption>) -> Result<Self> {
        let user = UserDirs::new().context("cannot find your home folder")?;
        let or_usual = |known: Option<&Path>, usual| known.map_or_else(|| user.home_dir().join(usual), Into::into);
        let folders = [
            ("__dirname", bundle_folder.into()),
            ("HOME", user.home_dir().into()),
            ("DESKTOP", or_usual(user.desktop_dir(), "Desktop")),
            ("DOCUMENTS", or_usual(user.document_dir(), "Documents")),
            ("DOWNLOADS", or_usual(user.download_dir(), "Downloads")),
            ("pathSeparator", "/".into()),
            ("/", "/".into()),
        ];
        Ok(Self { folders: folders.map(|(name, path)| (name, path.display().to_string())).into(), options })
    }

    pub(super) fn template(&self, text: &str) -> Result<Template> {
        let count = text.matches("${").count();
        ensure!(count <= MAX_VARIABLES, "a value has more than the limit of {MAX_VARIABLES} variables");

        let mut parts = text.split("${");
        let mut pieces = vec![Piece::Text(parts.next().unwrap_or_default().into())];
        for part in parts {
            match part.split_once('}').and_then(|(name, rest)| Some((self.piece(name)?, rest))) {
                Some((piece, rest)) => pieces.extend([piece, Piece::Text(rest.into())]),
                None => pieces.push(Piece::Text(format!("${{{part}"))),
            }
        }
        Ok(Template(pieces))
    }

    fn piece(&self, name: &str) -> Option<Piece> {
        match name.strip_prefix("user_config.") {
            Some(key) => self.options.contains_key(key).then(|| Piece::Setting(key.into())),
            None => self.folders.get(name).cloned().map(Piece::Text),
        }
    }

    /// For a place where no setting may be used.
    pub(super) fn text(&self, text: &str) -> Result<String> {
        let as_text = |piece| match piece {
            Piece::Text(text) => Some(text),
            Piece::Setting(_) => None,
        };
        let filled: Option<String> = self.template(text)?.0.into_iter().map(as_text).collect();
        filled.with_context(|| format!("{text:?} cannot refer to a setting"))
    }

    /// Leaving out the value of `--flag VALUE` would give the flag the word after it.
    pub(super) fn argument(&self, word: &str) -> Result<Argument> {
        let template = self.template(word)?;
        let is_list = template.settings().any(|key| self.options[key].multiple);
        Ok(if is_list || word.starts_with('-') { Argument::Words(vec![template]) } else { Argument::Value(template) })
    }

    pub(super) fn settings(&self) -> Result<Vec<Setting>> {
        self.options.iter().map(|(key, option)| self.setting(key, option)).collect()
    }

    fn setting(&self, key: &str, option: &UserOption) -> Result<Setting> {
        let kind = match option.kind {
            OptionKind::String => SettingKind::Text,
            OptionKind::Number => SettingKind::Number { min: option.min, max: option.max },
            OptionKind::Boolean => SettingKind::Boolean,
            OptionKind::Directory | OptionKind::File => SettingKind::Path,
        };
        let defaults = match &option.default {
            // A secret's default is an example, such as `YOUR_KEY`.
            _ if option.sensitive => &[],
            Value::Null if kind == SettingKind::Boolean && !option.required => &[Value::Bool(false)][..],
            Value::Null => &[],
            Value::Array(values) => values,
            value => std::slice::from_ref(value),
        };
        let as_text = |value: &Value| match value {
            Value::String(text) => self.text(text),
            // JSON has no integers, so `10.0` is what JavaScript's clients pass as `10`.
            Value::Number(number) if number.is_f64() => Ok(number.as_f64().unwrap_or_default().to_string()),
            other => Ok(other.to_string()),
        };

        Ok(Setting {
            key: key.into(),
            description: if option.description.is_empty() { &option.title } else { &option.description }.clone(),
            kind,
            is_required: option.required,
            is_secret: option.sensitive,
            is_multiple: option.multiple,
            default: defaults.iter().filter(|value| **value != "").map(as_text).collect::<Result<_>>()?,
            choices: Vec::new(),
        })
    }
}
