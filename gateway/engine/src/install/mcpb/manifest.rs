//! The fields of a bundle's `manifest.json` that we use.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::install::any_case;

pub(super) const FILE: &str = "manifest.json";
pub(super) const MAX_SIZE: usize = 1 << 20;
const MAX_NAME: usize = 255;
const MAX_SETTINGS: usize = 500;
/// What Node.js calls this system.
pub(super) const PLATFORM: &str = if cfg!(target_os = "macos") { "darwin" } else { "linux" };

#[derive(Deserialize)]
pub(super) struct Manifest {
    pub(super) name: String,
    pub(super) version: String,
    #[serde(default)]
    pub(super) description: String,
    pub(super) homepage: Option<String>,
    pub(super) server: Server,
    #[serde(default)]
    pub(super) compatibility: Compatibility,
    #[serde(default)]
    pub(super) user_config: BTreeMap<String, UserOption>,
}

#[derive(Deserialize)]
pub(super) struct Server {
    #[serde(rename = "type")]
    pub(super) kind: ServerKind,
    pub(super) entry_point: Option<String>,
    #[serde(default)]
    mcp_config: Launch,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ServerKind {
    Node,
    Python,
    Binary,
    Uv,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Launch {
    pub(super) command: Option<String>,
    pub(super) args: Option<Vec<String>>,
    pub(super) env: Option<BTreeMap<String, String>>,
    platform_overrides: BTreeMap<String, Launch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Compatibility {
    pub(super) platforms: Vec<String>,
    pub(super) runtimes: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UserOption {
    #[serde(rename = "type")]
    pub(super) kind: OptionKind,
    pub(super) title: String,
    pub(super) description: String,
    pub(super) required: bool,
    pub(super) sensitive: bool,
    pub(super) multiple: bool,
    pub(super) default: Value,
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum OptionKind {
    #[default]
    String,
    Number,
    Boolean,
    Directory,
    File,
}

impl Manifest {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let manifest: Self = any_case::from_value(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)?;
        for (key, text) in [("name", &manifest.name), ("version", &manifest.version)] {
            let is_plain = (1..=MAX_NAME).contains(&text.len()) && !text.contains(char::is_control);
            ensure!(is_plain, "its `{key}` must be one line of 1 to {MAX_NAME} bytes");
        }

        ensure!(manifest.user_config.len() <= MAX_SETTINGS, "it has more than the limit of {MAX_SETTINGS} settings");
        let launch = manifest.server.launch();
        for name in manifest.user_config.keys().chain(launch.env.iter().flat_map(BTreeMap::keys)) {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            ensure!(is_plain && (1..=MAX_NAME).contains(&name.len()), "{name:?} cannot name a setting or a variable");
        }
        Ok(manifest)
    }
}

impl Server {
    /// Each part that this platform's override has replaces the whole of the general one.
    pub(super) fn launch(&self) -> Launch {
        let mut general = self.mcp_config.clone();
        let own = general.platform_overrides.remove(PLATFORM).unwrap_or_default();
        Launch {
            command: own.command.or(general.command),
            args: own.args.or(general.args),
            env: own.env.or(general.env),
            ..Launch::default()
        }
    }
}
