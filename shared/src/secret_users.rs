//! Which servers and model profiles read which variables, as far as can be seen from one folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Home;
use crate::config::{Config, ProjectFile, ServerEntry};
use crate::profiles::Profiles;

pub struct SecretUsers(BTreeMap<String, BTreeSet<SecretUser>>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum SecretUser {
    Profile(String),
    Server(String),
}

impl SecretUsers {
    /// A file that does not load is left out, since other commands report it. This blocks.
    pub fn find(home: &Home, folder: Option<&Path>, also_in: &Path) -> Self {
        let projects = folder.map(|folder| ProjectFile::around(folder, home)).unwrap_or_default();
        let files: BTreeSet<_> =
            projects.into_iter().map(|file| file.path).chain([home.config(), also_in.into()]).collect();

        let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for server in files.iter().flat_map(|file| Config::load(file)).flat_map(|config| config.servers) {
            for variable in server.entry.iter().flat_map(ServerEntry::variables) {
                users.entry(variable).or_default().insert(SecretUser::Server(server.name.clone()));
            }
        }
        for (name, profile) in Profiles::load(&home.profiles()).unwrap_or_default().profiles {
            for variable in profile.key_variables() {
                users.entry(variable.into()).or_default().insert(SecretUser::Profile(name.clone()));
            }
        }
        Self(users)
    }

    pub fn list(&self, variable: &str) -> Vec<SecretUser> {
        self.0.get(variable).into_iter().flatten().cloned().collect()
    }

    /// As a phrase, such as "the profile work, the server github".
    pub fn of(&self, variable: &str) -> Option<String> {
        self.0.get(variable).map(|users| Vec::from_iter(users.iter().map(SecretUser::to_string)).join(", "))
    }

    /// The variables that only this entry read, now that it is gone from its file.
    pub fn left_unused_by(&self, gone: &ServerEntry) -> Vec<String> {
        gone.variables().into_iter().filter(|variable| !self.0.contains_key(variable)).collect()
    }
}

impl fmt::Display for SecretUser {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Profile(name) => write!(formatter, "the profile {name}"),
            Self::Server(name) => write!(formatter, "the server {name}"),
        }
    }
}
