//! What each verb does.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Verdict};
use clotho_gateway_base::watcher::CallWatcher;
use clotho_gateway_core::{Access, ToolId};
use clotho_gateway_upstream::Reply;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::text::one_line;
use serde_json::{Value, json};

use super::attachments::Attachments;
use super::execution::{Execution, StepOutput};
use super::plan::{Plan, Verb};
use super::select::select;
use super::syntax::Word;
use super::{MAX_VALUE, jq, too_large};

impl Execution<'_> {
    pub(super) async fn run_verb(&self, plan: &Plan<'_>, input: Json) -> Result<StepOutput> {
        let mut args = run_blocking_if_large(input.as_bytes().len(), || evaluate_args(&plan.args, &input))?;
        match &plan.verb {
            Verb::Echo => Ok(args.into_iter().next().unwrap_or(input).into()),
            Verb::Json => {
                let text = input.as_str().context("json needs the current value to be a string")?;
                Ok(parse_json(&text).context("the text is not JSON")?.into())
            }
            Verb::Jq => {
                let program = text_arg(&args[0], "a jq program")?;
                Ok(jq::run(&program, &input, self.access.session.gateway.upstream()).await?.into())
            }
            Verb::Get => {
                let url = text_arg(&args[0], "a URL")?;
                let headers = args.get(1).cloned().unwrap_or(Json::NULL);
                let arguments = Object::default().with("url", Json::of(&url)).with("headers", headers);
                self.call(&builtin("get"), arguments.to_json()).await
            }
            Verb::Read => {
                let path = text_arg(&args[0], "a path")?;
                let reply = self.request(&builtin("read"), Json::of(&json!({"path": path}))).await?;
                Ok(select(&reply.json, "content.0.text").ok().context("it is not a text file")?.into())
            }
            Verb::Write => {
                let path = text_arg(&args[0], "a path")?;
                let encode = || Json::of(&json!({"path": path, "content": file_content(&input)}));
                let arguments = run_blocking_if_large(input.as_bytes().len(), encode);
                self.request(&builtin("write"), arguments).await?;
                Ok(input.into())
            }
            Verb::Plugin(tool) => {
                let arguments = Object::default().with("input", input).with("args", Json::array(&args));
                self.call(&tool.id(), arguments.to_json()).await
            }
            Verb::Tool(tool) => {
                let arguments = match args.pop() {
                    Some(given) => given.unquoted(),
                    None if input.is_object() => input,
                    None => Json::EMPTY_OBJECT,
                };
                ensure!(arguments.is_object(), "the arguments of {} must be a JSON object", tool.identity.dotted);
                self.call(&tool.id(), arguments).await
            }
        }
    }

    async fn call(&self, tool: &ToolId, arguments: Json) -> Result<StepOutput> {
        let reply = self.request(tool, arguments).await?;
        let read = || StepOutput { value: value_of(&reply), attachments: Attachments::of(&reply) };
        Ok(run_blocking_if_large(reply.json.as_bytes().len(), read))
    }

    async fn request(&self, tool: &ToolId, arguments: Json) -> Result<Reply> {
        let access = Access { caller: &StepCaller(self.access.caller), ..self.access };
        let reply = self.send(access, tool, arguments).await?;
        reply.succeeded().with_context(|| format!("{} failed", tool.dotted()))
    }
}

/// A result's structured content, else its text, parsed if that is JSON, else its blocks.
pub fn value_of(reply: &Reply) -> Json {
    let member = |key| select(&reply.json, key).ok().filter(|value| *value != Json::NULL);
    if let Some(structured) = member("structuredContent") {
        return structured;
    }
    match reply.text() {
        Some(text) => parse_json(&text).unwrap_or_else(|_| Json::of(&text)),
        None => member("content").unwrap_or(Json::NULL),
    }
}

fn evaluate_args(words: &[Word], input: &Json) -> Result<Vec<Json>> {
    let mut args = Vec::new();
    let mut size = 0;
    for word in words {
        let arg = word.value(input)?;
        size += arg.as_bytes().len();
        ensure!(size <= MAX_VALUE, too_large());
        args.push(arg);
    }
    Ok(args)
}

fn text_arg(arg: &Json, what: &str) -> Result<String> {
    arg.read().ok().with_context(|| format!("{what} must be text, not {}", one_line(&arg.to_string(), 80)))
}

fn parse_json(text: &str) -> serde_json::Result<Json> {
    Json::parse(text.trim_start_matches('\u{feff}').to_owned())
}

/// Text is written as it is, and any other value as indented JSON.
fn file_content(value: &Json) -> String {
    match value.to_value() {
        Ok(Value::String(text)) => text,
        Ok(value) => format!("{value:#}"),
        Err(_) => value.as_str().map_or_else(|| value.to_string(), Into::into),
    }
}

fn builtin(name: &str) -> ToolId {
    ToolId { server: None, name: name.into() }
}

/// The pipeline's caller, as one step sees it. A step cannot hand a question back as its result,
/// and the progress of many steps would not add up.
struct StepCaller<'a>(&'a dyn Caller);

#[async_trait]
impl Caller for StepCaller<'_> {
    fn id(&self) -> CallerId {
        self.0.id()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        self.0.approve(approval).await
    }

    fn activity(&self) -> Option<&Activity> {
        self.0.activity()
    }

    fn capabilities(&self) -> Json {
        self.0.capabilities()
    }

    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        self.0.answer(method, params).await
    }

    fn waiting_for(&self, servers: &str) {
        self.0.waiting_for(servers);
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        self.0.watcher()
    }
}
