//! The work of a single step: calling a tool, running a pipeline, or giving a model a turn.

use anyhow::{Result, anyhow, bail};
use clotho_gateway_base::error::Describe;
use clotho_gateway_base::redact::replace_text;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, meta_tools};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;
use clotho_shared::wire::StepRecord;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::agent_step::grant_of;
use super::runner::Runner;
use super::scope::Scope;
use crate::pipeline::{Input, Pipeline};
use crate::script_calls::value_of;
use crate::workflow::definition::document::Step;
use crate::workflow::expression::template::as_text;

impl Runner<'_> {
    pub(super) async fn run_single(
        &self,
        id: &str,
        step: &Step,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        self.host.ready().await;
        let arguments = step.arguments.as_ref().map(|arguments| &arguments.value);
        if let Some(tool) = &step.tool {
            self.call_tool(id, &tool.value, arguments.unwrap_or(&json!({})), scope, record).await
        } else if let Some(script) = &step.pipe {
            self.run_pipeline(id, &script.value, arguments, scope, record).await
        } else {
            let agent = step.agent.as_ref().map(|name| name.value.as_str());
            self.run_agent(id, agent, Some(step), scope, record).await
        }
    }

    async fn call_tool(
        &self,
        id: &str,
        name: &str,
        arguments: &Value,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        let caller = self.caller(id);
        let access = Access { session: self.session, grant: &grant_of(None), caller: &*caller };
        let style = self.session.client.command_style;
        let tool = door::find_tool(access, name).await.map_err(|error| {
            let message = error.describe(style);
            record.lock().lacked = vec![message.clone()];
            anyhow!(message)
        })?;
        let arguments = Json::of(&scope.fill_for_tool(arguments, &tool).await?);

        record.lock().called.push(tool.identity.exposed.clone());
        let reply = door::send(access, Request::tool(&tool.id(), arguments)).await.map_err(|error| {
            record.lock().outcome_unknown |= error.may_have_run();
            anyhow!(error.describe(style))
        })?;

        let reply = reply.succeeded()?;
        self.set_output(record, reply.text(), &value_of(&reply));
        Ok(())
    }

    async fn run_pipeline(
        &self,
        id: &str,
        script: &str,
        arguments: Option<&Value>,
        scope: &Scope<'_>,
        record: &Mutex<StepRecord>,
    ) -> Result<()> {
        let input = match arguments {
            Some(arguments) => scope.fill(arguments).await?,
            None => scope.pipeline_input(),
        };
        let caller = self.caller(id);
        let access = Access { session: self.session, grant: &grant_of(None), caller: &*caller };

        record.lock().called.push(meta_tools::PIPELINE.into());
        let outcome = Pipeline::new(access).run(script, Input::Value(Json::of(&input)), None).await;
        record.lock().outcome_unknown |= outcome.is_unknown;
        if let Some(error) = outcome.error {
            bail!(error);
        }
        self.set_output(record, None, &outcome.value);
        Ok(())
    }

    /// Redacts a step's output and puts it in the record. The content defaults to the result as text.
    fn set_output(&self, record: &Mutex<StepRecord>, content: Option<String>, result: &Json) {
        let size = result.as_bytes().len() + content.as_ref().map_or(0, String::len);
        run_blocking_if_large(size, || {
            let result = replace_text(result, |text| self.session.redact(text)).to_value_lossy();
            let content = self.session.redact(&content.unwrap_or_else(|| as_text(&result)));

            let mut record = record.lock();
            record.content = content;
            record.result = result;
        });
    }
}
