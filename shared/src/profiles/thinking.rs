//! How much a model is asked to think before it answers.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Thinking {
    Off,
    Low,
    Medium,
    High,
}

impl Thinking {
    /// For the APIs that take a word.
    pub fn effort(self) -> &'static str {
        match self {
            Self::Off => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }

    /// For the APIs that take a number of tokens.
    pub fn budget(self) -> u32 {
        match self {
            Self::Off => 0,
            Self::Low => 1024,
            Self::Medium => 4096,
            Self::High => 16_384,
        }
    }
}

impl TryFrom<String> for Thinking {
    type Error = String;

    fn try_from(level: String) -> Result<Self, String> {
        Self::from_str(level.trim(), true)
            .map_err(|_| format!("unknown level of thinking `{level}`; use off, low, medium or high"))
    }
}
