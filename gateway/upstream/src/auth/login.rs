//! One server's OAuth login while it is in use: loading it, keeping it fresh and ending it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::redact::Redactor;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Flow, OAuth};
use clotho_shared::files::{Draft, Stamp};
use clotho_shared::wire::{LoggedOut, LoginStatus};
use clotho_shared::{Secret, files};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use super::discovery::discover;
use super::issuer::{IssuerClient, IssuerError};
use super::record::{Record, Tokens, since_1970};
use super::{AuthError, Vault};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub struct LoginSettings {
    pub server: String,
    pub url: Url,
    /// With its variables expanded.
    pub oauth: OAuth,
    /// It holds for the issuer as for the server.
    pub network: NetworkPolicy,
    pub file: PathBuf,
}

/// The gateway waits for these tasks at exit: a renewal that is cut short loses the login.
#[derive(Clone)]
pub struct Shutdown {
    pub tasks: TaskTracker,
    pub closing: CancellationToken,
}

pub struct Login {
    pub(super) settings: LoginSettings,
    pub(super) vault: Arc<Vault>,
    pub(super) redactor: Redactor,
    pub(super) state: Mutex<State>,
    /// Callers queue here, so that only one of them waits on the file's lock.
    renewing: tokio::sync::Mutex<()>,
    shutdown: Shutdown,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) record: Option<Record>,
    /// Tokens that the disk would not take, with the stamp of the file that they replace. They are all that is left of
    /// the login.
    unsaved: Option<(Record, Stamp)>,
    is_retrying_save: bool,
    /// The server's last `WWW-Authenticate` header.
    pub(super) challenge: Option<String>,
    pub(super) missing_scopes: Vec<String>,
    outage: Option<Outage>,
}

struct Outage {
    fault: AuthError,
    backoff: Backoff,
    retry_at: Instant,
}

impl Login {
    pub fn new(settings: LoginSettings, vault: Arc<Vault>, redactor: Redactor, shutdown: Shutdown) -> Self {
        Self { settings, vault, redactor, shutdown, state: Mutex::default(), renewing: tokio::sync::Mutex::default() }
    }

    /// The stored login of a home server that no longer uses it.
    pub async fn left_behind(
        server: &str,
        vault: &Arc<Vault>,
        network: NetworkPolicy,
        shutdown: Shutdown,
    ) -> Result<Option<Arc<Self>>> {
        let file = vault.home().login(server, None);
        let url = vault.load::<Record>(&file).await?.and_then(|record| record.server_url?.expose().parse().ok());
        let settings =
            url.map(|url| LoginSettings { server: server.into(), url, oauth: OAuth::default(), network, file });
        Ok(settings.map(|settings| Arc::new(Self::new(settings, vault.clone(), Redactor::default(), shutdown))))
    }

    pub fn settings(&self) -> &LoginSettings {
        &self.settings
    }

    pub fn status(&self) -> Option<LoginStatus> {
        let tokens = self.tokens()?;
        Some(LoginStatus {
            scopes: tokens.scopes(),
            expires_at: tokens.expires_at().map(|end| since_1970(end).as_secs()),
            renews: self.can_renew(Some(&tokens)),
            missing_scopes: self.state.lock().missing_scopes.clone(),
        })
    }

    /// Reads the stored login, which another process may have changed.
    pub async fn load(&self) -> Result<()> {
        let _queue = self.renewing.lock().await;
        if self.stamp().is_some() || self.state.lock().unsaved.is_some() {
            let _lock = self.vault.lock(&self.settings.file).await?;
            return self.reread().await;
        }
        self.adopt(None);
        Ok(())
    }

    /// The token to send, if there is a login.
    pub(super) async fn bearer(self: &Arc<Self>) -> Result<Option<Secret>, AuthError> {
        let tokens = self.tokens();
        let token = tokens.as_ref().map(|tokens| tokens.access_token.clone());
        if tokens.as_ref().is_none_or(Tokens::is_expired) && self.can_renew(tokens.as_ref()) {
            return self.renew(token).await.map(Some);
        }
        Ok(token)
    }

    pub fn current_token(&self) -> Option<Secret> {
        self.tokens().map(|tokens| tokens.access_token)
    }

