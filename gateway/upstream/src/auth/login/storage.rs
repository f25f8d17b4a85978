//! Keeping a login and its file in step, although other processes use that file too.

use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::backoff::Backoff;
use clotho_shared::Secret;
use clotho_shared::blocking::run_blocking;
use clotho_shared::files::{self, Draft, Stamp};
use clotho_shared::wire::LoggedOut;

use super::{FIRST_BACKOFF, Login, MAX_BACKOFF, State};
use crate::auth::issuer::IssuerClient;
use crate::auth::record::{Record, Tokens};

impl Login {
    /// Reads the stored login, which another process may have changed.
    pub async fn load(&self) -> Result<()> {
        let _queue = self.renewing.lock().await;
        if self.stamp().is_some() || self.state.lock().unsaved.is_some() {
            let _lock = self.vault.lock(&self.settings.file).await?;
            return self.reread().await;
        }
        self.set_record(None);
        Ok(())
    }

    /// Revokes the login where the issuer allows it, and deletes it.
    pub async fn log_out(&self) -> Result<LoggedOut> {
        let _queue = self.renewing.lock().await;
        let _lock = self.vault.lock(&self.settings.file).await?;
        let existed = self.stamp().is_some();
        let revoked = self.revoke().await;

        run_blocking(|| files::remove_if_present(&self.settings.file))?;
        *self.state.lock() = State::default();
        Ok(match revoked {
            _ if !existed => LoggedOut::NoLogin,
            Ok(()) => LoggedOut::Revoked,
            Err(error) => LoggedOut::Deleted { reason: self.redactor.quote(&format!("{error:#}")) },
        })
    }

    /// The caller holds the file's lock.
    async fn revoke(&self) -> Result<()> {
        self.reread().await?;
        let record = self.state.lock().record.clone().context("it was for another URL")?;
        let tokens = record.tokens.as_ref().context("it had already ended")?;
        self.issuer_client(&record).await?.revoke(tokens).await
    }

    /// Replaces the stored login with a new one.
    pub(in crate::auth) async fn store(self: &Arc<Self>, client: &IssuerClient, tokens: Tokens) -> Result<()> {
        let _queue = self.renewing.lock().await;
        let _lock = self.vault.lock(&self.settings.file).await?;
        if let Err(error) = self.save(self.record(client, tokens), None).await {
            self.retry_unsaved();
            return Err(error);
        }

        let mut state = self.state.lock();
        state.missing_scopes.clear();
        state.outage = None;
        Ok(())
    }

    /// The caller holds the file's lock.
    pub(super) async fn reread(&self) -> Result<()> {
        let unsaved = self.state.lock().unsaved.take();
        // If the file has changed since, someone has logged in or out, and that takes precedence.
        if let Some((record, replaced)) = unsaved
            && replaced == self.stamp()
        {
            return self.save(record, None).await;
        }

        let url = Secret::new(self.settings.url.as_str());
        match self.vault.load::<Record>(&self.settings.file).await? {
            Some(unbound) if unbound.server_url.is_none() => {
                self.save(Record { server_url: Some(url), ..unbound }, None).await?
            }
            record => self.set_record(record.filter(|record| record.server_url == Some(url))),
        }
        Ok(())
    }

    pub(super) async fn save(&self, record: Record, reserved: Option<Draft>) -> Result<()> {
        // Set first, so that the tokens outlive a caller that is cancelled during the write.
        let replaced = self.stamp();
        self.state.lock().unsaved = Some((record.clone(), replaced));
        self.vault.save_reserved(&self.settings.file, &record, reserved).await?;
        self.state.lock().unsaved = None;
        self.set_record(Some(record));
        Ok(())
    }

    /// Keeps trying to save tokens that could not be saved, with a last attempt when the gateway closes.
    pub(super) fn retry_unsaved(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.unsaved.is_none() || state.is_retrying_save {
            return;
        }
        state.is_retrying_save = true;

        let login = self.clone();
        self.shutdown.tasks.spawn(async move {
            let mut backoff = Backoff::new(FIRST_BACKOFF, MAX_BACKOFF);
            loop {
                let is_closing = login.shutdown.closing.run_until_cancelled(backoff.wait()).await.is_none();
                let Err(error) = login.load().await else { break };
                if is_closing {
                    tracing::warn!(server = login.settings.server, "its renewed login is lost: {error:#}");
                    break;
                }
            }
            login.state.lock().is_retrying_save = false;
        });
    }

    fn stamp(&self) -> Stamp {
        run_blocking(|| files::stamp(&self.settings.file))
    }

    fn set_record(&self, record: Option<Record>) {
        if let Some(Record { tokens: Some(tokens), .. }) = &record {
            if let Some(refresh_token) = &tokens.refresh_token {
                self.redactor.hide_rotating(refresh_token.expose());
            }
            self.redactor.hide_rotating(tokens.access_token.expose());
            if let Some(key) = &tokens.dpop_key {
                key.hide_from(&self.redactor);
            }
        }
        self.state.lock().record = record;
    }

    pub(super) fn record(&self, client: &IssuerClient, tokens: Tokens) -> Record {
        Record {
            server_url: Some(Secret::new(self.settings.url.as_str())),
            issuer: Some(client.issuer.clone()),
            resource: client.resource(),
            client_info: Some(client.client.clone()),
            tokens: Some(tokens),
        }
    }
}
