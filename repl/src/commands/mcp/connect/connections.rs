//! Finds every client that is connected to this home.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clotho_shared::Home;
use clotho_shared::files::{self, Stored};
use serde_json::Value;

use super::{NAME, SwitchedOff, undo_connection};
use crate::app::App;
use crate::clients::{self, OtherClient};

pub(crate) struct Connection {
    pub(crate) client: OtherClient,
    pub(crate) file: PathBuf,
}

impl Connection {
    /// A broken file that may have our entry is among them, so that undoing it says what is wrong.
    pub(crate) fn find_all(home: &Home) -> Result<Vec<Self>> {
        let to_restore = files_to_restore(home).unwrap_or_default();
        let mut found = Vec::new();
        for &client in OtherClient::value_variants() {
            for file in client.user_files()? {
                let has_entry = match clients::read(&file) {
                    Ok(document) => serves(home, &clients::at(&document, client.section(&document))[NAME]),
                    Err(_) => files::read_text(&file).is_ok_and(|text| text.unwrap_or_default().contains(NAME)),
                };
                if has_entry || to_restore.contains(&file) {
                    found.push(Self { client, file });
                }
            }
        }
        Ok(found)
    }

    pub(crate) async fn undo(&self, app: &mut App) -> Result<()> {
        let home = app.home.clone();
        undo_connection(app, self.client, self.file.clone(), |entry| serves(&home, entry), true).await
    }
}

/// The clients' files in which `connect` has switched entries off.
pub(crate) fn files_to_restore(home: &Home) -> Result<Vec<PathBuf>> {
    let SwitchedOff { files, projects } = SwitchedOff::load(&home.switched_off())?.unwrap_or_default();
    Ok(files.into_keys().chain(projects.into_keys()).collect())
}

/// Whether a client's entry runs clotho with this home.
fn serves(home: &Home, entry: &Value) -> bool {
    let named = ["env", "environment", "envs"].iter().find_map(|key| entry[key]["CLOTHO_HOME"].as_str());
    let is_this_home = match named {
        Some(path) => Home::at(path).is_ok_and(|other| other == *home),
        None => home.is_default(),
    };
    is_this_home && clients::is_clotho(entry)
}
