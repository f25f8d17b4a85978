//! What servers offer besides tools, by the server's name and its own name for each.

use anyhow::{Context, Result};
use clotho_shared::json::{Json, Object};
use clotho_shared::wire::{Offers, PromptInfo, ResourceInfo};
use serde_json::Value;

use crate::door::{self, Access, ItemMethod, Request};
use crate::session::{Session, SessionServer};

/// Those of the servers that work and are not denied.
pub fn list(session: &Session) -> Offers {
    let mut offers = Offers { prompts: Vec::new(), resources: Vec::new() };
    let servers = session.servers();
    let usable = servers.iter().filter(|server| server.state().works() && !session.always_denies(&server.any_tool()));
    for server in usable.filter_map(SessionServer::running) {
        let listing = &server.status().listing.offer;
        for prompt in &listing.prompts {
            offers.prompts.push(prompt_info(server.name(), &prompt.to_value_lossy()));
        }
        for resource in listing.resources.iter().chain(&listing.templates) {
            offers.resources.push(resource_info(server.name(), &resource.to_value_lossy()));
        }
    }
    offers
}

/// The prompts that a server lists, whether they may be used or not.
pub fn prompts_of(server: &SessionServer) -> Vec<PromptInfo> {
    let Some(running) = server.running() else { return Vec::new() };
    let listing = running.status().listing;
    listing.offer.prompts.iter().map(|prompt| prompt_info(&server.name, &prompt.to_value_lossy())).collect()
}

pub async fn read_resource(access: Access<'_>, server: &str, uri: &str) -> Result<Json> {
    let params = Object::default().with("uri", Json::of(uri));
    let read = fetch(access, server, ItemMethod::ReadResource, uri, &params).await;
    read.with_context(|| format!("cannot read @{server}:{uri}"))
}

pub async fn get_prompt(access: Access<'_>, server: &str, name: &str, arguments: &Value) -> Result<Json> {
    let params = Object::default().with("name", Json::of(name)).with("arguments", Json::of(arguments));
    let prompt = fetch(access, server, ItemMethod::GetPrompt, name, &params).await;
    prompt.with_context(|| format!("cannot get the prompt /{server}:{name}"))
}

async fn fetch(access: Access<'_>, server: &str, method: ItemMethod<'_>, name: &str, params: &Object) -> Result<Json> {
    let server = access.session.server(server)?;
    Ok(door::send(access, Request::item(&server, method, name, params)).await?.json)
}

fn prompt_info(server: &str, prompt: &Value) -> PromptInfo {
    let arguments = prompt["arguments"].as_array().into_iter().flatten();
    PromptInfo {
        server: server.into(),
        name: text(&prompt["name"]),
        description: text(&prompt["description"]),
        arguments: arguments.map(|argument| text(&argument["name"])).collect(),
    }
}

fn resource_info(server: &str, resource: &Value) -> ResourceInfo {
    ResourceInfo {
        server: server.into(),
        uri: text(resource.get("uri").unwrap_or(&resource["uriTemplate"])),
        name: text(&resource["name"]),
        description: text(&resource["description"]),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
