//! Noticing that files have changed, and applying them.
//!
//! Files are polled. That follows links into dotfiles, files that do not exist yet and network
//! folders alike, none of which a watch on a folder does. All of it runs off the workers, so
//! neither a slow disk nor a panic holds up a call.

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clotho_gateway_upstream::StoredVariables;
use clotho_gateway_upstream::auth::Secrets;
use clotho_shared::Home;
use clotho_shared::access::AccessTokens;
use clotho_shared::config::{CredentialStore, TOOLFLOW_SECRETS_FILE};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::profiles::Profiles;
use tokio::sync::OwnedMutexGuard;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

use super::GatewayState;
use super::gateway::OwnConfig;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// An editor may empty a file before it writes it. That must not stop every server.
const DEBOUNCE: Duration = Duration::from_millis(40);
/// A keyring or a disk that is slower than this is waited for in the background.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_LOAD_TIMEOUT: Duration = Duration::from_secs(30);
const KEYRING_BACKOFF: Duration = Duration::from_secs(15);

type HomeStamps = [Stamp; 7];

#[derive(Default)]
pub(super) struct ReloadState {
    /// The home's files as they were when last read.
    stamps: Option<HomeStamps>,
    /// When to try again what the keyring refused.
    retry_at: Option<Instant>,
}

/// What the home's files say, before the credential store is asked.
struct HomeFiles {
    own: OwnConfig,
    stored: StoredVariables,
    /// `None` if the config does not load.
    store: Option<CredentialStore>,
}

impl GatewayState {
    /// Waits even for a slow disk, since a session would otherwise open without the user's rules and sandboxes.
    pub(super) async fn load_home(self: &Arc<Self>, home: &Home) -> anyhow::Result<()> {
        let mut changes = self.upstream().changes.subscribe();
        self.refresh(false).await;

        let is_loaded = |own: &OwnConfig| own.config.path == home.config() || !own.problems.is_empty();
        let loaded = async {
            while !is_loaded(&self.own.load()) {
                _ = changes.changed().await;
            }
        };
        let limit = FIRST_LOAD_TIMEOUT.as_secs();
        let error =
            || format!("reading {} took longer than the limit of {limit} s; check its disk", home.path().display());
        timeout(FIRST_LOAD_TIMEOUT, loaded).await.ok().with_context(error)
    }

    pub(super) fn watch_files(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        let poll = async move {
            loop {
                sleep(POLL_INTERVAL).await;
                let Some(gateway) = weak.upgrade() else { return };
                gateway.refresh(false).await;
                if !gateway.sessions().is_empty() || !gateway.kept.is_empty() {
                    let check_files = move || {
                        gateway.reload_stale_sessions();
                        gateway.kept.release_expired(&gateway.own.load());
                    };
                    _ = spawn_blocking(check_files).await;
                }
            }
        };
        tokio::spawn(self.upstream().closing.clone().run_until_cancelled_owned(poll));
    }

    fn reload_stale_sessions(&self) {
        let mut stamps: HashMap<PathBuf, Stamp> = HashMap::new();
        let mut stale = self.sessions();
        stale.retain(|session| {
            session.has_stale_files(|path| *stamps.entry(path.into()).or_insert_with(|| stamp(path)))
        });
        if stale.is_empty() {
            return;
        }
        std::thread::sleep(DEBOUNCE);
        for session in stale {
            session.reload();
        }
        self.upstream().invalidate_catalogs();
    }

    /// Applies the home's files if they have changed, or if `is_forced`.
    pub async fn refresh(self: &Arc<Self>, is_forced: bool) {
        let Some(home) = self.home.clone() else { return };
        let Ok(state) = timeout(RELOAD_TIMEOUT, self.reload_state.clone().lock_owned()).await else { return };
        let reload = tokio::spawn(self.clone().reload_if_changed(home, state, is_forced));
        _ = timeout(RELOAD_TIMEOUT, reload).await;
    }

    async fn reload_if_changed(
        self: Arc<Self>,
        home: Home,
        mut state: OwnedMutexGuard<ReloadState>,
        is_forced: bool,
    ) -> Result<(), JoinError> {
        let (mut stamps, jobs) = stamp_home(&home).await?;
        self.jobs_folder.send_if_modified(|last| std::mem::replace(last, jobs) != jobs);

        let is_retry_due = state.retry_at.is_some_and(|at| at <= Instant::now());
        if state.stamps == Some(stamps) && !is_forced && !is_retry_due {
            return Ok(());
        }
        let [config, ..] = stamps;
        if state.stamps.is_some() && config.is_none_or(|(_, length, ..)| length == 0) {
            sleep(DEBOUNCE).await;
            (stamps, _) = stamp_home(&home).await?;
        }
        state.stamps = Some(stamps);

        let is_complete = Box::pin(self.reload(home)).await?;
        state.retry_at = (!is_complete).then(|| Instant::now() + KEYRING_BACKOFF);
        Ok(())
    }

