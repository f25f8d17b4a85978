//! A server's OAuth login.

use std::sync::Arc;

use anyhow::{Result, bail};
use clotho_shared::text::quoted;

use super::Server;
use crate::auth::{Login, LoginSettings};
use crate::launch::{AuthMethod, Endpoint, Launch};

impl Server {
    /// The login in use, if the server has got as far as needing one.
    pub fn current_login(&self) -> Option<Arc<Login>> {
        self.login.lock().clone()
    }

    /// The server's login, or why it cannot have one. This blocks.
    pub fn login(&self) -> Result<Arc<Login>> {
        let name = quoted(self.name());
        let Launch::Remote(endpoint) = self.resolve()? else {
            bail!("{name} is a local program, and has no login; give it a token in `env`");
        };
        if let Some(login) = self.login_for(&endpoint) {
            return Ok(login);
        }

        match endpoint.auth {
            AuthMethod::Header(header) => {
                bail!("{name} uses the token in its `{header}` header; remove that to log in")
            }
            AuthMethod::Token(_) => {
                bail!(r#"{name} uses a fixed token; set its `auth` to {{"type": "oauth"}} to log in"#)
            }
            AuthMethod::OAuth(_) => bail!("this gateway has no home folder to store a login in"),
        }
    }

    pub(crate) fn login_for(&self, endpoint: &Endpoint) -> Option<Arc<Login>> {
        let (AuthMethod::OAuth(oauth), Some(vault)) = (&endpoint.auth, &self.context.vault) else { return None };
        let file = endpoint.login_file(&self.spec, vault.home());
        let settings = LoginSettings {
            server: self.name().into(),
            url: endpoint.url.clone(),
            oauth: oauth.as_ref().clone(),
            network: self.spec.network,
            file,
        };

        let mut current = self.login.lock();
        if current.as_ref().is_none_or(|login| *login.settings() != settings) {
            let login = Login::new(settings, vault.clone(), self.redactor.clone(), self.context.shutdown());
            *current = Some(Arc::new(login));
        }
        current.clone()
    }
}
