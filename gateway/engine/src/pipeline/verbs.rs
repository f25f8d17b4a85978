//! What each verb does.

use anyhow::{Context, Result, ensure};
use clotho_gateway_core::ToolId;
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::one_line;
use serde_json::{Value, json};

use super::execution::Execution;
use super::jq;
use super::plan::{Plan, Verb};
use super::select::select;
use super::syntax::Word;
use crate::script_calls::{MAX_VALUE, StepOutput, parse_json, too_large};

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
                Ok(self.calls.call(&builtin("get"), arguments.to_json()).await?)
            }
            Verb::Read => {
                let path = text_arg(&args[0], "a path")?;
                let reply = self.calls.request(&builtin("read"), Json::of(&json!({"path": path}))).await?;
                Ok(select(&reply.json, "content.0.text").ok().context("it is not a text file")?.into())
            }
            Verb::Write => {
                let path = text_arg(&args[0], "a path")?;
                let encode = || Json::of(&json!({"path": path, "content": file_content(&input)}));
                let arguments = run_blocking_if_large(input.as_bytes().len(), encode);
                self.calls.request(&builtin("write"), arguments).await?;
                Ok(input.into())
            }
            Verb::Plugin(tool) => {
                let arguments = Object::default().with("input", input).with("args", Json::array(&args));
                Ok(self.calls.call(&tool.id(), arguments.to_json()).await?)
            }
            Verb::Tool(tool) => {
                let arguments = match args.pop() {
                    Some(given) => given.unquoted(),
                    None if input.is_object() => input,
                    None => Json::EMPTY_OBJECT,
                };
                ensure!(arguments.is_object(), "the arguments of {} must be a JSON object", tool.identity.dotted);
                Ok(self.calls.call(&tool.id(), arguments).await?)
            }
        }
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
