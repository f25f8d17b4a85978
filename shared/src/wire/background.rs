//! The commands that a chat's model has left running.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// Lists them, after stopping the one whose id is `stop`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListBackground {
    pub chat: String,
    pub stop: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackgroundList {
    pub commands: Vec<BackgroundInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackgroundInfo {
    pub id: u64,
    pub command: String,
    /// `running`, or how it ended.
    pub state: String,
}

impl fmt::Display for BackgroundList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.commands.is_empty() {
            return formatter.write_str("This chat has no background commands.");
        }
        let line = |info: &BackgroundInfo| format!("{}  {}  ({})", info.id, one_line(&info.command, 200), info.state);
        formatter.write_str(&self.commands.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
