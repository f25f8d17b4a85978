//! What an entry remembers of its install.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clotho_shared::config::INSTALL_RECORD;
use clotho_shared::wire::ServerLaunch;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::{PackageId, Written};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) format: u32,
    pub(super) from: Origin,
    pub(super) name: String,
    pub(super) version: String,
    pub(super) package: PackageId,
    /// Only what the user gave, so that defaults follow the publisher's.
    #[serde(default, skip_serializing_if = "Written::is_empty")]
    pub(super) settings: Written,
    /// What was written into the entry. Whatever differs from it now is the user's own edit.
    pub(super) wrote: ServerLaunch,
}

/// Updates come from here too, since the same name elsewhere may be someone else's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Origin {
    Registry(String),
    File(PathBuf),
}

impl Record {
    pub(super) const FORMAT: u32 = 1;

    /// `None` for an entry that was not installed.
    pub(super) fn of(entry: &Value) -> Result<Option<Self>> {
        let Some(record) = entry.get(INSTALL_RECORD) else { return Ok(None) };
        let is_newer = record["format"].as_u64().is_some_and(|format| format > u64::from(Self::FORMAT));
        ensure!(!is_newer, "it was installed by a newer clotho; upgrade this one");

        let damaged = || format!("its `{INSTALL_RECORD}` is damaged; remove the server and install it again");
        Self::deserialize(record).map(Some).with_context(damaged)
    }
}
