//! Which of a client's own entries clotho could replace.

use std::path::Path;

use anyhow::Result;
use clotho_shared::ToolIdentity;
use clotho_shared::config::{Config, Rule, ServerConfig, ServerEntry};
use clotho_shared::wire::{ListServers, ListTools, ServerStatus};

use super::Entries;
use crate::app::App;
use crate::cli::ConnectArgs;
use crate::clients::{Place, Section};
use crate::commands::mcp::convert::{ConvertedServer, Converter};
use crate::commands::mcp::import::project_config;
use crate::terminal;

#[derive(Default)]
pub(super) struct Overlap {
    /// The entries whose tools the client would get through clotho too.
    pub(super) served: Entries,
    /// The names of the servers that clotho does not have.
    pub(super) unserved: Vec<String>,
}

pub(super) async fn overlap(app: &mut App, args: &ConnectArgs, section: &Section) -> Result<Overlap> {
    let mut configs = vec![Config::load(&app.home.config())?];
    if let Some(folder) = section.place.project() {
        configs.insert(0, Config::load(&project_config(folder))?);
    }

    let mut overlap = Overlap::default();
    let mut converter = Converter::default();
    let mut in_project = None;
    for server in &section.servers {
        let theirs = converter.convert(app, server).await?;
        // The client gets no tools from it now, so there are none to get twice.
        if theirs.entry.as_ref().is_ok_and(|entry| !entry.is_enabled()) {
            continue;
        }

        let Some((config, ours)) = configs.iter().find_map(|config| Some((config, same_server(config, &theirs)?)))
        else {
            overlap.unserved.push(server.name.clone());
            continue;
        };

        if ours.entry.as_ref().is_ok_and(|ours| theirs.sandbox_missing_from(ours).is_some()) {
            let reason = format!("its sandbox is stricter than that of clotho's {}", ours.name);
            terminal::note(&format!("{} stays enabled there: {reason}.", server.name));
            continue;
        }

        if let (Place::Project(folder), None) = (&section.place, &in_project) {
            in_project = Some(session_in(app, folder).await?);
        }
        let session = in_project.as_mut().unwrap_or(&mut *app);
        match reason_to_keep(session, args, &configs, &config.path, &ours.name, &theirs.denied_tools).await? {
            Some(reason) => terminal::note(&format!("{} stays enabled there: {reason}.", server.name)),
            None => _ = overlap.served.insert(server.name.clone(), server.original.clone()),
        }
    }

    if let Some(mut session) = in_project {
        session.disconnect().await;
    }
    Ok(overlap)
}

/// Of several, one that is enabled.
fn same_server<'a>(config: &'a Config, theirs: &ConvertedServer) -> Option<&'a ServerConfig> {
    let is_same = |ours: &&ServerConfig| ours.entry.as_ref().is_ok_and(|ours| theirs.is_same_as(ours));
    let is_off = |ours: &&ServerConfig| !ours.entry.as_ref().is_ok_and(ServerEntry::is_enabled);
    config.servers.iter().filter(is_same).min_by_key(is_off)
}

/// A session has the folder that this process was in when it opened.
async fn session_in(app: &App, folder: &Path) -> Result<App> {
    let mut session = App::new(app.options.clone(), app.is_private)?;
    let here = std::env::current_dir()?;
    std::env::set_current_dir(folder)?;
    let opened = session.link().await.map(drop);
    std::env::set_current_dir(here)?;
    opened.map(|()| session)
}

/// Why the client would lose tools if it reached this server only through clotho.
async fn reason_to_keep(
    app: &mut App,
    args: &ConnectArgs,
    configs: &[Config],
    source: &Path,
    name: &str,
    denied_tools: &[String],
) -> Result<Option<String>> {
    let listed = app.request(ListServers { wait_seconds: 10.0, wait_for: Some(name.into()) }).await?.servers;
    let is_match = |server: &&ServerStatus| server.name == name && Path::new(&server.source) == source;
    if !listed.iter().find(is_match).is_some_and(|server| server.state.works()) {
        return Ok(Some(format!("clotho's {name} is not ready; `clotho mcp` says why")));
    }

    let toolset =
        args.serve_options.toolset.as_ref().and_then(|toolset| configs.last()?.settings.toolsets.get(toolset));
    let servers: Vec<_> = listed.iter().map(|server| server.name.as_str()).collect();
    let toolset = toolset.map(|toolset| toolset.clone().with_patterns_widened(&servers));
    let toolset = toolset.as_ref();
    let is_read_only = args.serve_options.read_only || toolset.is_some_and(|toolset| toolset.read_only);
    let overrides = || configs.iter().flat_map(|config| &config.settings.permissions.tool_overrides);
    let is_withheld = |tool: &ToolIdentity| {
        let is_denied = overrides().any(|(selector, rule)| *rule == Rule::Deny && selector.covers_every_call(tool));
        is_denied || toolset.is_some_and(|toolset| !toolset.covers(tool))
    };
    for tool in app.request(ListTools::default()).await?.tools {
        if tool.server.as_deref() != Some(name) || denied_tools.contains(&tool.tool) {
            continue;
        }
        if is_read_only && !tool.read_only {
            return Ok(Some(format!("{} is not marked read-only, so clotho would withhold it", tool.name)));
        }
        let identity = ToolIdentity::new(tool.name, Some(name), &tool.tool);
        if is_withheld(&identity) {
            return Ok(Some(format!("the toolset or a rule here withholds {}", identity.exposed)));
        }
    }
    Ok(None)
}
