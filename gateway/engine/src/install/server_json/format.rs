//! The fields of `server.json` that we use, also under the names of its older schemas.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::install::any_case;

const MAX_SIZE: usize = 256 << 10;
const MAX_NAME: usize = 255;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::install) struct Description {
    pub(in crate::install) name: String,
    #[serde(default)]
    pub(in crate::install) description: String,
    pub(in crate::install) version: String,
    #[serde(default)]
    pub(super) repository: Repository,
    #[serde(alias = "website_url")]
    pub(super) website_url: Option<String>,
    #[serde(default)]
    pub(super) packages: Vec<Package>,
    #[serde(default)]
    pub(super) remotes: Vec<Remote>,
    #[serde(default)]
    pub(in crate::install) status: Status,
    pub(super) status_message: Option<String>,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::install) enum Status {
    Deprecated,
    Deleted,
    #[default]
    #[serde(other)]
    Active,
}

#[derive(Default, Deserialize)]
pub(super) struct Repository {
    pub(super) url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Package {
    #[serde(alias = "registry_type", alias = "registry_name")]
    registry_type: String,
    #[serde(alias = "registry_base_url")]
    pub(super) registry_base_url: Option<String>,
    pub(super) identifier: String,
    /// The oldest schema's `identifier`.
    name: String,
    pub(super) version: Option<String>,
    #[serde(alias = "file_sha256")]
    pub(super) file_sha256: Option<String>,
    #[serde(alias = "runtime_hint")]
    pub(super) runtime_hint: Option<String>,
    pub(super) transport: PackageTransport,
    #[serde(alias = "runtime_arguments")]
    pub(super) runtime_arguments: Vec<Input>,
    #[serde(alias = "package_arguments")]
    pub(super) package_arguments: Vec<Input>,
    #[serde(alias = "environment_variables")]
    pub(super) environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
pub(super) struct PackageTransport {
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Remote {
    #[serde(rename = "type", alias = "transport_type")]
    pub(super) kind: String,
    pub(super) url: String,
    pub(super) headers: Vec<Input>,
    pub(super) variables: BTreeMap<String, Input>,
}

/// An argument, a variable, a header, or a `{placeholder}` in one of those.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Input {
    #[serde(rename = "type")]
    kind: String,
    pub(super) name: String,
    pub(super) description: String,
    #[serde(deserialize_with = "scalar")]
    pub(super) value: Option<String>,
    #[serde(deserialize_with = "scalar")]
    pub(super) default: Option<String>,
    #[serde(alias = "value_hint")]
    pub(super) value_hint: Option<String>,
    pub(super) format: Option<String>,
    pub(super) choices: Vec<String>,
    #[serde(alias = "is_required")]
    pub(super) is_required: bool,
    #[serde(alias = "is_secret")]
    pub(super) is_secret: bool,
    #[serde(alias = "is_repeated")]
    pub(super) is_repeated: bool,
    pub(super) variables: BTreeMap<String, Input>,
}

impl Description {
    /// Reads a `server.json`, or the registry's reply that has one in it.
    pub(in crate::install) fn parse(mut value: Value) -> Result<Self> {
        let mut server = value.get_mut("server").map(Value::take).unwrap_or_else(|| value.take());
        ensure!(server.is_object(), "it is not an object");
        ensure!(server.to_string().len() <= MAX_SIZE, "it is larger than the limit of {} KiB", MAX_SIZE >> 10);

        let official = &value["_meta"]["io.modelcontextprotocol.registry/official"];
        for key in ["status", "statusMessage"].into_iter().filter(|key| official[key].is_string()) {
            server[key] = official[key].clone();
        }
        if server["version"].is_null() {
            server["version"] = server["version_detail"]["version"].clone();
        }
        remove_nulls(&mut server);

        let mut description: Self = any_case::from_value(server)?;
        for (key, text) in [("name", &description.name), ("version", &description.version)] {
            let is_plain = (1..=MAX_NAME).contains(&text.len()) && text.chars().all(|c| matches!(c, ' '..='~'));
            ensure!(is_plain, "its `{key}` must be 1 to {MAX_NAME} printable ASCII characters");
        }
        for package in description.packages.iter_mut().filter(|package| package.identifier.is_empty()) {
            package.identifier = package.name.clone();
        }
        Ok(description)
    }
}

impl Package {
    pub(super) fn kind(&self) -> &str {
        if self.registry_type == "docker" { "oci" } else { &self.registry_type }
    }
}

impl Input {
    pub(super) fn is_named(&self) -> bool {
        self.kind != "positional" && !self.name.is_empty()
    }

    /// Whether a named argument is given or not as a boolean setting says.
    pub(super) fn is_switch(&self) -> bool {
        self.value.is_none() && self.has_format("boolean")
    }

    fn has_format(&self, format: &str) -> bool {
        self.format.as_deref() == Some(format)
    }

    /// What the publisher has filled in.
    pub(super) fn preset(&self) -> Option<&str> {
        self.value.as_deref().or(self.default.as_deref())
    }

    /// Whether a named argument is only a flag: nothing says that it takes a value, or that it may be left out.
    pub(super) fn is_plain_flag(&self) -> bool {
        let is_described = !self.description.is_empty() || self.format.is_some() || self.value_hint.is_some();
        let is_bare = !is_described && !self.is_secret && self.choices.is_empty();
        self.preset().is_none() && (is_bare || (self.is_required && self.has_format("boolean")))
    }
}

/// The schema asks for text, but people write numbers and booleans too, and `""` for no value.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        Value::Array(_) | Value::Object(_) => Err(serde::de::Error::custom("a `value` or a `default` must be text")),
        other => Ok(Some(other.to_string())),
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
