//! What sets a workflow's turn apart from a chat's.

use anyhow::{Result, anyhow};
use clotho_gateway_core::Output;
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct TurnOptions {
    /// Added to the system prompt.
    pub role: Option<String>,
    pub max_steps: Option<usize>,
    pub submission: Option<Submission>,
}

/// The structured result that the model must submit. The first valid one ends the turn.
pub(crate) struct Submission {
    pub(super) schema: Value,
    validator: jsonschema::Validator,
    result: Mutex<Option<Value>>,
}

impl Submission {
    pub(super) const TOOL: &str = "submit_result";

    pub(crate) fn new(schema: &Value) -> Result<Self> {
        let validator = jsonschema::validator_for(schema).map_err(|error| anyhow!("{error}"))?;
        Ok(Self { schema: schema.clone(), validator, result: Mutex::default() })
    }

    pub(crate) fn result(&self) -> Option<Value> {
        self.result.lock().clone()
    }

    pub(super) fn submit(&self, result: Value) -> Output {
        let errors = self.validator.iter_errors(&result).take(10);
        let errors: Vec<_> = errors.map(|error| format!("result{}: {error}", error.instance_path())).collect();
        if !errors.is_empty() {
            return Output::failure(json!({"status": "error", "message": errors.join("; ")}).to_string());
        }

        self.result.lock().get_or_insert(result);
        Output::text(r#"{"status":"ok"}"#)
    }
}
