//! Noticing that files have changed, and applying them.
//!
//! Files are polled. That follows links into dotfiles, files that do not exist yet and network
//! folders alike, none of which a watch on a folder does.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_upstream::StoredVariables;
use clotho_gateway_upstream::auth::Secrets;
use clotho_shared::Home;
use clotho_shared::access::AccessTokens;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::TOOLFLOW_SECRETS_FILE;
use clotho_shared::dotenv::Dotenv;
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::profiles::Profiles;
use tokio::time::{Instant, sleep, timeout};

use super::GatewayState;
use super::gateway::OwnConfig;

const POLL: Duration = Duration::from_millis(250);
/// An editor may empty a file before it writes it. That must not stop every server.
const DEBOUNCE: Duration = Duration::from_millis(40);
/// A keyring that is slower than this is waited for in the background.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(1);
const KEYRING_RETRY: Duration = Duration::from_secs(15);

/// The home's files as they were when last read.
#[derive(Default)]
pub(crate) struct Stamps {
    files: Option<[Stamp; 7]>,
    /// When to try again what the keyring refused.
    retry_at: Option<Instant>,
}

impl GatewayState {
    pub(crate) async fn watch_home(self: &Arc<Self>) {
        self.refresh(false).await;
        let (gateway, closing) = (Arc::downgrade(self), self.upstream().closing.clone());
        tokio::spawn(closing.run_until_cancelled_owned(async move {
            loop {
                sleep(POLL).await;
                let Some(gateway) = gateway.upgrade() else { return };
                gateway.refresh(false).await;
                let mut seen: HashMap<PathBuf, Stamp> = HashMap::new();
                let mut stale = gateway.sessions();
                stale.retain(|session| {
                    session.has_stale_files(|path| *seen.entry(path.into()).or_insert_with(|| stamp(path)))
                });
                if !stale.is_empty() {
                    sleep(DEBOUNCE).await;
                    stale.iter().for_each(|session| session.reload());
                    gateway.upstream().outdate_catalogs();
                }
            }
        }));
    }

    /// Applies the home's files if they have changed, or if `is_forced`.
    pub async fn refresh(self: &Arc<Self>, is_forced: bool) {
        let Some(home) = self.home.clone() else { return };
        let Ok(mut stamps) = timeout(RELOAD_TIMEOUT, self.stamps.clone().lock_owned()).await else { return };
        let take = |home: &Home| {
            Some(
                [
                    home.config(),
                    home.dotenv(),
                    home.secrets(),
                    home.profiles(),
                    home.trust(),
                    home.access_tokens(),
                    home.path().join(TOOLFLOW_SECRETS_FILE),
                ]
                .map(|path| stamp(&path)),
            )
        };
        if !is_forced && stamps.files == take(&home) && stamps.retry_at.is_none_or(|at| at > Instant::now()) {
            return;
        }
        let gateway = self.clone();
        let reload = tokio::spawn(async move {
            if stamps.files.is_some() && stamp(&home.config()).is_none_or(|(_, length, ..)| length == 0) {
                sleep(DEBOUNCE).await;
            }
            stamps.files = take(&home);
            let is_complete = gateway.reload(&home).await;
            stamps.retry_at = (!is_complete).then(|| Instant::now() + KEYRING_RETRY);
        });
        _ = timeout(RELOAD_TIMEOUT, reload).await;
    }

    /// Each file that fails to load leaves its last good contents in force. Returns whether the
    /// credential store could be used.
    async fn reload(&self, home: &Home) -> bool {
        let mut stored = StoredVariables::clone(&self.upstream().stored.load());
        let mut problems = Vec::new();
        let loaded = self.permission_backup.load(&home.config());
        let store = loaded.as_ref().ok().map(|config| config.settings.credential_store);
        let config = loaded.unwrap_or_else(|fault| {
            let last_good = Some(self.own.load().config.clone()).filter(|config| config.path == home.config());
            problems.push(match last_good {
                Some(_) => format!("{fault} (the last good config stays in force)"),
                None => format!("{fault} (its servers are off until it is mended; its last good permissions hold)"),
            });
            last_good.unwrap_or_else(|| self.permission_backup.fallback(&home.config()))
        });
        let Dotenv { variables, faults: config_errors, .. } =
            run_blocking(|| Dotenv::reread(&home.dotenv(), &stored.dotenv));
        stored.dotenv = variables;
        problems.extend(config_errors);
        match Profiles::load(&home.profiles()) {
            Ok(profiles) => {
                stored.withheld = profiles.key_variables().map(Into::into).collect();
                stored.model_keys = profiles.profiles.into_values().filter_map(|profile| profile.api_key).collect();
            }
            Err(fault) => {
                stored.withheld.extend(Profiles::default().key_variables().map(Into::into));
                problems.push(format!("{fault:#}"));
            }
        }

        // Tokens that cannot be read open nothing.
        let access = AccessTokens::read(home).map_err(|error| problems.push(format!("{error:#}"))).unwrap_or_default();
        let Some(vault) = &self.upstream().vault else { return true };
        let credentials = async {
            let moved = if let Some(store) = store { vault.use_store(store).await } else { Ok(()) };
            (moved, Secrets::read(vault).await)
        };
        let mut credentials = std::pin::pin!(credentials);
        let (moved, secrets) = match timeout(RELOAD_TIMEOUT / 2, &mut credentials).await {
            Ok(outcome) => outcome,
            Err(_) => {
                // Servers that need no secret must not wait for the keyring.
                let waiting =
                    StoredVariables { secrets_problem: Some("the keyring has not answered".into()), ..stored.clone() };
                self.apply(
                    OwnConfig { config: config.clone(), problems: problems.clone(), access: access.clone() },
                    waiting,
                );
                credentials.await
            }
        };
        let is_complete = moved.is_ok() && secrets.is_ok();
        problems.extend(moved.err().map(|error| format!("credentials stay in their old store for now: {error:#}")));
        stored.secrets_problem =
            secrets.map(|read| stored.secrets = read.secrets).err().map(|error| format!("{error:#}"));
        problems
            .extend(stored.secrets_problem.iter().map(|problem| format!("cannot read the stored secrets: {problem}")));
        self.apply(OwnConfig { config, problems, access }, stored);
        is_complete
    }
}
