//! Which servers and model profiles read which variables, as far as can be seen from this folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use clotho_shared::config::{Config, ProjectFile, ServerEntry};
use clotho_shared::profiles::Profiles;
use clotho_shared::wire::ChangeSecrets;

use crate::app::App;
use crate::terminal;

pub(super) struct SecretUsers(BTreeMap<String, BTreeSet<String>>);

impl SecretUsers {
    /// A file that does not load is left out, since other commands report it.
    pub(super) fn find(app: &App, also_in: &Path) -> Self {
        let projects =
            std::env::current_dir().map(|folder| ProjectFile::around(&folder, &app.home)).unwrap_or_default();
        let files = projects.into_iter().map(|file| file.path).chain([app.home.config(), also_in.into()]);

        let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for server in files.flat_map(|file| Config::load(&file)).flat_map(|config| config.servers) {
            for variable in server.entry.iter().flat_map(ServerEntry::variables) {
                users.entry(variable).or_default().insert(format!("the server {}", server.name));
            }
        }
        for (name, profile) in Profiles::load(&app.home.profiles()).unwrap_or_default().profiles {
            for variable in profile.key_variables() {
                users.entry(variable.into()).or_default().insert(format!("the profile {name}"));
            }
        }
        Self(users)
    }

    /// As a phrase, such as "the server github, the profile work".
    pub(super) fn of(&self, variable: &str) -> Option<String> {
        self.0.get(variable).map(|users| Vec::from_iter(users.iter().map(String::as_str)).join(", "))
    }
}

/// Names the stored secrets that only this entry read, now that it is gone from its file.
pub(super) async fn report_unused(app: &mut App, gone: &ServerEntry, file: &Path) {
    let users = SecretUsers::find(app, file);
    let mut unused = gone.variables();
    unused.retain(|variable| users.of(variable).is_none());
    if unused.is_empty() || !app.home.secrets().exists() {
        return;
    }

    match app.request(ChangeSecrets::Nothing).await {
        Ok(stored) => unused.retain(|variable| stored.names.contains(variable)),
        Err(error) => return terminal::warning(&format!("cannot tell whether it leaves a stored secret: {error:#}")),
    }
    for name in unused {
        let command = format!("{}secret remove {name}", app.command_prefix());
        terminal::note(&format!("The secret {name} is kept, though nothing here uses it now; `{command}` deletes it."));
    }
}
