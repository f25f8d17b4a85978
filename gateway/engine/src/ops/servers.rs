//! Operations on the config and its servers.

use std::time::Duration;

use anyhow::{Context, Result};
use clotho_gateway_core::{STARTUP_TIMEOUT, Session, SessionServer, diagnostics};
use clotho_shared::bail_usage;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::config::{ServerEntry, hide_secrets};
use clotho_shared::wire::{
    Done, GetServer, ListServers, RestartServers, ReviewTools, ServerDetails, ServerStatus, Servers, ToolChanges,
};
use serde_json::Value;

use super::Operations;

impl Operations {
    pub async fn reload(&self) -> Result<Done> {
        self.gateway.refresh(true).await;
        match self.gateway.own.load().problems.as_slice() {
            [] => Ok(Done {}),
            problems => bail_usage!("{}", problems.join("\n")),
        }
    }

    pub async fn list_servers(&self, request: ListServers) -> Result<Servers> {
        let session = self.session().await?;
        session.reload_if_stale().await;
        let time_limit = Duration::try_from_secs_f64(request.wait_seconds).unwrap_or(Duration::MAX);
        if !time_limit.is_zero() {
            self.wait_for_server(session, request.wait_for.as_deref(), time_limit).await;
        }
        Ok(Servers { servers: diagnostics::statuses(session), warnings: diagnostics::warnings(session) })
    }

    pub async fn get_server(&self, GetServer { name }: GetServer) -> Result<ServerDetails> {
        let session = self.session().await?;
        let server = session.server(&name)?;
        self.wait_for_server(session, Some(&name), STARTUP_TIMEOUT).await;

        let status = status_of(session, &name)?;
        let catalog = session.catalog();
        let tools = catalog.tools.iter().filter(|tool| tool.identity.server.as_ref() == Some(&name));
        Ok(ServerDetails {
            status,
            entry: server.entry.as_ref().map(without_secrets).unwrap_or_default(),
            tool_names: tools
                .filter(|tool| session.is_available(tool))
                .map(|tool| tool.identity.exposed.clone())
                .collect(),
        })
    }

    pub async fn restart_servers(&self, request: RestartServers) -> Result<Done> {
        let servers = named_or_all(self.session().await?, request.name.as_deref())?;
        for server in servers.iter().filter_map(SessionServer::running) {
            server.restart(Some(self.client.env.clone()));
        }
        Ok(Done {})
    }

    pub async fn review_tools(&self, request: ReviewTools) -> Result<ToolChanges> {
        let session = self.session().await?;
        let servers = named_or_all(session, request.server.as_deref())?;
        self.wait_for_server(session, request.server.as_deref(), STARTUP_TIMEOUT).await;

        let mut changes = Vec::new();
        for server in servers.iter().filter_map(SessionServer::running) {
            let listing = server.status().listing;
            changes.extend(listing.changes.iter().cloned());
            if request.approve && !listing.changes.is_empty() {
                let server = server.clone();
                let others = self.gateway.pool.servers();
                spawn_blocking(move || server.approve(&listing, |_| true, &others)).await??;
            }
        }
        Ok(ToolChanges { changes })
    }

    /// Waits until the server of that name, or else every server, has started or failed to.
    pub(super) async fn wait_for_server(&self, session: &Session, name: Option<&str>, time_limit: Duration) {
        let is_needed = |server: &SessionServer| name.is_none_or(|name| name == server.name);
        session.wait_for_startup(time_limit, is_needed, |names| self.show_waiting(names)).await;
    }
}

pub(super) fn status_of(session: &Session, name: &str) -> Result<ServerStatus> {
    let status = diagnostics::statuses(session).into_iter().find(|status| status.name == name);
    status.context("the server was removed meanwhile")
}

pub(super) fn without_secrets(entry: &ServerEntry) -> Value {
    let mut written = entry.to_json();
    hide_secrets(&mut written);
    written
}

fn named_or_all(session: &Session, name: Option<&str>) -> Result<Vec<SessionServer>> {
    match name {
        Some(name) => Ok(vec![session.server(name)?]),
        None => Ok(session.servers().to_vec()),
    }
}
