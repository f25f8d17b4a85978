//! The users of secrets, as seen from this command's folder.

use std::path::Path;

use clotho_shared::config::ServerEntry;
use clotho_shared::secret_users::SecretUsers;
use clotho_shared::wire::ChangeSecrets;

use crate::app::App;
use crate::terminal;

pub(super) fn find(app: &App, also_in: &Path) -> SecretUsers {
    SecretUsers::find(&app.home, std::env::current_dir().ok().as_deref(), also_in)
}

/// Names the stored secrets that only this entry read, now that it is gone from its file.
pub(super) async fn report_unused(app: &mut App, gone: &ServerEntry, file: &Path) {
    let mut unused = find(app, file).left_unused_by(gone);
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
