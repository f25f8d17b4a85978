//! The home's files that need protection. Each list includes the one before it. All of this blocks.
//!
//! People link these to other places, such as their dotfiles, so protecting the home's folder is not enough.

use std::path::PathBuf;

use crate::config::TOOLFLOW_SECRETS_FILE;
use crate::{Home, jobs};

/// The files that may hold a credential, which no other user should be able to read.
pub fn with_credentials(home: &Home) -> Vec<PathBuf> {
    let mut paths = vec![
        home.config(),
        home.dotenv(),
        home.profiles(),
        home.secrets(),
        home.path().join(TOOLFLOW_SECRETS_FILE),
        home.access_tokens(),
        home.dashboard(),
        home.dashboard_redirect(),
        home.socket_key(),
        home.switched_off(),
    ];
    paths.extend(home.stored_logins().into_iter().map(|(_, file)| file));
    paths
}

/// The files and folders that decide what jobs and servers may do, which no job may change.
pub fn settings(home: &Home) -> Vec<PathBuf> {
    let mut paths = with_credentials(home);
    paths.extend([home.logins(), home.trust(), home.pins(), home.last_permissions(), home.service(), home.job_state()]);
    paths.extend(jobs::places(home));
    paths
}

/// Those, and the records of what the user has done. A server's sandbox hides them all.
pub fn all(home: &Home) -> Vec<PathBuf> {
    let mut paths = settings(home);
    paths.extend([home.history(), home.calls(), home.chats(), home.python_chats(), home.usage(), home.runs()]);
    paths
}
