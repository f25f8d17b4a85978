//! Running a script, step by step, and saying what happened.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, Verdict};
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, CallError, Grant, Session, ToolId};
use clotho_gateway_upstream::Reply;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::RpcError;
use clotho_shared::text::one_line;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::plan::{Plan, Verb, Wrapper};
use super::select::select;
use super::syntax::{Word, parse};
use super::{MAX_VALUE, jq, too_large};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_ITEMS: usize = 10_000;
const MAX_AT_ONCE: usize = 8;

pub struct Pipeline<'a> {
    pub(super) session: &'a Session,
    pub(super) grant: &'a Grant,
    pub(super) caller: &'a dyn Caller,
}

pub struct Outcome {
    /// The last one that a step gave.
    pub value: Json,
    pub error: Option<String>,
    /// Whether its last call may have had its effect, though it failed.
    pub is_unknown: bool,
    meta: Json,
}

#[derive(Debug, thiserror::Error)]
#[error("the pipeline passed its time limit of {}, and was cancelled", humantime::format_duration(*.0))]
struct Late(Duration);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraceEntry<'a> {
    step: usize,
    station: &'a str,
    args: Vec<Json>,
    ok: bool,
    started_at: String,
    finished_at: String,
    duration_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Outcome {
    pub fn to_json(&self) -> Json {
        let result =
            Object::default().with("status", Json::of(if self.error.is_some() { "failure" } else { "success" }));
        let result = match &self.error {
            Some(error) => result.with("error", Json::of(error)).with("lastValue", self.value.clone()),
            None => result.with("value", self.value.clone()),
        };
        result.with("meta", self.meta.clone()).to_json()
    }
}

impl<'a> Pipeline<'a> {
    pub fn new(access: Access<'a>) -> Self {
        Self { session: access.session, grant: access.grant, caller: access.caller }
    }

