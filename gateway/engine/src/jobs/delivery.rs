//! Handing a job's output to a file or a tool. Either is one call through the door.

use anyhow::{Context, Result, anyhow};
use clotho_gateway_base::caller::{Activity, Unattended};
use clotho_gateway_base::error::Describe;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, ApprovalMode, CallError, Grant, Session, ToolId};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use serde_json::{Value, json};

use super::delivery_path;
use super::document::Text;
use crate::workflow::fill_templates;

pub(super) enum Delivery {
    File { path: Text },
    Tool { tool: Text, arguments: Value },
}

/// What a run that has completed gives its deliveries.
pub(super) struct DeliveryData<'a> {
    pub(super) output: &'a str,
    /// What templates can use.
    pub(super) variables: [(&'static str, Value); 3],
}

/// A delivery with its templates filled in. Nothing has been sent.
pub(super) struct Prepared {
    pub(super) target: String,
    tool: ToolId,
    arguments: Json,
}

/// The call may have had its effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct OutcomeUnknown(pub(super) String);

/// Makes a job's deliveries. The user wrote each one out, so like a call that they type, only a `deny` stops it.
pub(super) struct Sender<'a> {
    session: &'a Session,
    grant: Grant,
    caller: Unattended,
}

impl Delivery {
    /// As it is written.
    pub(super) fn target(&self) -> &Text {
        let (Self::File { path: target } | Self::Tool { tool: target, .. }) = self;
        target
    }

    pub(super) fn tool(&self) -> Option<&Text> {
        matches!(self, Self::Tool { .. }).then(|| self.target())
    }

    pub(super) fn templates(&self) -> Value {
        match self {
            Self::File { path } => json!(path.value),
            Self::Tool { arguments, .. } => arguments.clone(),
        }
    }
}

impl<'a> Sender<'a> {
    pub(super) fn new(session: &'a Session, run: Option<&str>) -> Self {
        let caller = Unattended {
            id: session.client.id,
            name: format!("job {} delivery", session.job_name().unwrap_or_default()),
            activity: run.map(|id| Activity::Run(id.into())),
        };
        Self { session, grant: Grant::all(ApprovalMode::Preapproved), caller }
    }

    pub(super) fn access(&self) -> Access<'_> {
        Access { session: self.session, grant: &self.grant, caller: &self.caller }
    }

    pub(super) async fn prepare(&self, delivery: &Delivery, data: &DeliveryData<'_>) -> Result<Prepared> {
        let name = delivery.tool().map_or("write", |tool| &tool.value);
        let tool = door::find_tool(self.access(), name).await.map_err(|error| self.explain(&error))?;
        let fill = |tool| run_blocking(|| fill_templates(&delivery.templates(), tool, &data.variables));
        let (target, arguments) = match delivery {
            Delivery::Tool { .. } => (name.to_owned(), fill(Some(&*tool))?),
            Delivery::File { path } => {
                let filled = fill(None)?;
                let filled = filled.as_str().unwrap_or_default();
                let path = run_blocking(|| delivery_path::resolve(&self.session.client.folder, &path.value, filled))?;
                let path = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;

                let output = data.output;
                let line_end = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
                (path.to_owned(), json!({"path": path, "content": format!("{output}{line_end}")}))
            }
        };
        Ok(Prepared { target, tool: tool.id(), arguments: Json::of(&arguments) })
    }

    pub(super) async fn send(&self, prepared: Prepared) -> Result<()> {
        let sent = door::send(self.access(), Request::tool(&prepared.tool, prepared.arguments)).await;
        sent.map_err(|error| self.explain(&error))?.succeeded().map(drop)
    }

    /// A server may repeat a secret in its error.
    pub(super) fn redact(&self, text: &str) -> String {
        self.session.redactor().apply(text)
    }

    fn explain(&self, error: &CallError) -> anyhow::Error {
        let message = error.describe(self.session.client.command_style);
        if error.may_have_run() { OutcomeUnknown(message).into() } else { anyhow!(message) }
    }
}
