//! Checks a value against a JSON Schema, in a build that has the feature `result-schema`.

use anyhow::Result;
use serde_json::Value;

#[cfg(feature = "result-schema")]
pub(super) struct Validator(jsonschema::Validator);

#[cfg(feature = "result-schema")]
impl Validator {
    const MAX_ERRORS: usize = 10;

    pub(super) fn new(schema: &Value) -> Result<Self> {
        jsonschema::validator_for(schema).map(Self).map_err(|error| anyhow::anyhow!("{error}"))
    }

    pub(super) fn errors(&self, result: &Value) -> Vec<String> {
        let errors = self.0.iter_errors(result).take(Self::MAX_ERRORS);
        errors.map(|error| format!("result{}: {error}", error.instance_path())).collect()
    }
}

#[cfg(not(feature = "result-schema"))]
pub(super) enum Validator {}

#[cfg(not(feature = "result-schema"))]
impl Validator {
    pub(super) fn new(_schema: &Value) -> Result<Self> {
        anyhow::bail!("this build of clotho cannot check a schema; build it with the feature `result-schema`")
    }

    pub(super) fn errors(&self, _result: &Value) -> Vec<String> {
        match *self {}
    }
}
