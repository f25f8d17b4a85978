//! `resources`.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::json::Json;
use clotho_shared::wire::{ListOffers, ReadResource};

use super::tools::print_block;
use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn list(app: &mut App, format: Format) -> Result<()> {
    let resources = app.request(ListOffers { wait: true }).await?.resources;
    Table::new(&["RESOURCE", "NAME"]).list(&resources, format, "No server offers resources.", |resource| {
        vec![format!("@{}:{}", resource.server, resource.uri), resource.name.clone()]
    });
    Ok(())
}

pub(super) async fn read(app: &mut App, resource: &str, format: Format) -> Result<()> {
    let Some((server, uri)) = resource.trim_start_matches('@').split_once(':') else {
        bail_usage!("name a resource as server:uri; `{}resources` lists them", app.command_prefix());
    };
    let json = app.request(ReadResource { server: server.into(), uri: uri.into() }).await?.json;
    if format.json {
        terminal::print_raw_json(&json);
    } else {
        let result = Json::parse(json)?.to_value_lossy();
        for block in result["contents"].as_array().into_iter().flatten() {
            print_block(block);
        }
    }
    Ok(())
}
