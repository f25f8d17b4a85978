//! The `submit_result` tool, with which a workflow's agent hands in its result.

use anyhow::Result;
use clotho_gateway_core::Output;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::validator::Validator;

/// The structured result that the model must submit. The first valid one ends the turn.
pub(crate) struct Submission {
    pub(super) schema: Value,
    validator: Validator,
    result: Mutex<Option<Value>>,
}

impl Submission {
    pub(super) const TOOL: &str = "submit_result";

    pub(crate) fn new(schema: &Value) -> Result<Self> {
        let validator = Validator::new(schema)?;
        Ok(Self { schema: schema.clone(), validator, result: Mutex::default() })
    }

    pub(crate) fn result(&self) -> Option<Value> {
        self.result.lock().clone()
    }

    pub(super) fn submit(&self, result: Value) -> Output {
        let errors = self.validator.errors(&result);
        if !errors.is_empty() {
            return Output::failure(json!({"status": "error", "message": errors.join("; ")}).to_string());
        }

        self.result.lock().get_or_insert(result);
        Output::text(r#"{"status":"ok"}"#)
    }
}
