//! Whether a server that no session uses can stand in for a new start.

use std::fs::Metadata;
use std::time::SystemTime;

use clotho_shared::config::Transport;
use clotho_shared::variables::Environment;

use super::Server;
use crate::launch::plugin;

/// Shells change these from one command to the next.
const VOLATILE_VARIABLES: [&str; 5] = ["_", "COLUMNS", "LINES", "OLDPWD", "SHLVL"];

impl Server {
    /// Whether its child would now inherit other variables, or its files have changed since it started. This blocks.
    pub fn is_outdated(&self, env: &Environment) -> bool {
        if self.spec.entry.first_transport() != Transport::Stdio {
            return false;
        }

        let inherited = self.client.lock().env.clone().unwrap_or_default();
        let started = self.status.borrow().child_started;
        !lasting_variables(&inherited).eq(lasting_variables(env))
            || started.is_some_and(|started| self.has_files_newer_than(started))
    }

    /// Someone who works on a server expects the next command to run their edit.
    fn has_files_newer_than(&self, time: SystemTime) -> bool {
        let entry = &self.spec.entry;
        let Some(folder) = self.spec.folder.as_ref().or(self.spec.workspace.as_ref()) else { return false };
        let expand = |written: &String| self.expand(&self.spec, written).ok();
        let cwd = folder.join(entry.cwd.as_ref().and_then(expand).unwrap_or_default());
        let project = self.spec.workspace.as_ref().unwrap_or(folder);

        let words = entry.command.iter().chain(&entry.args).filter_map(expand).map(|word| cwd.join(word));
        let module = entry.plugin.iter().map(|module| plugin::module_path(module, &self.spec));
        let env_file = entry.env_file.iter().filter_map(expand).map(|path| project.join(path));
        let mut files = words.chain(module).chain(env_file).flat_map(|path| path.metadata()).filter(Metadata::is_file);

        let is_folder_new = cwd.metadata().and_then(|cwd| cwd.created()).is_ok_and(|created| created > time);
        is_folder_new || files.any(|file| file.modified().is_ok_and(|modified| modified > time))
    }
}

fn lasting_variables(env: &Environment) -> impl Iterator<Item = (&str, &str)> {
    env.iter().filter(|(name, _)| !VOLATILE_VARIABLES.contains(name))
}
