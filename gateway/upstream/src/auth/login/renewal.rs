//! Getting a new access token, ahead of time or when the server refuses the old one.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use clotho_gateway_base::backoff::Backoff;
use clotho_shared::Secret;
use clotho_shared::config::Flow;
use clotho_shared::text::quoted;

use super::{FIRST_BACKOFF, Login, MAX_BACKOFF};
use crate::auth::discovery::discover;
use crate::auth::issuer::{IssuerClient, IssuerError};
use crate::auth::record::{Record, Tokens};
use crate::error::AuthError;

/// A renewal that failed for a reason that may pass. Callers get its error until it is time to retry.
pub(super) struct Outage {
    error: AuthError,
    backoff: Backoff,
    retry_at: Instant,
}

impl Login {
    /// The tokens to use now, if there is a login.
    pub(in crate::auth) async fn fresh_tokens(self: &Arc<Self>) -> Result<Option<Tokens>, AuthError> {
        let tokens = self.tokens();
        if tokens.as_ref().is_none_or(Tokens::is_expired) && self.can_renew(tokens.as_ref()) {
            self.renew(tokens.map(|tokens| tokens.access_token)).await?;
            return Ok(self.tokens());
        }
        Ok(tokens)
    }

    /// Renews each token before it expires. Returns only when the issuer ends the login.
    pub(crate) async fn keep_fresh(self: &Arc<Self>) -> AuthError {
        loop {
            let tokens = self.tokens().filter(|tokens| self.can_renew(Some(tokens)));
            let due = tokens.as_ref().and_then(Tokens::renew_at);
            // Timers stop while a laptop sleeps, so the wall clock is read again now and then.
            let delay = match due.map(|due| due.duration_since(SystemTime::now())) {
                None => MAX_BACKOFF,
                Some(Ok(ahead)) => ahead.min(MAX_BACKOFF),
                Some(Err(_)) => match self.renew(tokens.map(|tokens| tokens.access_token)).await {
                    Err(ended @ AuthError::NeedsLogin { .. }) => return ended,
                    _ => FIRST_BACKOFF,
                },
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// A token to use in place of `stale`. The work runs in a task of its own, so a caller that
    /// gives up cannot stop it between the issuer's answer and the save.
    pub(in crate::auth) async fn renew(self: &Arc<Self>, stale: Option<Secret>) -> Result<Secret, AuthError> {
        let login = self.clone();
        let task = self.shutdown.tasks.spawn(async move {
            let _queue = login.renewing.lock().await;
            if let Some(token) = login.replacement_for(stale.as_ref()) {
                return Ok(token);
            }
            if let Some(outage) = &login.state.lock().outage
                && Instant::now() < outage.retry_at
            {
                return Err(outage.error.clone());
            }

            let renewed = login.renew_under_lock(stale.as_ref()).await;
            login.record_outcome(&renewed);
            login.retry_unsaved();
            renewed
        });
        task.await.unwrap_or_else(|error| Err(AuthError::Unavailable(error.to_string())))
    }

    /// Locks the file, rereads it, refreshes and saves, so that no two processes send the same refresh token.
    async fn renew_under_lock(&self, stale: Option<&Secret>) -> Result<Secret, AuthError> {
        let _lock = self.vault.lock(&self.settings.file).await?;
        self.reread().await?;
        if let Some(token) = self.replacement_for(stale) {
            return Ok(token);
        }

        if self.settings.oauth.flow == Flow::ClientCredentials {
            let fetched = self.fetch_with_client_credentials().await;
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
        let (Some(refresh_token), Some(_)) = (&old.refresh_token, &record.client_info) else {
            return Err(self.needs_login("its login has expired"));
        };

        let unavailable =
            |cause: String| AuthError::Unavailable(format!("the login is kept, but cannot be renewed now: {cause}"));
        let client = self
            .issuer_client(&record)
            .await
            .map_err(|error| unavailable(self.redactor.quote(&format!("{error:#}"))))?;
        // The issuer may accept this refresh token only once, so the new one must be sure to fit on the disk.
        let reserved =
            self.vault.reserve(&self.settings.file).await.map_err(|error| unavailable(format!("{error:#}")))?;

        match client.refresh(refresh_token, old.refresh_scope.as_deref()).await {
            Ok(new) => {
                let tokens = Tokens {
                    refresh_token: new.refresh_token.or(old.refresh_token),
                    scope: new.scope.or(old.scope),
                    refresh_scope: old.refresh_scope,
                    ..new
                };
                self.save(self.record(&client, tokens), Some(reserved)).await?;
                Ok(())
            }
            Err(error) if error.is_permanent() => {
                self.save(Record { tokens: None, ..record }, Some(reserved)).await?;
                Err(self.needs_login(format!("its login has ended: {error}")))
            }
            Err(error @ IssuerError::Answered { .. }) => {
                let server = quoted(&self.settings.server);
                Err(unavailable(format!("{error}; if this lasts, run `clotho mcp auth {server}`")))
            }
            Err(error) => Err(unavailable(error.to_string())),
        }
    }

    async fn fetch_with_client_credentials(&self) -> Result<Record> {
        let challenge = self.state.lock().challenge.clone();
        let mut discovered = discover(&self.settings, challenge.as_deref()).await?;
        self.check_same_issuer(&discovered)?;
        discovered.scopes.retain(|scope| scope != "offline_access");

        let client = discovered
            .client(&self.settings, "", &discovered.scopes, false, &self.redactor)
            .await?
            .context("no client_id")?;
        let dpop_key = discovered.new_dpop_key(self)?;
        let mut client = IssuerClient::new(discovered.issuer(), client, discovered.resource, dpop_key, self)?;
        let mut tokens = client
            .client_credentials(&discovered.scopes)
            .await
            .context("cannot log in with the client's credentials")?;
        tokens.scope.get_or_insert_with(|| discovered.scopes.join(" "));
        Ok(self.record(&client, tokens))
    }

    pub(super) async fn issuer_client(&self, record: &Record) -> Result<IssuerClient> {
        let mut client = record.client_info.clone().context("the login names no client")?;
        let configured = &self.settings.oauth;
        if configured.client_id.as_ref() == Some(&client.client_id) && configured.client_secret.is_some() {
            client.client_secret.clone_from(&configured.client_secret);
        }

        let (issuer, resource) = match &record.issuer {
            // An issuer may take a resource at the login and refuse it in a renewal.
            Some(issuer) if configured.resource.as_deref() == Some("") => (issuer.clone(), None),
            Some(issuer) => (issuer.clone(), record.resource.clone()),
            // Python Clotho stores no issuer.
            None => {
                let challenge = self.state.lock().challenge.clone();
                let discovered = discover(&self.settings, challenge.as_deref()).await?;
                (discovered.issuer(), discovered.resource)
            }
        };
        let dpop_key = record.tokens.as_ref().and_then(|tokens| tokens.dpop_key.clone());
        IssuerClient::new(issuer, client, resource, dpop_key, self)
    }

    pub(in crate::auth) fn forget_outage(&self) {
        self.state.lock().outage = None;
    }

    fn record_outcome(&self, renewed: &Result<Secret, AuthError>) {
        let mut state = self.state.lock();
        let mut backoff = match state.outage.take() {
            Some(outage) => outage.backoff,
            None => Backoff::new(FIRST_BACKOFF, MAX_BACKOFF),
        };
        match renewed {
            Ok(_) => tracing::info!(server = self.settings.server, "renewed the login"),
            Err(error @ AuthError::Unavailable(_)) => {
                tracing::warn!(server = self.settings.server, "{error}");
                let retry_at = Instant::now() + backoff.next_delay();
                state.outage = Some(Outage { error: error.clone(), backoff, retry_at });
            }
            Err(_) => {}
        }
    }

    fn replacement_for(&self, stale: Option<&Secret>) -> Option<Secret> {
        let tokens = self.tokens()?;
        let is_usable = Some(&tokens.access_token) != stale && !tokens.is_expired();
        is_usable.then_some(tokens.access_token)
    }

    pub(super) fn can_renew(&self, tokens: Option<&Tokens>) -> bool {
        self.settings.oauth.flow == Flow::ClientCredentials
            || tokens.is_some_and(|tokens| tokens.refresh_token.is_some())
    }
}
