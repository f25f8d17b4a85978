//! What the REPL says before its first prompt. The prompt does not wait for servers, so those that are still starting
//! are reported when they have done so.

use anyhow::Result;
use clotho_shared::VERSION;
use clotho_shared::wire::{ChooseModel, ListServers, MarkShown, ServerState, ServerStatus, Servers};
use tokio::task::JoinSet;

use crate::app::App;
use crate::commands::job_problems;
use crate::commands::mcp::servers::{self, STARTUP_WAIT_SECONDS};
use crate::link::Link;
use crate::terminal;

/// A script's first line may need the servers, and nobody watches for their reports.
const PIPED_WAIT_SECONDS: f64 = 1.5;

/// Dropping it stops the waiting.
#[derive(Default)]
pub(super) struct StartingServers(JoinSet<Option<ServerStatus>>);

pub(super) async fn greet(app: &mut App, is_interactive: bool) -> Result<Servers> {
    let wait_seconds = if is_interactive { 0.0 } else { PIPED_WAIT_SECONDS };
    let servers = app.request(ListServers { wait_seconds, wait_for: None }).await?;
    if is_interactive {
        let model = match app.request(ChooseModel { profile: None }).await {
            Ok(chosen) => chosen.model.unwrap_or_else(|| "no model yet (/profile add sets one up)".into()),
            Err(error) => format!("no model ({error})"),
        };
        terminal::print(&format!("clotho {VERSION}, {model}. /help lists the commands."));
    }
    servers::print_table(app, &servers);
    mark_shown(app.link().await?, &servers.servers, &servers.warnings).await;
    if let Some(link) = &app.link {
        job_problems::print(app, link).await;
    }
    Ok(servers)
}

/// Tells the daemon which problems have been shown, so that a turn does not repeat them.
fn mark_shown(link: &Link, servers: &[ServerStatus], warnings: &[String]) -> impl Future<Output = ()> + use<> {
    let failed = servers.iter().filter(|server| server.error.is_some()).map(|server| server.name.clone());
    let reply = link.request(MarkShown { servers: failed.collect(), warnings: warnings.into() });
    // An older daemon lacks the method, and only repeats itself.
    async { _ = reply.await }
}

impl StartingServers {
    pub(super) fn watch(app: &App, servers: Servers) -> Self {
        let mut waits = JoinSet::new();
        let Some(link) = &app.link else { return Self(waits) };
        for server in servers.servers.into_iter().filter(|server| server.state == ServerState::Starting) {
            let name = server.name;
            let reply = link.request(ListServers { wait_seconds: STARTUP_WAIT_SECONDS, wait_for: Some(name.clone()) });
            waits.spawn(async move { reply.await.ok()?.servers.into_iter().find(|server| server.name == name) });
        }
        Self(waits)
    }

    /// A line about the next one to start or fail. Never returns once there are none. Cancel safe.
    pub(super) async fn next_report(&mut self, app: &App) -> String {
        while let Some(joined) = self.0.join_next().await {
            let Ok(Some(server)) = joined else { continue };
            if let Some(link) = &app.link {
                tokio::spawn(mark_shown(link, std::slice::from_ref(&server), &[]));
            }
            let name = &server.name;
            return if server.state.works() {
                format!("{name} is ready, with {}", terminal::count(server.tools, "tool"))
            } else {
                format!("{name} {}: {}", server.state.label(), servers::detail(app, &server))
            };
        }
        std::future::pending().await
    }
}
