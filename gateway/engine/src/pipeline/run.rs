//! Running a script step by step, and reporting what happened.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, ensure};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::timeouts::BACKGROUND_TIMEOUT;
use clotho_gateway_base::traces::SpanKind;
use clotho_gateway_core::{Access, Grant, Session};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::one_line;
use clotho_shared::wire::StdinUse;
use serde::Serialize;

use super::execution::Execution;
use super::plan::Verb;
use super::stdin;
use super::syntax::{Word, parse};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Pipeline<'a> {
    pub(super) session: &'a Session,
    pub(super) grant: &'a Grant,
    pub(super) caller: &'a dyn Caller,
    /// A script that is only checked calls nothing, so its unknown verbs stay out of the call log.
    pub(super) is_check: bool,
}

/// What the first step gets.
pub(crate) enum Input {
    Value(Json),
    Stdin(String),
    /// A stdin that the client can still read. If the first step needs it, no step runs.
    UnreadStdin,
}

pub(crate) struct Outcome {
    /// The output of the last step that succeeded.
    pub(crate) value: Json,
    /// The blocks, such as images, that came with the value of the last step.
    pub(crate) attachments: Vec<Json>,
    pub(crate) stdin_use: StdinUse,
    pub(crate) error: Option<String>,
    /// Whether a call that failed or was cancelled may have had its effect.
    pub(crate) is_unknown: bool,
    meta: Json,
}

/// What is known so far, which is reported even if a step fails.
struct Progress<'a> {
    value: Json,
    attachments: Vec<Json>,
    stdin_use: StdinUse,
    trace: Vec<TraceEntry<'a>>,
}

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
    pub(crate) fn to_json(&self) -> Json {
        let result = match &self.error {
            Some(error) => Object::default()
                .with("status", Json::of("failure"))
                .with("error", Json::of(error))
                .with("lastValue", self.value.clone()),
            None => Object::default().with("status", Json::of("success")).with("value", self.value.clone()),
        };
        result.with("meta", self.meta.clone()).to_json()
    }
}

impl<'a> Pipeline<'a> {
    pub fn new(access: Access<'a>) -> Self {
        Self { session: access.session, grant: access.grant, caller: access.caller, is_check: false }
    }

    pub(super) fn access(&self) -> Access<'a> {
        Access { session: self.session, grant: self.grant, caller: self.caller }
    }

    pub(crate) async fn run(&self, script: &str, input: Input, limit: Option<Duration>) -> Outcome {
        let _busy = self.session.gateway.busy();
        let started = Instant::now();
        let default_limit =
            if self.access().caller.waits_in_background() { BACKGROUND_TIMEOUT } else { DEFAULT_TIMEOUT };
        let execution = Execution::new(self.access(), limit.unwrap_or(default_limit));
        let mut progress =
            Progress { value: Json::NULL, attachments: Vec::new(), stdin_use: StdinUse::Unused, trace: Vec::new() };
        let span = self.session.span(SpanKind::Internal, "pipeline");
        let result = span.scope(self.run_steps(&execution, script, input, &mut progress)).await;
        // A pipeline that asks for its stdin has not failed: it is run again with it.
        span.finish_or_fail(result.is_ok() || progress.stdin_use == StdinUse::Needed);

        let Progress { value, attachments, stdin_use, trace } = progress;
        let meta = Object::default()
            .with("trace", Json::of(&trace))
            .with("durationMs", Json::of(&started.elapsed().as_millis()))
            .with("pluginCount", Json::of(&self.plugin_count()));
        Outcome {
            value,
            attachments,
            stdin_use,
            error: result.err().map(|error| execution.describe(&error)),
            is_unknown: execution.calls.is_outcome_unknown(),
            meta: meta.to_json(),
        }
    }

    /// Resolves every verb, and runs none.
    pub async fn check(&self, script: &str) -> Result<(), String> {
        let steps = run_blocking_if_large(script.len(), || parse(script));
        let checker = Self { is_check: true, ..*self };
        for step in steps.map_err(|error| error.located_in(script))? {
            checker.plan(&step.words).await.map_err(|error| error.located_in(script))?;
        }
        Ok(())
    }

    async fn run_steps<'s>(
        &self,
        execution: &Execution<'_>,
        script: &'s str,
        input: Input,
        progress: &mut Progress<'s>,
    ) -> Result<()> {
        let steps = run_blocking_if_large(script.len(), || parse(script));
        let steps = steps.map_err(|error| anyhow!(error.located_in(script)))?;
        let mut plans = Vec::new();
        for step in &steps {
            let plan = execution.before_deadline(self.plan(&step.words)).await?;
            plans.push(plan.map_err(|error| anyhow!(error.located_in(script)))?);
        }

        progress.value = match input {
            Input::Value(value) => value,
            Input::Stdin(text) => run_blocking_if_large(text.len(), || stdin::value_for(&plans[0], &text))?,
            Input::UnreadStdin => {
                progress.stdin_use = stdin::use_by(&plans[0]);
                ensure!(progress.stdin_use != StdinUse::Needed, "the first step needs stdin");
                Json::NULL
            }
        };
        let writes_nothing = progress.value == Json::NULL && matches!(plans[0].verb, Verb::Write);
        ensure!(!writes_nothing, "write has no value yet; put a step before it");

        for (number, (step, plan)) in (1..).zip(steps.iter().zip(&plans)) {
            let started_at = timestamp();
            let started = Instant::now();
            let span = self.session.span(SpanKind::Internal, format_args!("step {}", plan.verb.name()));
            span.set_count("clotho.step.number", number);
            let output = span.scope(execution.run_step(plan, progress.value.clone())).await;
            span.finish_or_fail(output.is_ok());
            let is_last = number == steps.len();
            progress.trace.push(TraceEntry {
                step: number,
                station: step.station,
                args: step.words[1..].iter().map(Word::shown).collect(),
                ok: output.is_ok(),
                started_at,
                finished_at: timestamp(),
                duration_ms: started.elapsed().as_millis(),
                note: match &output {
                    Ok(output) => output.attachments.note(is_last),
                    Err(error) => Some(one_line(&format!("{error:#}"), 200)),
                },
            });

            let output = output?;
            progress.value = output.value;
            if is_last {
                progress.attachments = output.attachments.blocks;
            }
        }
        Ok(())
    }

    /// toolflow counts its own verbs as a plugin.
    fn plugin_count(&self) -> usize {
        let servers = self.session.servers();
        1 + servers.iter().filter(|server| server.is_plugin() && server.state().works()).count()
    }
}

fn timestamp() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