    /// Renews each token ahead of its end. Returns only when the issuer ends the login.
    pub async fn keep_fresh(self: &Arc<Self>) -> AuthError {
        loop {
            let tokens = self.tokens().filter(|tokens| self.can_renew(Some(tokens)));
            let due = tokens.as_ref().and_then(Tokens::renew_at);
            // Timers stop while a laptop sleeps, so the wall clock is read again now and then.
            let pause = match due.map(|due| due.duration_since(SystemTime::now())) {
                None => LAST_RETRY,
                Some(Ok(ahead)) => ahead.min(LAST_RETRY),
                Some(Err(_)) => match self.renew(tokens.map(|tokens| tokens.access_token)).await {
                    Err(ended @ AuthError::NeedsLogin { .. }) => return ended,
                    _ => FIRST_RETRY,
                },
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// A token to use in place of `stale`. The work runs in a task of its own, so a caller that
    /// gives up cannot stop it between the issuer's answer and the save.
    pub(super) async fn renew(self: &Arc<Self>, stale: Option<Secret>) -> Result<Secret, AuthError> {
        let login = self.clone();
        let task = self.shutdown.tasks.spawn(async move {
            let _queue = login.renewing.lock().await;
            if let Some(token) = login.replacement_for(stale.as_ref()) {
                return Ok(token);
            }
            if let Some(outage) = login.state.lock().outage.as_ref().filter(|outage| Instant::now() < outage.retry_at) {
                return Err(outage.fault.clone());
            }
            let renewed = login.renew_stored(stale.as_ref()).await;
            login.note_outcome(&renewed);
            login.retry_unsaved();
            renewed
        });
        task.await.unwrap_or_else(|error| Err(AuthError::Unavailable(error.to_string())))
    }

    /// Revokes the login where the issuer allows it, and deletes it.
    pub async fn log_out(&self) -> Result<LoggedOut> {
        let _queue = self.renewing.lock().await;
        let _lock = self.vault.lock(&self.settings.file).await?;
        let existed = self.stamp().is_some();
        let revoke = async {
            self.reread().await?;
            let record = self.state.lock().record.clone().context("it was for another URL")?;
            let tokens = record.tokens.as_ref().context("it had already ended")?;
            self.client_of(&record).await?.revoke(tokens).await
        };
        let revoked = revoke.await;
        run_blocking(|| files::remove_if_present(&self.settings.file))?;
        *self.state.lock() = State::default();
        Ok(match revoked {
            _ if !existed => LoggedOut::NoLogin,
            Ok(()) => LoggedOut::Revoked,
            Err(error) => LoggedOut::Deleted { reason: self.redactor.quote(&format!("{error:#}")) },
        })
    }

    /// Replaces the stored login with a new one.
    pub(super) async fn store(self: &Arc<Self>, client: &IssuerClient, tokens: Tokens) -> Result<()> {
        let _queue = self.renewing.lock().await;
        let _lock = self.vault.lock(&self.settings.file).await?;
        self.save(self.record(client, tokens), None).await.inspect_err(|_| self.retry_unsaved())?;
        let mut state = self.state.lock();
        (state.missing_scopes, state.outage) = (Vec::new(), None);
        Ok(())
    }

    pub(super) fn needs_login(&self, reason: impl Into<String>) -> AuthError {
        AuthError::NeedsLogin { server: self.settings.server.clone(), reason: reason.into() }
    }

    /// Lock, reread, refresh, save: whoever else uses the file, no refresh token is sent twice.
    async fn renew_stored(&self, stale: Option<&Secret>) -> Result<Secret, AuthError> {
        let _lock = self.vault.lock(&self.settings.file).await?;
        self.reread().await?;
        if let Some(token) = self.replacement_for(stale) {
            return Ok(token);
        }
        if self.settings.oauth.flow == Flow::ClientCredentials {
            let fetched = self.fetch_unattended().await;
            let record = fetched.map_err(|error| AuthError::Unavailable(self.redactor.quote(&format!("{error:#}"))))?;
            self.save(record, None).await?;
        } else {
            self.refresh().await?;
        }
        self.current_token().ok_or_else(|| self.needs_login("it needs a login"))
    }

    async fn refresh(&self) -> Result<(), AuthError> {
        let record = self.state.lock().record.clone().ok_or_else(|| self.needs_login("it needs a login"))?;
        let old = record.tokens.clone().ok_or_else(|| self.needs_login("its login has ended"))?;
        let refresh_token = old.refresh_token.as_ref().filter(|_| record.client_info.is_some());
        let refresh_token = refresh_token.ok_or_else(|| self.needs_login("its login has expired"))?;
        let kept =
            |cause: String| AuthError::Unavailable(format!("the login is kept, but cannot be renewed now: {cause}"));
        let client = self.client_of(&record).await.map_err(|error| kept(self.redactor.quote(&format!("{error:#}"))))?;
        // The issuer may accept this refresh token only once.
        let room = self.vault.reserve(&self.settings.file).await.map_err(|error| kept(format!("{error:#}")))?;
        match client.refresh(refresh_token).await {
            Ok(new) => {
                let (refresh_token, scope) = (new.refresh_token.or(old.refresh_token), new.scope.or(old.scope));
                Ok(self.save(self.record(&client, Tokens { refresh_token, scope, ..new }), Some(room)).await?)
            }
            Err(refusal) if IssuerError::is_definite(&refusal) => {
                self.save(Record { tokens: None, ..record }, Some(room)).await?;
                Err(self.needs_login(format!("its login has ended: {refusal}")))
            }
            Err(outage) => Err(kept(outage.to_string())),
        }
    }

    async fn fetch_unattended(&self) -> Result<Record> {
        let challenge = self.state.lock().challenge.clone();
        let mut found = discover(&self.settings, challenge.as_deref()).await?;
        found.scopes.retain(|scope| scope != "offline_access");
        let client =
            found.client(&self.settings, "", &found.scopes, false, &self.redactor).await?.context("no client_id")?;
        let client = IssuerClient::new(found.issuer(), client, found.resource, self)?;
        let mut tokens =
            client.client_credentials(&found.scopes).await.context("cannot log in with the client's credentials")?;
        tokens.scope.get_or_insert_with(|| found.scopes.join(" "));
        Ok(self.record(&client, tokens))
    }

    async fn client_of(&self, record: &Record) -> Result<IssuerClient> {
        let mut client = record.client_info.clone().context("the login names no client")?;
        let configured = &self.settings.oauth;
        if configured.client_id.as_ref() == Some(&client.client_id) && configured.client_secret.is_some() {
            client.client_secret.clone_from(&configured.client_secret);
        }
        let (issuer, resource) = match &record.issuer {
            Some(issuer) => (issuer.clone(), record.resource.clone()),
            // Python Clotho stores no issuer.
            None => {
                let challenge = self.state.lock().challenge.clone();
                discover(&self.settings, challenge.as_deref()).await.map(|found| (found.issuer(), found.resource))?
            }
        };
        IssuerClient::new(issuer, client, resource, self)
    }

    /// The caller holds the file's lock.
    async fn reread(&self) -> Result<()> {
        let unsaved = self.state.lock().unsaved.take();
        // If the file has changed since, someone has logged in or out, and that is what holds.
        if let Some((record, _)) = unsaved.filter(|(_, replaced)| *replaced == self.stamp()) {
            return self.save(record, None).await;
        }
        let url = Secret::new(self.settings.url.as_str());
        match self.vault.load::<Record>(&self.settings.file).await? {
            Some(unbound) if unbound.server_url.is_none() => {
                self.save(Record { server_url: Some(url), ..unbound }, None).await?
            }
            record => self.adopt(record.filter(|record| record.server_url == Some(url))),
        }
        Ok(())
    }

    async fn save(&self, record: Record, room: Option<Draft>) -> Result<()> {
        // Set first, so that the tokens outlive a caller that is cancelled during the write.
        let replaced = self.stamp();
        self.state.lock().unsaved = Some((record.clone(), replaced));
        self.vault.save_reserved(&self.settings.file, &record, room).await?;
        self.state.lock().unsaved = None;
        self.adopt(Some(record));
        Ok(())
    }

    /// Keeps trying to save tokens that the disk would not take, for the last time when the gateway closes.
    fn retry_unsaved(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.unsaved.is_none() || std::mem::replace(&mut state.is_retrying_save, true) {
            return;
        }
        let login = self.clone();
        self.shutdown.tasks.spawn(async move {
            let mut backoff = Backoff::new(FIRST_RETRY, LAST_RETRY);
            loop {
                let is_closing = login.shutdown.closing.run_until_cancelled(backoff.wait()).await.is_none();
                match login.load().await {
                    Err(_) if !is_closing => continue,
                    Err(error) => {
                        tracing::warn!(server = login.settings.server, "its renewed login is lost: {error:#}")
                    }
                    Ok(()) => {}
                }
                break;
            }
            login.state.lock().is_retrying_save = false;
        });
    }

    fn stamp(&self) -> Stamp {
        run_blocking(|| files::stamp(&self.settings.file))
    }

    fn adopt(&self, record: Option<Record>) {
        for tokens in record.iter().flat_map(|record| &record.tokens) {
            tokens
                .refresh_token
                .iter()
                .chain([&tokens.access_token])
                .for_each(|token| self.redactor.hide_for_now(token.expose()));
        }
        self.state.lock().record = record;
    }

    fn record(&self, client: &IssuerClient, tokens: Tokens) -> Record {
        Record {
            server_url: Some(Secret::new(self.settings.url.as_str())),
            issuer: Some(client.issuer.clone()),
            resource: client.resource(),
            client_info: Some(client.client.clone()),
            tokens: Some(tokens),
        }
    }

    fn note_outcome(&self, renewed: &Result<Secret, AuthError>) {
        let mut state = self.state.lock();
        let mut backoff =
            state.outage.take().map_or_else(|| Backoff::new(FIRST_RETRY, LAST_RETRY), |outage| outage.backoff);
        match renewed {
            Ok(_) => tracing::info!(server = self.settings.server, "renewed the login"),
            Err(fault @ AuthError::Unavailable(_)) => {
                tracing::warn!(server = self.settings.server, "{fault}");
                let retry_at = Instant::now() + backoff.next_delay();
                state.outage = Some(Outage { fault: fault.clone(), backoff, retry_at });
            }
            Err(_) => {}
        }
    }

    fn replacement_for(&self, stale: Option<&Secret>) -> Option<Secret> {
        self.tokens()
            .filter(|tokens| Some(&tokens.access_token) != stale && !tokens.is_expired())
            .map(|tokens| tokens.access_token)
    }

    fn can_renew(&self, tokens: Option<&Tokens>) -> bool {
        self.settings.oauth.flow == Flow::ClientCredentials
            || tokens.is_some_and(|tokens| tokens.refresh_token.is_some())
    }

    pub(super) fn tokens(&self) -> Option<Tokens> {
        self.state.lock().record.as_ref()?.tokens.clone()
    }
}
