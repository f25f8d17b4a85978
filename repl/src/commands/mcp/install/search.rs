//! `mcp search`.

use anyhow::Result;
use clotho_shared::text::one_line;
use clotho_shared::wire::{RegistryServer, SearchRegistry};

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(in crate::commands) async fn search(app: &mut App, query: &str, format: Format) -> Result<()> {
    let page = app.request(SearchRegistry { query: query.into() }).await?;

    let none = "No server matches. The registry looks for the first word in servers' names only.";
    Table::new(&["NAME", "VERSION", "RUNS AS", "DESCRIPTION"]).cut_to_fit().list(&page.servers, format, none, cells);
    if page.unreadable > 0 {
        terminal::warning(&format!("{} could not be read", terminal::count(page.unreadable, "result")));
    }
    if page.has_more {
        terminal::note("The registry has more; search for a longer piece of the name.");
    }
    if !page.servers.is_empty() && !format.json {
        terminal::note(&format!(
            "Anyone can publish here. Install one with `{}mcp install NAME`.",
            app.command_prefix()
        ));
    }
    Ok(())
}

fn cells(server: &RegistryServer) -> Vec<String> {
    let kinds: Vec<_> = server.packages.iter().map(String::as_str).chain(server.remote.then_some("remote")).collect();
    let mark = if server.deprecated { "(deprecated) " } else { "" };
    vec![
        server.name.clone(),
        one_line(&server.version, 20),
        one_line(&kinds.join(", "), 30),
        format!("{mark}{}", server.description),
    ]
}
