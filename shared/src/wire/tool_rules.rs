//! Which rule decides a tool.

use serde::{Deserialize, Serialize};

use crate::config::{Mode, Rule};

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolRules {
    /// What holds for a call that no exception matches.
    pub deciding: AppliedRule,
    /// The rules that hold for some of its calls, the strictest first.
    pub exceptions: Vec<AppliedRule>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedRule {
    pub rule: Rule,
    pub source: RuleSource,
    /// Whether it is in a project's config or that of `--mcp-config`, and not in the user's.
    pub in_project: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RuleSource {
    /// `--allow` or `--deny`.
    Flag {
        pattern: String,
    },
    Yolo,
    Override {
        pattern: String,
    },
    Mode {
        mode: Mode,
    },
    /// Reading a file in the working folder, unless it is secret.
    ReadsInFolder,
    /// A job's `allow` does not cover it.
    Job,
}
