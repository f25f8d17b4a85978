//! Giving imported servers a sandbox.

use anyhow::Result;
use clotho_shared::config::{Sandbox, ServerEntry, Transport};
use clotho_shared::text::quoted;
use serde_json::json;

use super::Addition;
use crate::app::App;
use crate::commands::mcp::sandbox::{Offer, command_for, ensure_daemon_confines};
use crate::terminal::{self, visible};

/// Applies the flags, and notes each server that brings less than `mcp.sandbox` asks for.
pub(super) fn choose(app: &App, new: &mut [Addition], is_wanted: Option<bool>) {
    for addition in new {
        match own_sandbox(addition) {
            Some(Sandbox::On) => set(app, addition, true),
            _ if lacks_sandbox(addition) => is_wanted.into_iter().for_each(|is_wanted| set(app, addition, is_wanted)),
            _ => {}
        }

        let Addition { target, server, .. } = addition;
        let is_looser =
            |entry: &ServerEntry| entry.sandbox.is_some() && Offer::in_file(app, target).is_loosened_by(entry);
        if server.entry.as_ref().is_ok_and(is_looser) {
            server.notes.push("its sandbox is looser than your `mcp.sandbox`".into());
        }
    }
}

/// Asks once, for all the local servers that would have no sandbox. After `--yes`, it only says so.
pub(super) async fn offer(app: &mut App, new: &mut [Addition], may_ask: bool) -> Result<()> {
    let is_open = |addition: &&mut Addition| lacks_sandbox(addition) && Offer::in_file(app, &addition.target).is_open();
    let open: Vec<_> = new.iter_mut().filter(is_open).collect();
    let servers = match open.as_slice() {
        [] => return Ok(()),
        [only] => visible(&only.server.name),
        several => format!("the {}", terminal::count(several.len(), "local server")),
    };
    if !may_ask {
        terminal::note(&format!("Without --sandbox, {servers} can read your logins; `clotho mcp sandbox` stops that."));
        return Ok(());
    }

    let is_wanted = Offer::ask(app, &servers).await?;
    for addition in open {
        set(app, addition, is_wanted);
    }
    Ok(())
}

pub(super) async fn check_daemon(app: &mut App, new: &[Addition]) -> Result<()> {
    let is_confined = |addition: &Addition| own_sandbox(addition).is_some_and(Sandbox::is_on);
    if new.iter().any(is_confined) || !Offer::in_file(app, &app.servers_file()).is_open() {
        ensure_daemon_confines(app).await?;
    }
    Ok(())
}

/// An entry that is here already is never changed, so it may lack the sandbox that its import would have.
pub(super) fn warn_of_present(app: &App, name: &str, ours: &ServerEntry, theirs: &Addition, is_wanted: bool) {
    let Addition { source, target, server } = theirs;
    let warning = if let Some(sandbox) = server.sandbox_missing_from(ours) {
        let remedy = format!(r#"set "sandbox": {} for it in {}"#, json!(sandbox), target.display());
        format!("{name} has a stricter sandbox in {} than here; {remedy}", source.label())
    } else if is_wanted && is_unconfined(ours) {
        format!("{name} is here already, without a sandbox; run `{}`", command_for(app, &quoted(name), target))
    } else {
        return;
    };
    terminal::warning(&visible(&warning));
}

fn set(app: &App, Addition { target, server, .. }: &mut Addition, is_wanted: bool) {
    let value = Offer::in_file(app, target).value_for(is_wanted);
    server.set_sandbox(value.map(|is_on| if is_on { Sandbox::On } else { Sandbox::Off }));
}

fn own_sandbox(addition: &Addition) -> Option<&Sandbox> {
    addition.server.entry.as_ref().ok()?.sandbox.as_ref()
}

/// A `false` in someone's file does not answer for the user.
fn lacks_sandbox(addition: &Addition) -> bool {
    addition.server.entry.as_ref().is_ok_and(is_unconfined)
}

fn is_unconfined(entry: &ServerEntry) -> bool {
    let is_local = entry.command.is_some() && entry.first_transport() == Transport::Stdio;
    is_local && !entry.sandbox.as_ref().is_some_and(Sandbox::is_on)
}
