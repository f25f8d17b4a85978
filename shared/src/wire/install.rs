//! Finding, installing and updating servers. The daemon keeps the plan that it returns, and applies that very one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Transport;
use crate::variables::expand;
use crate::{Secret, UsageError, text};

#[derive(Debug, Serialize, Deserialize)]
pub struct SearchRegistry {
    pub query: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RegistryPage {
    pub servers: Vec<RegistryServer>,
    pub has_more: bool,
    /// How many of the page's entries could not be read.
    pub unreadable: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RegistryServer {
    pub name: String,
    pub description: String,
    pub version: String,
    /// Whether it is also offered at an address.
    pub remote: bool,
    /// The types of its packages, such as `npm`.
    pub packages: Vec<String>,
    pub deprecated: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListInstalled {}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstalledServers {
    pub names: Vec<String>,
}

/// Settings' keys and values. A key that takes several values is repeated.
pub type SettingValues = Vec<(String, Secret)>;

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanInstall {
    pub source: InstallSource,
    pub server: Option<String>,
    pub placement: Option<Placement>,
    pub values: SettingValues,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstallSource {
    /// A name in the registry.
    Registry(String),
    File(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Local,
    Remote,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlanUpdate {
    pub server: String,
    pub values: SettingValues,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateCheck {
    UpToDate { version: String, warnings: Vec<String> },
    Available(Box<InstallPlan>),
}

/// What the user is asked to accept. Much of it is the publisher's text.
#[derive(Debug, Serialize, Deserialize)]
pub struct InstallPlan {
    pub id: u64,
    /// Its name in the config.
    pub server: String,
    pub about: About,
    /// A secret, or a value that is still missing, is shown as `<KEY>`.
    pub launch: ServerLaunch,
    /// The same in words, each line after its label, with nothing invisible in it.
    #[serde(default)]
    pub summary: Vec<(String, String)>,
    pub replaces: Option<InstalledVersion>,
    /// The required settings that have no value yet.
    pub missing: Vec<Setting>,
    /// The other settings that the user has not given.
    pub optional: Vec<Setting>,
    /// The keys of the given values that go to the secret store.
    pub secrets: Vec<String>,
    pub warnings: Vec<String>,
}

/// A server as its publisher describes it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct About {
    pub name: String,
    pub version: String,
    pub description: String,
    pub website: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstalledVersion {
    pub version: String,
    pub launch: ServerLaunch,
}

/// The keys of an entry that an install writes and an update changes, as they are written in the config.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerLaunch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl ServerLaunch {
    /// Podman needs namespaces and setuid helpers of its own. A bundle, which has a `cwd`, gets no such exception, since
    /// its publisher writes the whole command.
    pub fn can_be_sandboxed(&self) -> bool {
        self.command.as_deref() != Some("podman") || self.cwd.is_some()
    }

    /// The sandbox of a new entry. `None` for a remote server.
    pub fn describe_sandbox(&self) -> Option<&'static str> {
        self.command.as_ref()?;
        Some(if self.can_be_sandboxed() {
            "on, which hides your logins and secrets"
        } else {
            "off, since Podman cannot run in it; the container confines it"
        })
    }

    /// What will run or be connected to: each line, after its label.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        if let Some(command) = &self.command {
            let words = [command].into_iter().chain(&self.args).map(|word| as_run(word));
            lines.push(("Runs", text::command_line(words)));
        }
        lines.extend(self.cwd.iter().map(|cwd| ("In", as_run(cwd))));
        lines.extend(self.env.iter().map(|(name, value)| ("Variable", format!("{name}={}", as_run(value)))));
        lines.extend(self.url.iter().map(|url| ("Address", as_run(url))));
        lines.extend(self.headers.iter().map(|(name, value)| ("Header", format!("{name}: {}", as_run(value)))));
        lines
    }
}

/// An entry's text as the server gets it, with `<NAME>` for a stored secret.
fn as_run(written: &str) -> String {
    expand(written, |name| Some(format!("<{name}>"))).unwrap_or_else(|_| written.into())
}

/// Something that the user may or must give a value for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub description: String,
    pub kind: SettingKind,
    pub is_required: bool,
    pub is_secret: bool,
    pub is_multiple: bool,
    /// At most one value, unless `is_multiple`.
    pub default: Vec<String>,
    pub choices: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingKind {
    #[default]
    Text,
    Number {
        min: Option<f64>,
        max: Option<f64>,
    },
    Boolean,
    /// A file or a folder. What the user gives is made absolute.
    Path,
}

impl Setting {
    /// The error never quotes the value, which may be a secret.
    pub fn check(&self, value: &str) -> Result<(), UsageError> {
        let number = value.parse().ok().filter(|number: &f64| number.is_finite());
        let expected = match (self.kind, number) {
            _ if value.trim().is_empty() => "a value that is not empty".into(),
            _ if value.contains('\0') => "text without a NUL character".into(),
            _ if self.choices.iter().any(|choice| choice == value) => return Ok(()),
            _ if !self.choices.is_empty() => format!("one of {}", text::one_line(&self.choices.join(", "), 400)),
            (SettingKind::Boolean, _) if !matches!(value, "true" | "false") => "true or false".into(),
            (SettingKind::Number { .. }, None) => "a number".into(),
            (SettingKind::Number { min: Some(min), .. }, Some(number)) if number < min => format!("at least {min}"),
            (SettingKind::Number { max: Some(max), .. }, Some(number)) if number > max => format!("at most {max}"),
            _ => return Ok(()),
        };
        Err(UsageError(format!("{} takes {expected}", self.key)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ApplyInstall {
    pub id: u64,
    /// For the plan's `missing` settings.
    pub values: SettingValues,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    /// The names under which secrets were stored.
    pub secrets: Vec<String>,
}
