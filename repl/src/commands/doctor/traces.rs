//! Whether traces arrive.

use clotho_shared::Home;
use clotho_shared::wire::TraceStatus;

use super::Report;
use crate::commands::traces::{TraceFinding, finding};

impl Report {
    pub(super) fn check_traces(&mut self, status: &TraceStatus, home: &Home) {
        match finding(status, home) {
            Some(TraceFinding::Fine(text) | TraceFinding::Note(text)) => self.ok("traces", text),
            Some(TraceFinding::Warning { cause, remedy }) => self.warning("traces", cause, remedy),
            None => {}
        }
    }
}
