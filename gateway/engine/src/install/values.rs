//! The values that the user has given for a plan's settings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clotho_shared::config::replace_literals;
use clotho_shared::variables::literal;
use clotho_shared::wire::{Setting, SettingKind, SettingValues};
use clotho_shared::{Secret, bail_usage, files, text};
use serde_json::json;

use super::plan::Written;

#[derive(Default)]
pub(super) struct Values(BTreeMap<String, Vec<Given>>);

enum Given {
    Plain(String),
    Secret(Secret),
}

impl Values {
    /// A relative path starts at `folder`.
    pub(super) fn add(&mut self, given: SettingValues, settings: &[Setting], folder: &Path) -> Result<()> {
        for (key, value) in given {
            let setting = find(&key, settings)?;
            setting.check(value.expose())?;
            if self.has(&key) && !setting.is_multiple {
                bail_usage!("{key} takes one value, and was given more");
            }

            let text = match setting.kind {
                SettingKind::Path if setting.choices.is_empty() => absolute(value.expose(), folder)?,
                _ => value.expose().into(),
            };
            let is_secret = setting.kind != SettingKind::Boolean && (setting.is_secret || holds_secret(&text));
            let value = if is_secret { Given::Secret(Secret::new(text)) } else { Given::Plain(text) };
            self.0.entry(key).or_default().push(value);
        }
        Ok(())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(super) fn secret_keys(&self) -> Vec<String> {
        let has_secret = |values: &[Given]| values.iter().any(|value| matches!(value, Given::Secret(_)));
        self.0.iter().filter(|(_, values)| has_secret(values)).map(|(key, _)| key.clone()).collect()
    }

    /// `stand_in` is given a secret's key and value, and returns the text to write in its place.
    pub(super) fn written(&self, mut stand_in: impl FnMut(&str, &Secret) -> String) -> Written {
        let mut written = Written::new();
        for (key, values) in &self.0 {
            let texts = values.iter().map(|value| match value {
                Given::Plain(text) => literal(text),
                Given::Secret(secret) => stand_in(key, secret),
            });
            written.insert(key.clone(), texts.collect());
        }
        written
    }
}

fn find<'a>(key: &str, settings: &'a [Setting]) -> Result<&'a Setting> {
    if let Some(setting) = settings.iter().find(|setting| setting.key == key) {
        return Ok(setting);
    }
    let keys: Vec<_> = settings.iter().map(|setting| setting.key.as_str()).collect();
    let hint = match text::did_you_mean(key, keys.iter().copied()) {
        _ if keys.is_empty() => "; it has none".into(),
        hint if hint.is_empty() => format!("; it has {}", text::one_line(&keys.join(", "), 2000)),
        hint => hint,
    };
    bail_usage!("the server has no setting `{key}`{hint}")
}

/// Publishers do not mark every secret, such as the password in a database's address.
fn holds_secret(value: &str) -> bool {
    let mut is_found = false;
    replace_literals(&mut json!({"value": value}), &mut |_, _| {
        is_found = true;
        String::new()
    });
    is_found
}

/// The server runs in another folder, and no shell has expanded a `~` after `KEY=`.
fn absolute(path: &str, folder: &Path) -> Result<String> {
    let path = folder.join(files::expand_tilde(path.as_ref()));
    Ok(std::path::absolute(path)?.display().to_string())
}
