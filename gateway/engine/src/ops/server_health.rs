//! Operations that say whether servers work, and what each one needs from the user.

use std::collections::BTreeMap;

use anyhow::Result;
use clotho_gateway_base::error::Describe;
use clotho_gateway_core::{SessionServer, diagnostics};
use clotho_gateway_upstream::describe_changes;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::ServerEntry;
use clotho_shared::text::{command_line, contains_words, one_line};
use clotho_shared::wire::{
    GetServersOverview, Health, InspectServer, ServerInspection, ServerState, ServerStatus, ServerSummary,
    ServersOverview,
};
use serde_json::Value;

use super::Operations;
use super::servers::{status_of, without_secrets};

const MAX_LISTED_TOOLS: usize = 20;

impl Operations {
    pub async fn servers_overview(&self, request: GetServersOverview) -> Result<ServersOverview> {
        let session = self.session().await?;
        session.reload_if_stale().await;
        let summarize = |status: ServerStatus| Some(self.summarize(&session.server(&status.name).ok()?, status));
        let mut servers: Vec<_> =
            run_blocking(|| diagnostics::statuses(session).into_iter().filter_map(summarize).collect());

        let total = servers.len();
        let working = servers.iter().filter(|server| server.status.state.works()).count();
        let tools = servers.iter().map(|server| server.status.tools).sum();
        let mut counts = BTreeMap::new();
        for server in &servers {
            *counts.entry(server.health).or_default() += 1;
        }

        servers.retain(|server| {
            let has_query =
                [&server.status.name, &server.target].iter().any(|text| contains_words(text, &request.query));
            has_query && request.health.is_none_or(|health| health == server.health)
        });
        servers.sort_by_key(|server| server.health != Health::Attention);
        let warnings = run_blocking(|| diagnostics::warnings(session));
        Ok(ServersOverview { servers, counts, working, total, tools, warnings })
    }

    pub async fn inspect_server(&self, InspectServer { name }: InspectServer) -> Result<ServerInspection> {
        let session = self.session().await?;
        session.reload_if_stale().await;
        let server = session.server(&name)?;
        let status = status_of(session, &name)?;

        let sandbox = status.sandbox.iter().map(|sandbox| &sandbox.config).filter(|config| config.is_on());
        let limits = sandbox.flat_map(|config| config.describe_limits()).map(|(label, text)| (label.into(), text));
        let catalog = session.catalog();
        let tools = catalog.tools.iter().filter(|tool| tool.identity.server.as_ref() == Some(&name));
        Ok(ServerInspection {
            entry: server.entry.as_ref().map(without_secrets).unwrap_or_default(),
            limits: limits.collect(),
            first_tools: tools
                .take(MAX_LISTED_TOOLS.min(status.tools))
                .map(|tool| (tool.identity.exposed.clone(), one_line(&tool.definition.description, 200)))
                .collect(),
            summary: self.summarize(&server, status),
        })
    }

    fn summarize(&self, server: &SessionServer, mut status: ServerStatus) -> ServerSummary {
        let now = server.running().map(|running| running.status());
        let changes = now.as_ref().map_or(&[][..], |now| &now.listing.changes);
        // The summary counts the changes, so the warning that names the commands for them is left out.
        if let Some(first) = changes.first() {
            let tools: Vec<_> = changes.iter().map(|change| change.tool.clone()).collect();
            let about_changes = describe_changes(&server.name, &tools, first.is_held);
            status.warnings.retain(|warning| *warning != about_changes);
        }
        status.variables = status.outside_variables().map(|(name, place)| (name.clone(), place.clone())).collect();

        let can_log_in = server.running().is_some_and(|running| running.current_login().is_some());
        let lacks_scope = status.login.as_ref().is_some_and(|login| !login.missing_scopes.is_empty());
        let health = match status.state {
            ServerState::Starting => Health::Starting,
            ServerState::Disabled if status.error.is_none() => Health::Off,
            state if state.works() && changes.is_empty() && !lacks_scope => Health::Working,
            _ => Health::Attention,
        };
        let is_down = matches!(status.state, ServerState::Failed | ServerState::NeedsAuth);
        ServerSummary {
            health,
            unset_variable: server.running().filter(|_| is_down).and_then(|running| running.unset_variables().next()),
            target: server.entry.as_ref().map(target_of).unwrap_or_default(),
            cause: now.as_ref().and_then(|now| now.error.as_ref()).map(Describe::cause).or(status.error.clone()),
            is_enabled: server.entry.as_ref().is_none_or(ServerEntry::is_enabled),
            is_editable: self.is_editable(server),
            can_log_in,
            needs_login: can_log_in && (status.state == ServerState::NeedsAuth || lacks_scope),
            changes: changes.len(),
            status,
        }
    }
}

fn target_of(entry: &ServerEntry) -> String {
    let entry = without_secrets(entry);
    let arguments = entry["args"].as_array().into_iter().flatten();
    let words = [&entry["url"], &entry["command"]].into_iter().chain(arguments).filter_map(Value::as_str);
    one_line(&command_line(words.map(String::from)), 300)
}
