//! From the inputs of `server.json` to templates and the settings in them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use clotho_shared::text::{first_free_name, one_line};
use clotho_shared::variables::is_credential_name;
use clotho_shared::wire::{Setting, SettingKind};
use regex::Regex;

use super::format::Input;
use crate::install::plan::{Argument, Piece, Template};
use crate::install::reserved::is_reserved;

const MAX_SETTINGS: usize = 500;
const MAX_PLACEHOLDERS: usize = 32;
const MAX_KEY: usize = 100;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$?)\{([[:word:].-]+)\}").expect("the pattern is valid"));

/// What the inputs of one package or address have added up to.
#[derive(Default)]
pub(super) struct Inputs {
    pub(super) settings: Vec<Setting>,
    pub(super) warnings: Vec<String>,
}

impl Inputs {
    pub(super) fn arguments(&mut self, inputs: &[Input]) -> Result<Vec<Argument>> {
        inputs.iter().map(|input| self.argument(input)).collect()
    }

    fn argument(&mut self, input: &Input) -> Result<Argument> {
        if !input.is_named() {
            let key = input.value_hint.as_deref().unwrap_or(&input.name);
            return Ok(Argument::Words(vec![self.template(key, input)?]));
        }
        if input.is_plain_flag() {
            return Ok(Argument::text(&input.name));
        }
        if input.is_switch() {
            return Ok(Argument::Flag { word: input.name.clone(), setting: self.add(&input.name, input)? });
        }

        let mut value = self.template(&input.name, input)?;
        if input.name.ends_with('=') {
            value.0.insert(0, Piece::Text(input.name.clone()));
            return Ok(Argument::Words(vec![value]));
        }
        Ok(Argument::Words(vec![Template::text(&input.name), value]))
    }

    pub(super) fn variables(&mut self, inputs: &[Input]) -> Result<BTreeMap<String, Template>> {
        let mut env = BTreeMap::new();
        for input in inputs {
            let name = &input.name;
            let is_valid =
                name.starts_with(is_key_char) && name.chars().all(|c| is_key_char(c) || matches!(c, '.' | '-'));
            ensure!(is_valid, "{name:?} cannot be the name of a variable");

            if is_reserved(name) {
                self.warnings.push(format!("its variable {name} is left out, since that can change which code runs"));
            } else if env.contains_key(name) {
                self.warnings.push(format!("it lists the variable {name} twice, and the first is used"));
            } else {
                env.insert(name.clone(), self.template(name, input)?);
            }
        }
        Ok(env)
    }

    /// An input without a `value` is a setting itself, under `key`.
    pub(super) fn template(&mut self, key: &str, input: &Input) -> Result<Template> {
        let Some(value) = &input.value else { return Ok(Template(vec![Piece::Setting(self.add(key, input)?)])) };

        let mut pieces = Vec::new();
        let mut position = 0;
        for (count, found) in PLACEHOLDER.captures_iter(value).enumerate() {
            ensure!(count < MAX_PLACEHOLDERS, "a value has more than the limit of {MAX_PLACEHOLDERS} placeholders");
            let (whole, name) = (found.get_match(), &found[2]);
            let (start, piece) = match input.variables.get(name) {
                Some(variable) => (whole.start() + found[1].len(), self.variable(name, variable, input)?),
                // Publishers write `Bearer {key}` or `${KEY}`, and declare no variable. The user is asked for it.
                None if input.is_secret => (whole.start(), self.variable(name, &Input::default(), input)?),
                None => continue,
            };
            pieces.extend([Piece::Text(value[position..start].into()), piece]);
            position = whole.end();
        }
        pieces.push(Piece::Text(value[position..].into()));
        Ok(Template(pieces))
    }

    fn variable(&mut self, name: &str, variable: &Input, outer: &Input) -> Result<Piece> {
        if let Some(value) = &variable.value {
            return Ok(Piece::Text(value.clone()));
        }

        let mut variable = variable.clone();
        variable.is_required |= outer.is_required;
        variable.is_secret |= outer.is_secret && (outer.variables.len() < 2 || variable.default.is_none());
        variable.is_repeated |= outer.is_repeated;
        if variable.description.is_empty() {
            variable.description = one_line(&outer.description, 200);
        }
        self.add(name, &variable).map(Piece::Setting)
    }

    /// Returns the setting's key, which is numbered if another setting has it.
    fn add(&mut self, label: &str, input: &Input) -> Result<String> {
        let mut setting = setting_of(key_of(label), input);
        let key = setting.key.clone();
        // Without a name, two arguments are not the same one, however alike.
        if !label.is_empty() && self.settings.contains(&setting) {
            return Ok(key);
        }

        ensure!(self.settings.len() < MAX_SETTINGS, "it has more than the limit of {MAX_SETTINGS} settings");
        setting.key = first_free_name(&key, |key| self.settings.iter().all(|other| other.key != *key));
        self.settings.push(setting.clone());
        Ok(setting.key)
    }
}

fn setting_of(key: String, input: &Input) -> Setting {
    let kind = match input.format.as_deref() {
        Some("number") => SettingKind::Number { min: None, max: None },
        Some("boolean") => SettingKind::Boolean,
        Some("filepath" | "file_path") => SettingKind::Path,
        _ => SettingKind::Text,
    };
    let is_named_as_secret = key.rsplit(['_', '-']).next().is_some_and(is_credential_name);
    Setting {
        is_secret: input.is_secret || (is_named_as_secret && kind == SettingKind::Text && input.choices.is_empty()),
        key,
        description: input.description.clone(),
        kind,
        is_required: input.is_required,
        is_multiple: input.is_repeated,
        // A secret's default is an example, such as `YOUR_KEY`.
        default: input.default.iter().filter(|_| !input.is_secret).cloned().collect(),
        choices: input.choices.clone(),
    }
}

/// A key can be typed after `--set` without quotes.
fn key_of(label: &str) -> String {
    let trimmed = label.trim_matches(|c| !is_key_char(c));
    let key: String = trimmed.chars().take(MAX_KEY).map(|c| if is_key_char(c) || c == '-' { c } else { '_' }).collect();
    if key.is_empty() { "argument".into() } else { key }
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
