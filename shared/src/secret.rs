//! A credential, as a type that cannot be printed by mistake.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{UsageError, bail_usage};

/// Text that must not be printed. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// For a value that a user has given, before it is stored.
    pub fn refuse_empty(&self) -> Result<(), UsageError> {
        if self.0.trim().is_empty() {
            bail_usage!("the value is empty, so nothing was stored");
        }
        Ok(())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[secret]")
    }
}
