//! The parameters of A2A's requests.

use clotho_shared::json::Json;
use clotho_shared::rpc::RpcError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::CONTENT_TYPE_NOT_SUPPORTED;

#[derive(Deserialize)]
pub(super) struct TaskParams {
    pub(super) id: String,
}

#[derive(Deserialize)]
pub(super) struct SendParams {
    message: UserMessage,
    configuration: Option<Configuration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UserMessage {
    parts: Vec<Part>,
    task_id: Option<String>,
    context_id: Option<String>,
}

/// Its `kind` is not read, since earlier versions call that `type`, and later ones have none.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    data: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    blocking: Option<bool>,
    push_notification_config: Option<Value>,
}

pub(super) fn read<T: DeserializeOwned>(params: &Json) -> Result<T, RpcError> {
    params.read().map_err(|error| RpcError::invalid_params(format!("wrong params: {error}")))
}

impl SendParams {
    /// Structured data is given to the model as JSON.
    pub(super) fn text(&self) -> Result<String, RpcError> {
        let text_of = |part: &Part| part.text.clone().or_else(|| part.data.as_ref().map(Value::to_string));
        let texts: Option<Vec<_>> = self.message.parts.iter().map(text_of).collect();
        let unsupported = || RpcError::new(CONTENT_TYPE_NOT_SUPPORTED, "this agent takes text and data, and no files");
        Ok(texts.ok_or_else(unsupported)?.join("\n"))
    }

    pub(super) fn task_id(&self) -> Option<&str> {
        self.message.task_id.as_deref().filter(|id| !id.is_empty())
    }

    pub(super) fn context_id(&self) -> Option<&str> {
        self.message.context_id.as_deref().filter(|id| !id.is_empty())
    }

    pub(super) fn is_blocking(&self) -> bool {
        self.configuration.as_ref().and_then(|configuration| configuration.blocking).unwrap_or(true)
    }

    pub(super) fn wants_push(&self) -> bool {
        self.configuration.as_ref().is_some_and(|configuration| configuration.push_notification_config.is_some())
    }
}
