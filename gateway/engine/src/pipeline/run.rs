//! Running a script step by step, and reporting what happened.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, ensure};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::{Access, Grant, Session};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, Object};
use clotho_shared::text::one_line;
use serde::Serialize;

use super::execution::Execution;
use super::plan::Verb;
use super::syntax::{Word, parse};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Pipeline<'a> {
    pub(super) session: &'a Session,
    pub(super) grant: &'a Grant,
    pub(super) caller: &'a dyn Caller,
    /// A script that is only checked calls nothing, so its unknown verbs stay out of the call log.
    pub(super) is_check: bool,
}

pub struct Outcome {
    /// The output of the last step that succeeded.
    pub value: Json,
    pub error: Option<String>,
    /// Whether a call that failed or was cancelled may have had its effect.
    pub is_unknown: bool,
    meta: Json,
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
    pub fn to_json(&self) -> Json {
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

    pub async fn run(&self, script: &str, mut value: Json, limit: Option<Duration>) -> Outcome {
        let _busy = self.session.gateway.busy();
        let started = Instant::now();
        let execution = Execution::new(self.access(), limit.unwrap_or(DEFAULT_TIMEOUT));
        let mut trace = Vec::new();
        let result = self.run_steps(&execution, script, &mut value, &mut trace).await;

        let meta = Object::default()
            .with("trace", Json::of(&trace))
            .with("durationMs", Json::of(&started.elapsed().as_millis()))
            .with("pluginCount", Json::of(&self.plugin_count()));
        Outcome {
            value,
            error: result.err().map(|error| execution.describe(&error)),
            is_unknown: execution.is_outcome_unknown(),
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
        value: &mut Json,
        trace: &mut Vec<TraceEntry<'s>>,
    ) -> Result<()> {
        let steps = run_blocking_if_large(script.len(), || parse(script));
        let steps = steps.map_err(|error| anyhow!(error.located_in(script)))?;
        let mut plans = Vec::new();
        for step in &steps {
            let plan = execution.before_deadline(self.plan(&step.words)).await?;
            plans.push(plan.map_err(|error| anyhow!(error.located_in(script)))?);
        }
        let writes_nothing = *value == Json::NULL && matches!(plans[0].verb, Verb::Write);
        ensure!(!writes_nothing, "write has no value yet, and stdin is not read; put a step before it");

        for (step, plan) in steps.iter().zip(&plans) {
            let started_at = timestamp();
            let started = Instant::now();
            let output = execution.run_step(plan, value.clone()).await;
            trace.push(TraceEntry {
                step: trace.len() + 1,
                station: step.station,
                args: step.words[1..].iter().map(Word::shown).collect(),
                ok: output.is_ok(),
                started_at,
                finished_at: timestamp(),
                duration_ms: started.elapsed().as_millis(),
                note: output.as_ref().err().map(|error| one_line(&format!("{error:#}"), 200)),
            });
            *value = output?;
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
