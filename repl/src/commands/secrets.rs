//! `secret`. A value is never an argument, where shell history and `ps` would show it.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use clotho_shared::variables::{as_variable_name, is_variable_name};
use clotho_shared::wire::{ChangeSecrets, NameSecrets};
use clotho_shared::{Secret, bail_usage};

use super::secret_users;
use crate::app::App;
use crate::cli::SecretCommand;
use crate::terminal::{self, Table};

pub(super) async fn run(app: &mut App, command: SecretCommand) -> Result<()> {
    match command {
        SecretCommand::Set { name } if !is_variable_name(&name) => {
            bail_usage!("give only a variable's name, such as GITHUB_TOKEN; its value is asked for, or read from stdin")
        }
        SecretCommand::Set { name } => {
            let value = if app.is_repl || std::io::stdin().is_terminal() {
                app.input.ask_hidden(&format!("Value of {name} (not shown):")).await?
            } else {
                Secret::new(app.input.rest().await?.trim_end_matches(['\r', '\n']))
            };
            value.refuse_empty()?;
            app.request(ChangeSecrets::Set { name: name.clone(), value }).await?;
            terminal::print(&format!("Stored {name}."));
        }
        SecretCommand::Remove { name } => {
            app.request(ChangeSecrets::Remove { name: name.clone() }).await?;
            terminal::print(&format!("Removed {name}."));
            if let Some(users) = secret_users::find(app, &app.servers_file()).of(&name) {
                let command = format!("{}secret set {name}", app.command_prefix());
                terminal::warning(&format!("{name} is still needed by {users}; export it, or run `{command}`"));
            }
        }
        SecretCommand::List(format) => {
            let names = app.request(ChangeSecrets::Nothing).await?.names;
            let users = secret_users::find(app, &app.servers_file());
            Table::new(&["SECRET", "USED BY"]).list(&names, format, "No secrets yet.", |name| {
                vec![name.clone(), users.of(name).unwrap_or_else(|| "-".into())]
            });
        }
    }
    Ok(())
}

/// Stores a value under a name made from `preferred`, without replacing another, and returns that name.
pub(crate) async fn store_under_new_name(app: &mut App, preferred: &str, value: Secret) -> Result<String> {
    let request = NameSecrets { proposals: vec![(as_variable_name(preferred), value.clone())] };
    let name = app.request(request).await?.names.pop().context("the daemon gave no name for the secret")?;
    app.request(ChangeSecrets::Set { name: name.clone(), value }).await?;
    Ok(name)
}
