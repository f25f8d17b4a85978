//! Operations on pipelines and JavaScript. The user typed these, so `ask` does not ask again.

use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_core::{Access, diagnostics};
use clotho_shared::json::Json;
use clotho_shared::wire::{CodeReply, ListVerbs, PipelineReply, RunCode, RunPipeline, Stdin, Verbs};

use super::Operations;
use super::tools::{PREAPPROVED, as_duration};
use crate::code::Script;
use crate::pipeline::{self, Input, Pipeline};
use crate::script_calls::MAX_VALUE;

impl Operations {
    pub async fn run_pipeline(self: &Arc<Self>, request: RunPipeline) -> Result<PipelineReply> {
        let session = self.session().await?;
        self.show_config_errors(session);

        let caller = self.direct_caller("pipe");
        let pipeline = Pipeline::new(Access { session, grant: &PREAPPROVED, caller: &caller });
        let input = match request.stdin {
            Stdin::Absent => Input::Value(Json::NULL),
            Stdin::Unread => Input::UnreadStdin,
            Stdin::Text(text) => Input::Stdin(text),
        };
        let outcome = pipeline.run(&request.script, input, as_duration(request.timeout_seconds)).await;

        let mut json = outcome.to_json();
        if !outcome.attachments.is_empty() {
            json = json.object().unwrap_or_default().with("attachments", Json::array(&outcome.attachments)).to_json();
        }
        Ok(PipelineReply { json: json.to_string(), stdin_use: outcome.stdin_use })
    }

    pub async fn run_code(self: &Arc<Self>, request: RunCode) -> Result<CodeReply> {
        let session = self.session().await?;
        self.show_config_errors(session);

        let access = Access { session, grant: &PREAPPROVED, caller: &self.direct_caller("code") };
        let timeout = as_duration(request.timeout_seconds);
        let report = Script { access, code: &request.code, max_value: MAX_VALUE, timeout }.run().await;
        Ok(CodeReply { json: Json::of(&report.outcome).to_string(), failure: report.describe_failure() })
    }

    pub async fn list_verbs(&self, request: ListVerbs) -> Result<Verbs> {
        let session = self.session().await?;
        self.wait_for_servers(session).await;
        let verbs = pipeline::verbs(session, &PREAPPROVED, request.query.as_deref()).await;
        Ok(Verbs { verbs, missing: diagnostics::problems(session, &PREAPPROVED) })
    }
}
