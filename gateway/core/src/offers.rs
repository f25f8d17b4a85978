//! What servers offer besides tools: prompts and resources.

use anyhow::{Context, Result, anyhow};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_upstream::Request;
use clotho_shared::json::{Json, Object};
use clotho_shared::wire::{Offers, PromptInfo, ResourceInfo};
use serde_json::Value;

use super::Session;

impl Session {
    pub fn offers(&self) -> Offers {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (mut prompts, mut resources) = (Vec::new(), Vec::new());
        for server in self.members().iter().filter_map(|member| member.server()).filter(|server| server.state().works())
        {
            let offer = &server.status().listing.offer;
            prompts.extend(offer.prompts.iter().map(Json::to_value_lossy).map(|prompt| {
                PromptInfo {
                    server: server.name().into(),
                    name: text(&prompt["name"]),
                    description: text(&prompt["description"]),
                    arguments: prompt["arguments"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(|argument| text(&argument["name"]))
                        .collect(),
                }
            }));
            resources.extend(offer.resources.iter().chain(&offer.templates).map(Json::to_value_lossy).map(
                |resource| ResourceInfo {
                    server: server.name().into(),
                    uri: text(resource.get("uri").unwrap_or(&resource["uriTemplate"])),
                    name: text(&resource["name"]),
                    description: text(&resource["description"]),
                },
            ));
        }
        Offers { prompts, resources }
    }

    pub async fn read_resource(&self, server: &str, uri: &str, caller: &dyn Caller) -> Result<Json> {
        let params = Object::default().with("uri", Json::of(uri));
        self.ask(server, "resources/read", params, caller).await.with_context(|| format!("cannot read @{server}:{uri}"))
    }

    pub async fn get_prompt(&self, server: &str, name: &str, arguments: &Value, caller: &dyn Caller) -> Result<Json> {
        let params = Object::default().with("name", Json::of(name)).with("arguments", Json::of(arguments));
        self.ask(server, "prompts/get", params, caller)
            .await
            .with_context(|| format!("cannot get the prompt /{server}:{name}"))
    }

    async fn ask(&self, server: &str, method: &str, params: Object, caller: &dyn Caller) -> Result<Json> {
        let member = self.member(server)?;
        let server = member.server().with_context(|| member.why_unusable().unwrap_or_default())?;
        let reply = server.request(Request { caller: Some(caller), ..Request::new(method, params) }).await;
        Ok(reply.map_err(|fault| anyhow!(server.redactor.apply(&fault.to_string())))?.json)
    }
}
