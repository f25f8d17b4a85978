//! The `_clotho/*` requests about logins and secrets.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_upstream::auth::{Login, PendingLogin, Secrets, Vault};
use clotho_shared::wire::*;

use super::AcpConnection;

impl AcpConnection {
    pub(super) async fn begin_login(&self, request: BeginLogin) -> Result<LoginStep> {
        // The server's first refusal says where to log in, and with which scopes.
        self.wait_for_startup(&request.server).await?;
        let login = self.login_of(&request.server).await?;
        let (step, pending) = PendingLogin::begin(login, &request.redirect_uri, request.device).await?;
        *self.pending_login.lock() = pending.map(|pending| (request.server, pending));
        Ok(step)
    }

    pub(super) async fn finish_login(&self, request: FinishLogin) -> Result<LoggedIn> {
        let pending = self.pending_login.lock().take_if(|(server, _)| *server == request.server);
        match pending {
            Some((_, pending)) => pending.finish(request.callback_url.as_ref()).await?,
            None => anyhow::ensure!(request.callback_url.is_none(), "no login to {} has been begun", request.server),
        }
        tracing::info!(server = request.server, "logged in");
        self.reconnect_users_of(&*self.login_of(&request.server).await?);
        self.wait_for_startup(&request.server).await?;
        let status = self.session().await?.statuses().into_iter().find(|status| status.name == request.server);
        Ok(LoggedIn { server: status.context("the server was removed meanwhile")? })
    }

    pub(super) async fn log_out(&self, request: Logout) -> Result<LoggedOut> {
        let login = match self.login_of(&request.server).await {
            Ok(login) => login,
            Err(cause) => self.leftover_login(&request.server).await?.ok_or(cause)?,
        };
        let outcome = login.log_out().await?;
        self.reconnect_users_of(&login);
        Ok(outcome)
    }

    pub(super) async fn change_secrets(&self, change: ChangeSecrets) -> Result<SecretNames> {
        let gateway = &self.daemon.gateway;
        gateway.refresh(false).await;
        let stored = Secrets::change(self.vault()?, change).await?;
        gateway.refresh(false).await;
        Ok(SecretNames { names: stored.secrets.iter().map(|(name, _)| name.into()).collect() })
    }

    pub(super) async fn name_secrets(&self, request: NameSecrets) -> Result<SecretNames> {
        let mut stored = Secrets::read(self.vault()?).await?.secrets;
        Ok(SecretNames {
            names: request.wishes.iter().map(|(wish, value)| stored.reserve(wish, value.expose())).collect(),
        })
    }

    fn vault(&self) -> Result<&Arc<Vault>> {
        self.daemon.gateway.upstream().vault.as_ref().context("this gateway has no home")
    }

    /// The login that a server left behind when it was removed, switched off or given a token.
    async fn leftover_login(&self, name: &str) -> Result<Option<Arc<Login>>> {
        let is_anothers = match self.session().await?.member(name) {
            Ok(member) => member.source != self.daemon.home.config(),
            Err(_) => self.client.options.mcp_config.is_some(),
        };
        if is_anothers {
            return Ok(None);
        }
        let gateway = &self.daemon.gateway;
        let network = NetworkPolicy::allowing_private(
            gateway.own.load().config.settings.network.private != Some(clotho_shared::config::Reach::Deny),
        );
        Login::left_behind(name, self.vault()?, network, gateway.upstream().shutdown()).await
    }

    async fn login_of(&self, name: &str) -> Result<Arc<Login>> {
        let member = self.session().await?.member(name)?;
        member.server().with_context(|| member.why_unusable().unwrap_or_default())?.login()
    }

    async fn wait_for_startup(&self, name: &str) -> Result<()> {
        self.session()
            .await?
            .wait_for_startup(Duration::MAX, |member| member.name == name, |names| self.waiting_for(names))
            .await;
        Ok(())
    }

    /// One login can serve several connections, such as one for each session.
    fn reconnect_users_of(&self, login: &Login) {
        let uses_it = |other: Arc<Login>| other.settings().file == login.settings().file;
        for server in
            self.daemon.gateway.pool.servers().iter().filter(|server| server.current_login().is_some_and(uses_it))
        {
            server.restart(None);
        }
    }
}
