//! Giving imported servers a sandbox.

use anyhow::Result;
use clotho_shared::config::{Sandbox, Transport};

use super::Addition;
use crate::app::App;
use crate::commands::sandbox::Offer;
use crate::terminal;

/// Asks once, for all the local servers that would have no sandbox.
pub(super) async fn offer(app: &mut App, new: &mut [Addition]) -> Result<()> {
    let is_open = |addition: &&mut Addition| is_undecided(addition) && Offer::in_file(app, &addition.target).is_open();
    let open: Vec<_> = new.iter_mut().filter(is_open).collect();
    let servers = match open.as_slice() {
        [] => return Ok(()),
        [only] => only.server.name.clone(),
        several => format!("the {}", terminal::count(several.len(), "local server")),
    };

    let is_wanted = Offer::ask(app, &servers).await?;
    choose(app, open, is_wanted);
    Ok(())
}

/// A server that brings a sandbox from its client keeps that one.
pub(super) fn choose<'a>(app: &App, new: impl IntoIterator<Item = &'a mut Addition>, is_wanted: bool) {
    for Addition { target, server, .. } in new.into_iter().filter(|addition| is_undecided(addition)) {
        if let Some(is_on) = Offer::in_file(app, target).value_for(is_wanted) {
            server.set_sandbox(if is_on { Sandbox::On } else { Sandbox::Off });
        }
    }
}

fn is_undecided(addition: &Addition) -> bool {
    let entry = addition.server.entry.as_ref();
    entry.is_ok_and(|entry| entry.first_transport() == Transport::Stdio && entry.sandbox.is_none())
}
