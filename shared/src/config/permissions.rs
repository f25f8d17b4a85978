//! The rules that allow a tool call, refuse it, or ask the user first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::Stored;
use crate::{CallPattern, Home};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    pub mode: Option<Mode>,
    /// Rules for tools, such as `github`, or for some of their calls, such as `bash(git status*)`. They take
    /// precedence over the mode.
    pub tool_overrides: BTreeMap<CallPattern, Rule>,
}

/// What happens to a call that no override covers. Reading in the client's folder is always allowed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Ask first.
    #[default]
    Interactive,
    /// Allow it.
    Autonomous,
    /// Refuse it.
    Readonly,
}

/// From the loosest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Allow,
    Ask,
    Deny,
}

impl Mode {
    pub fn rule(self) -> Rule {
        match self {
            Self::Interactive => Rule::Ask,
            Self::Autonomous => Rule::Allow,
            Self::Readonly => Rule::Deny,
        }
    }
}

/// The permissions that each file had when it last loaded, unless it had none.
#[derive(Default, Serialize, Deserialize)]
pub struct LastPermissions {
    pub files: BTreeMap<PathBuf, Permissions>,
}

impl Stored for LastPermissions {
    const VERSION: u32 = 1;
}

impl LastPermissions {
    pub fn read(home: &Home) -> anyhow::Result<Self> {
        Ok(Self::load(&home.last_permissions())?.unwrap_or_default())
    }

    pub fn of(&self, file: &Path) -> Permissions {
        self.files.get(file).cloned().unwrap_or_default()
    }
}
