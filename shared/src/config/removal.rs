//! Removes a server from a config file, and finds what it leaves behind.

use std::path::{Path, PathBuf};

use anyhow::Result;
use url::Url;

use super::{Config, Editor, ServerEntry};
use crate::Home;

pub struct RemovedServer {
    /// Empty if it did not load.
    pub entry: ServerEntry,
    /// The file of its login, which is kept.
    pub login: Option<PathBuf>,
}

impl RemovedServer {
    /// This blocks.
    pub fn remove(home: &Home, file: &Path, name: &str) -> Result<Self> {
        let entry = Config::load(file).ok().and_then(|config| config.server(name)?.entry.clone().ok());
        let entry = entry.unwrap_or_default();
        let editor = Editor::config(file)?;
        editor.remove_server(name)?;
        editor.save()?;

        let login = if file == home.config() {
            Some(home.login(name, None))
        } else {
            let url = entry.url.as_deref().and_then(|url| Url::parse(url).ok());
            url.map(|url| home.login(name, Some(url.as_str())))
        };
        Ok(Self { entry, login: login.filter(|login| login.exists()) })
    }
}
