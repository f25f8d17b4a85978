//! Taking back a turn's changes to files.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Undo {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Undone {
    pub restored: Vec<String>,
    /// Files that the turn had created.
    pub removed: Vec<String>,
    /// The other tools of that turn that may have changed something.
    pub not_undone: Vec<String>,
}

impl fmt::Display for Undone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sentences = Vec::new();
        if !self.restored.is_empty() {
            sentences.push(format!("Restored {}.", self.restored.join(", ")));
        }
        if !self.removed.is_empty() {
            sentences.push(format!("Removed {}.", self.removed.join(", ")));
        }
        if sentences.is_empty() {
            sentences.push("That turn changed no file with write or edit.".into());
        }
        if !self.not_undone.is_empty() {
            sentences.push(format!("/undo cannot undo {}, which that turn ran.", self.not_undone.join(", ")));
        }
        formatter.write_str(&sentences.join(" "))
    }
}
