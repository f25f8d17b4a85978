//! Operations on logins.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_upstream::auth::{Login, PendingLogin, Vault};
use clotho_shared::Secret;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::Reach;
use clotho_shared::wire::{BeginLogin, Done, FinishLogin, LoggedIn, LoggedOut, LoginStep, Logout, LogoutByFile};

use super::Operations;
use super::servers::status_of;

impl Operations {
    pub async fn begin_login(&self, request: BeginLogin) -> Result<LoginStep> {
        // The server's first refusal says where to log in, and with which scopes.
        self.wait_for_server(self.session().await?, Some(&request.server), Duration::MAX).await;

        let login = self.login_of(&request.server).await?;
        let (step, pending) = PendingLogin::begin(login, &request.redirect_uri, request.device).await?;
        *self.pending_login.lock() = pending.map(|pending| (request.server, pending));
        Ok(step)
    }

    pub async fn finish_login(&self, request: FinishLogin) -> Result<LoggedIn> {
        let name = request.server;
        match self.take_pending_login(&name, request.callback_url.as_ref())? {
            Some(pending) => pending.finish(request.callback_url.as_ref()).await?,
            None => ensure!(request.callback_url.is_none(), "no login to {name} has been begun"),
        }
        tracing::info!(server = name, "logged in");
        self.reconnect_users_of(&*self.login_of(&name).await?);

        let session = self.session().await?;
        self.wait_for_server(session, Some(&name), Duration::MAX).await;
        Ok(LoggedIn { server: status_of(session, &name)? })
    }

    fn take_pending_login(&self, name: &str, callback_url: Option<&Secret>) -> Result<Option<PendingLogin>> {
        let mut slot = self.pending_login.lock();
        let Some((_, pending)) = slot.as_ref().filter(|(server, _)| server == name) else { return Ok(None) };
        pending.check_address(callback_url)?;
        Ok(slot.take().map(|(_, pending)| pending))
    }

    pub async fn log_out(&self, request: Logout) -> Result<LoggedOut> {
        let login = match self.login_of(&request.server).await {
            Ok(login) => login,
            Err(cause) => self.leftover_login(&request.server).await?.ok_or(cause)?,
        };
        let outcome = login.log_out().await?;
        self.reconnect_users_of(&login);
        Ok(outcome)
    }

    /// Ends a login whatever config it came from, such as another project's.
    pub async fn log_out_by_file(&self, request: LogoutByFile) -> Result<LoggedOut> {
        let home = self.home()?;
        let mut stored = run_blocking(|| home.stored_logins()).into_iter();
        let Some((name, file)) = stored.find(|(_, file)| *file == request.file) else { return Ok(LoggedOut::NoLogin) };

        // An entry may have the client's secret, which the file does not hold.
        let login = match self.login_of(&name).await {
            Ok(login) if login.settings().file == file => login,
            _ => self.orphaned_login(&name, file).await?.context("it does not say which server it is for")?,
        };
        login.log_out().await
    }

    pub async fn delete_keyring_key(&self) -> Result<Done> {
        self.vault()?.delete_key().await?;
        Ok(Done {})
    }

    pub(super) fn vault(&self) -> Result<&Arc<Vault>> {
        self.gateway.upstream().vault.as_ref().context("this gateway has no home")
    }

    async fn login_of(&self, name: &str) -> Result<Arc<Login>> {
        let server = self.session().await?.server(name)?;
        let running = server.require_running()?;
        run_blocking(|| running.login())
    }

    /// The login that a server left behind when it was removed, switched off or given a token.
    async fn leftover_login(&self, name: &str) -> Result<Option<Arc<Login>>> {
        let is_from_another_file = match self.session().await?.server(name) {
            Ok(server) => server.source != self.home()?.config(),
            Err(_) => self.client.options.mcp_config.is_some(),
        };
        if is_from_another_file {
            return Ok(None);
        }
        self.orphaned_login(name, self.home()?.login(name, None)).await
    }

    async fn orphaned_login(&self, name: &str, file: PathBuf) -> Result<Option<Arc<Login>>> {
        let private = self.gateway.own.load().config.settings.network.private;
        let network = NetworkPolicy::allowing_private(private != Some(Reach::Deny));
        Login::load_orphaned(name, file, self.vault()?, network, self.gateway.upstream().shutdown()).await
    }

    /// One login can serve several connections, such as one for each session.
    fn reconnect_users_of(&self, login: &Login) {
        for server in self.gateway.pool.servers() {
            if server.current_login().is_some_and(|other| other.settings().file == login.settings().file) {
                server.restart(None);
            }
        }
    }
}