    pub(super) fn access(&self) -> Access<'a> {
        Access { session: self.session, grant: self.grant, caller: self.caller }
    }
    pub async fn run(&self, script: &str, mut value: Json, limit: Option<Duration>) -> Outcome {
        let (_busy, began, mut trace) = (self.session.gateway.busy(), Instant::now(), Vec::new());
        let ran = self.run_steps(script, &mut value, &mut trace, limit.unwrap_or(DEFAULT_TIME_LIMIT)).await;
        // toolflow counts its own verbs as a plugin.
        let plugins =
            1 + self.session.servers().iter().filter(|member| member.is_plugin() && member.state().works()).count();
        let meta = Object::default()
            .with("trace", Json::of(&trace))
            .with("durationMs", Json::of(&began.elapsed().as_millis()))
            .with("pluginCount", Json::of(&plugins));
        let is_unknown = ran
            .as_ref()
            .is_err_and(|error| error.is::<Late>() || error.downcast_ref().is_some_and(CallError::may_have_run));
        Outcome { value, is_unknown, error: ran.err().map(|error| format!("{error:#}")), meta: meta.to_json() }
    }

    /// Finds every verb, and runs none.
    pub async fn check(&self, script: &str) -> Result<(), String> {
        for step in parse(script).map_err(|slip| slip.located_in(script))? {
            self.plan(&step.words).await.map_err(|slip| slip.located_in(script))?;
        }
        Ok(())
    }

    async fn run_steps<'s>(
        &self,
        script: &'s str,
        value: &mut Json,
        trace: &mut Vec<TraceEntry<'s>>,
        limit: Duration,
    ) -> Result<()> {
        let began = Instant::now();
        let late = |_| anyhow!(Late(limit));
        let steps = parse(script).map_err(|slip| anyhow!(slip.located_in(script)))?;
        let mut plans = Vec::new();
        for step in &steps {
            let plan = tokio::time::timeout(limit.saturating_sub(began.elapsed()), self.plan(&step.words)).await;
            plans.push(plan.map_err(late)?.map_err(|slip| anyhow!(slip.located_in(script)))?);
        }
        let writes_nothing = *value == Json::NULL && matches!(plans[0].verb, Verb::Write);
        ensure!(!writes_nothing, "write has no value yet, and stdin is not read; put a step before it");
        let (seats, now) =
            (Semaphore::new(MAX_AT_ONCE), || humantime::format_rfc3339_millis(SystemTime::now()).to_string());
        for (step, plan) in steps.iter().zip(&plans) {
            let (started_at, started) = (now(), Instant::now());
            let work = self.apply(&plan.wrappers, plan, value.clone(), &seats);
            let output =
                tokio::time::timeout(limit.saturating_sub(began.elapsed()), work).await.map_err(late).flatten();
            trace.push(TraceEntry {
                step: trace.len() + 1,
                station: step.station,
                args: step.words[1..].iter().map(Word::shown).collect(),
                ok: output.is_ok(),
                started_at,
                finished_at: now(),
                duration_ms: started.elapsed().as_millis(),
                note: output.as_ref().err().map(|error| one_line(&format!("{error:#}"), 200)),
            });
            *value = output?;
        }
        Ok(())
    }

    fn apply<'f>(
        &'f self,
        wrappers: &'f [Wrapper],
        plan: &'f Plan,
        input: Json,
        seats: &'f Semaphore,
    ) -> BoxFuture<'f, Result<Json>> {
        async move {
            match wrappers {
                [Wrapper::Tee, inner @ ..] => self.apply(inner, plan, input.clone(), seats).await.map(|_| input),
                [Wrapper::Each, inner @ ..] => {
                    let items = input.items().context("each needs the current value to be an array")?;
                    ensure!(items.len() <= MAX_ITEMS, "each takes a limit of {MAX_ITEMS} items, not {}", items.len());
                    let started = futures::stream::iter(items).map(|item| self.apply(inner, plan, item, seats));
                    let (mut results, mut outputs, mut size) = (started.buffered(MAX_AT_ONCE), Vec::new(), 0);
                    while let Some(result) = results.next().await {
                        let output = result.with_context(|| format!("item {}", outputs.len()))?;
                        size += output.as_bytes().len();
                        ensure!(size <= MAX_VALUE, too_large());
                        outputs.push(output);
                    }
                    Ok(Json::array(&outputs))
                }
                [] => {
                    let _seat = seats.acquire().await?;
                    let output = self.run_verb(plan, input).await?;
                    ensure!(output.as_bytes().len() <= MAX_VALUE, too_large());
                    Ok(output)
                }
            }
        }
        .boxed()
    }

    async fn run_verb(&self, plan: &Plan<'_>, input: Json) -> Result<Json> {
        let (mut args, mut size) = (Vec::new(), 0);
        for word in &plan.args {
            size += args.push_mut(word.value(&input)?).as_bytes().len();
            ensure!(size <= MAX_VALUE, too_large());
        }
        let text = |what: &str| {
            args[0]
                .read::<String>()
                .ok()
                .with_context(|| format!("{what} must be text, not {}", one_line(&args[0].to_string(), 80)))
        };
        match &plan.verb {
            Verb::Echo => Ok(args.into_iter().next().unwrap_or(input)),
            Verb::Json => {
                let text = input.as_str().context("json needs the current value to be a string")?;
                Json::parse(text.trim_start_matches('\u{feff}').to_owned()).context("the text is not JSON")
            }
            Verb::Jq => jq::run(&text("a jq program")?, &input, self.session.gateway.upstream()).await,
            Verb::Get => {
                let arguments = Object::default().with("url", Json::of(&text("a URL")?));
                self.call(
                    &builtin("get"),
                    arguments.with("headers", args.get(1).cloned().unwrap_or(Json::NULL)).to_json(),
                )
                .await
            }
            Verb::Read => {
                let reply = self.reply_of(&builtin("read"), Json::of(&json!({"path": text("a path")?}))).await?;
                select(&reply.json, "content.0.text").ok().context("it is not a text file")
            }
            Verb::Write => {
                let content = match input.to_value() {
                    Ok(Value::String(text)) => text,
                    Ok(value) => format!("{value:#}"),
                    Err(_) => input.as_str().map_or_else(|| input.to_string(), Into::into),
                };
                self.call(&builtin("write"), Json::of(&json!({"path": text("a path")?, "content": content})))
                    .await
                    .map(|_| input)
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

    async fn call(&self, tool: &ToolId, arguments: Json) -> Result<Json> {
        self.reply_of(tool, arguments).await.map(|reply| value_of(&reply))
    }

    async fn reply_of(&self, tool: &ToolId, arguments: Json) -> Result<Reply> {
        let access = Access { caller: &StepCaller(self.caller), ..self.access() };
        let reply = door::send(access, Request::tool(tool, arguments)).await?;
        reply.succeeded().with_context(|| format!("{} failed", tool.dotted()))
    }
}

fn builtin(name: &str) -> ToolId {
    ToolId { server: None, name: name.into() }
}

/// A result's structured content, else its text, parsed if that is JSON, else its blocks.
pub fn value_of(reply: &Reply) -> Json {
    let member = |key| select(&reply.json, key).ok().filter(|value| *value != Json::NULL);
    let parsed =
        |text: String| Json::parse(text.trim_start_matches('\u{feff}').to_owned()).unwrap_or_else(|_| Json::of(&text));
    member("structuredContent").or_else(|| reply.text().map(parsed)).or_else(|| member("content")).unwrap_or(Json::NULL)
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

    fn capabilities(&self) -> Json {
        self.0.capabilities()
    }

    async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        self.0.answer(method, params).await
    }

    fn waiting_for(&self, servers: &str) {
        self.0.waiting_for(servers);
    }
}
