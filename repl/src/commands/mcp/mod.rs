//! The commands under `mcp`.

mod add;
pub(super) mod connect;
mod convert;
mod edit_servers;
mod export;
pub(crate) mod import;
mod install;
mod new_server;
mod pins;
pub(super) mod sandbox;
mod serve;
mod server_details;
pub(crate) mod servers;
mod unused_bundle;

use anyhow::Result;
use clotho_shared::json_output::{self, Printed};

use super::not_in_the_repl;
use crate::app::App;
use crate::cli::{ListArgs, McpCommand, Target};
use crate::login;

/// `outer` holds flags that were typed before the subcommand.
pub(super) async fn run(app: &mut App, command: McpCommand, outer: ListArgs) -> Result<()> {
    match command {
        McpCommand::List(list) => {
            let wait = list.wait || outer.wait;
            let check = list.check || outer.check;
            import::first_run::offer(app).await?;
            servers::list(app, wait, check, list.format.json).await
        }
        McpCommand::Get { name, format } => server_details::show(app, name, format.json).await,
        McpCommand::Search { query, format } => install::search(app, &query.join(" "), format).await,
        McpCommand::Install(args) => install::install(app, args).await,
        McpCommand::Update(args) => install::update(app, args).await,
        McpCommand::Add(args) => add::add(app, &args).await,
        McpCommand::AddJson(args) => add::add_json(app, args).await,
        McpCommand::Remove { name, scope } => edit_servers::remove(app, &name, scope).await,
        McpCommand::Enable { name } => edit_servers::set_enabled(app, &name, true),
        McpCommand::Disable { name } => edit_servers::set_enabled(app, &name, false),
        McpCommand::Sandbox(args) => sandbox::run(app, &args).await,
        McpCommand::Restart(target) => servers::restart(app, target.name).await,
        McpCommand::Auth { target: Target { name: Some(name), .. }, login_options } => {
            login::log_in(app, &name, login_options).await
        }
        McpCommand::Auth { login_options, .. } => login::log_in_to_all(app, login_options).await,
        McpCommand::Logout { name } => login::log_out(app, &name).await,
        McpCommand::Import(args) => import::import(app, args).await,
        McpCommand::Export => export::export(app),
        McpCommand::Diff { name, format } => pins::review(app, name, false, format).await,
        McpCommand::Approve(target) => pins::review(app, target.name, true, Default::default()).await,
        McpCommand::Connect(args) => connect::connect(app, args).await,
        McpCommand::Disconnect { client, yes } => connect::disconnect(app, client, yes).await,
        McpCommand::Serve { serve_options, project, skip } if !app.is_repl => {
            json_output::mark(Printed::Lines);
            serve::run(app, serve_options, project, skip).await
        }
        McpCommand::Serve { .. } | McpCommand::Files { .. } => not_in_the_repl(),
    }
}
