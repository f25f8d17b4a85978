//! One attempt to connect, from resolving the entry to publishing the first listing.

use std::sync::Arc;

use clotho_gateway_base::net;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::ServerState;
use futures::FutureExt;
use tokio::time::Instant;

use super::{CRASH_LOOP_FAILURES, Failure, Supervisor};
use crate::auth::Credential;
use crate::error::{AuthError, UpstreamError};
use crate::launch::{AuthMethod, Endpoint, Launch};
use crate::pool::Listing;
use crate::pool::connection::{Connection, Target};
use crate::pool::server::StartFailure;
use crate::transport::{Remote, headers};

impl Supervisor {
    pub(super) async fn connect(&mut self) -> Result<Arc<Connection>, Failure> {
        let target = self.target().await.map_err(|error| Failure {
            error: error.into(),
            start_failure: Some(StartFailure::MissingVariableOrCommand),
        })?;
        let connection = Arc::new(Connection::open(&self.server, &target, self.era).await.map_err(classify)?);
        let listing = Listing::fetch(&connection, &self.server).await.map_err(classify)?;

        let tools = listing.tools.len();
        let version = &connection.negotiated.version;
        tracing::info!(server = self.server.name(), "ready with {tools} tools, speaking MCP {version}");
        self.publish_listing(&connection, listing).await;
        self.connection = Some(connection.clone());
        *self.server.last_used.lock() = Instant::now();
        self.publish(|status| {
            status.set_healthy(ServerState::Ready);
            status.transport = connection.transport();
            status.protocol = Some(version.clone());
            status.connection = Some(connection.clone());
            status.attempts += 1;
        });

        // Any call that asked for a connection has this one, so its notification is cleared.
        _ = self.server.wanted.notified().now_or_never();

        // A child that keeps crashing is reported to be back only once it has stayed up.
        let keeps_crashing = self.has_just_recovered || self.failures >= CRASH_LOOP_FAILURES;
        if !keeps_crashing || self.server.spec.entry.url.is_some() {
            self.report_recovery();
        }
        Ok(connection)
    }

    async fn target(&self) -> anyhow::Result<Target> {
        #[cfg(test)]
        if let Some(fake) = &self.server.context.options.fake_server {
            return Ok(Target::Fake(fake.clone()));
        }
        match run_blocking(|| self.server.resolve())? {
            Launch::Child(child) => Ok(Target::Child(child)),
            Launch::Remote(endpoint) => self.remote(*endpoint).await.map(Target::Remote),
        }
    }

    async fn remote(&self, mut endpoint: Endpoint) -> anyhow::Result<Remote> {
        let login = self.server.login_for(&endpoint);
        if let Some(login) = &login {
            login.load().await?;
        }

        let is_logged_in = login.as_ref().is_some_and(|login| login.status().is_some());
        if let Some(warning) = endpoint.cleartext_warning(is_logged_in)
            && self.server.status().warning.is_none()
        {
            tracing::warn!(server = self.server.name(), "{warning}");
            self.publish(|status| status.warning = Some(warning));
        }
        if net::is_loopback(&endpoint.url) {
            endpoint.headers.insert(headers::VIA, self.server.context.instance.parse()?);
        }

        let redactor = self.server.redactor.clone();
        let credential = match endpoint.auth {
            AuthMethod::Header(name) => Credential::Header(name),
            AuthMethod::Token(provider) => Credential::token(provider, redactor.clone()).await?,
            AuthMethod::OAuth(_) => login.map_or(Credential::Absent, Credential::Login),
        };
        let client = Remote::client(self.server.spec.network, &endpoint.url).await?;
        Ok(Remote {
            client,
            url: endpoint.url,
            headers: endpoint.headers,
            credential,
            redactor,
            cookies: Default::default(),
        })
    }
}

/// Marks the errors that another token might fix.
fn classify(error: UpstreamError) -> Failure {
    let is_bad_token = match &error {
        UpstreamError::Auth(AuthError::TokenRefused(_)) => true,
        // GitHub answers a malformed token with 400.
        UpstreamError::Http { status, .. } => status.is_client_error(),
        _ => false,
    };
    Failure { error, start_failure: is_bad_token.then_some(StartFailure::BadToken) }
}