    /// Returns whether the credential store could be used.
    async fn reload(self: &Arc<Self>, home: Home) -> Result<bool, JoinError> {
        let gateway = self.clone();
        let HomeFiles { mut own, mut stored, store } = spawn_blocking(move || gateway.read_home(&home)).await?;
        let Some(vault) = &self.upstream().vault else { return Ok(true) };

        let mut credentials = pin!(async {
            let moved = if let Some(store) = store { vault.use_store(store).await } else { Ok(()) };
            (moved, Secrets::read(vault).await)
        });
        let (moved, secrets) = match timeout(RELOAD_TIMEOUT / 2, &mut credentials).await {
            Ok(outcome) => outcome,
            Err(_) => {
                // Servers that need no secret must not wait for the keyring.
                let secrets_problem = Some("the keyring has not answered".into());
                self.apply_off_workers(own.clone(), StoredVariables { secrets_problem, ..stored.clone() }).await?;
                credentials.await
            }
        };

        let is_complete = moved.is_ok() && secrets.is_ok();
        if let Err(error) = moved {
            own.problems.push(format!("credentials stay in their old store for now: {error:#}"));
        }
        stored.secrets_problem = None;
        match secrets {
            Ok(read) => stored.secrets = read.secrets,
            Err(error) => {
                own.problems.push(format!("cannot read the stored secrets: {error:#}"));
                stored.secrets_problem = Some(format!("{error:#}"));
            }
        }
        self.apply_off_workers(own, stored).await?;
        Ok(is_complete)
    }

    async fn apply_off_workers(self: &Arc<Self>, own: OwnConfig, stored: StoredVariables) -> Result<(), JoinError> {
        let gateway = self.clone();
        spawn_blocking(move || gateway.apply(own, stored)).await
    }

    /// Each file that fails to load leaves its last good contents in force. This blocks.
    fn read_home(&self, home: &Home) -> HomeFiles {
        let mut stored = StoredVariables::clone(&self.upstream().stored.load());
        let mut problems = Vec::new();

        let loaded = self.permission_backup.load(&home.config());
        let store = loaded.as_ref().ok().map(|config| config.settings.credential_store);
        let config = loaded.unwrap_or_else(|error| {
            let last_good = &self.own.load().config;
            if last_good.path == home.config() {
                problems.push(format!("{error} (the last good config is still used)"));
                return last_good.clone();
            }
            problems.push(format!("{error} (its servers are off until it is fixed; its last good permissions hold)"));
            let mut fallback = self.permission_backup.fallback(&home.config());
            fallback.assume_sandboxes_of(&home.config());
            fallback
        });

        let dotenv = Dotenv::reread(&home.dotenv(), &stored.dotenv);
        stored.dotenv = dotenv.variables;
        problems.extend(dotenv.errors);

        match Profiles::load(&home.profiles()) {
            Ok(profiles) => {
                stored.withheld = profiles.key_variables().map(Into::into).collect();
                stored.model_keys = profiles.profiles.into_values().filter_map(|profile| profile.api_key).collect();
            }
            Err(error) => {
                stored.withheld.extend(Profiles::default().key_variables().map(Into::into));
                problems.push(format!("{error:#}"));
            }
        }

        // Tokens that cannot be read open nothing.
        let access = AccessTokens::read(home).unwrap_or_else(|error| {
            problems.push(format!("{error:#}"));
            AccessTokens::default()
        });
        HomeFiles { own: OwnConfig { config, problems, access }, stored, store }
    }
}

/// Those of the files, with the config's first, and that of the folder of jobs.
async fn stamp_home(home: &Home) -> Result<(HomeStamps, Stamp), JoinError> {
    let paths = [
        home.config(),
        home.dotenv(),
        home.secrets(),
        home.profiles(),
        home.trust(),
        home.access_tokens(),
        home.path().join(TOOLFLOW_SECRETS_FILE),
    ];
    let jobs = home.jobs();
    spawn_blocking(move || (paths.map(|path| stamp(&path)), stamp(&jobs))).await
}

#[cfg(test)]
mod tests {
    use clotho_shared::config::{Config, DefaultSandbox, Sandbox};

    use super::*;
    use crate::GatewayOptions;

    #[test]
    fn a_gateway_does_not_start_before_its_config_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        std::fs::write(home.config(), r#"{"mcp": {"sandbox": true}}"#).unwrap();

        // The only thread that could read a file is taken, as on a disk that is slow.
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap();
        runtime.spawn_blocking(|| std::thread::sleep(RELOAD_TIMEOUT * 2));
        let options = GatewayOptions { home: Some(home), ..GatewayOptions::default() };
        let gateway = runtime.block_on(GatewayState::start(Config::default(), options)).unwrap();

        assert_eq!(gateway.own.load().config.default_sandbox, DefaultSandbox::Known(Sandbox::On));
    }
}
