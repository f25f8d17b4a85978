//! The lasting problems that a user has been told of, so that each turn does not say them again.

use std::collections::HashMap;

use clotho_gateway_base::error::Describe;
use clotho_gateway_core::ServerProblem;

use super::TurnWarning;

/// A word with this many digits is a time, a date or a process id, which differs in each attempt to start a server.
const CHANGING_DIGITS: usize = 6;

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Server(String),
    /// Any other warning is known by its text.
    Other(String),
}

/// Each subject with what was said of it.
#[derive(Default)]
pub(crate) struct Reported {
    this_turn: HashMap<Subject, String>,
    last_turn: HashMap<Subject, String>,
}

impl Reported {
    /// A problem that a whole turn did not have is forgotten, and so is reported again if it comes back.
    pub(crate) fn begin_turn(&mut self) {
        self.last_turn = std::mem::take(&mut self.this_turn);
    }

    /// Notes a warning, and returns whether it should be shown.
    pub(crate) fn add(&mut self, warning: &TurnWarning) -> bool {
        let (subject, cause) = match warning {
            TurnWarning::Unavailable { problem, .. } => (Subject::Server(problem.server().into()), cause_of(problem)),
            TurnWarning::Setup(_)
            | TurnWarning::TooManyTools(_)
            | TurnWarning::SettingRefused(_)
            | TurnWarning::ImageRefused => (Subject::Other(warning.to_string()), String::new()),
            _ => return true,
        };
        let is_known = self.this_turn.get(&subject).or(self.last_turn.get(&subject)) == Some(&cause);
        self.this_turn.insert(subject, cause);
        !is_known
    }

    pub(crate) fn forget_server(&mut self, server: &str) {
        let subject = Subject::Server(server.into());
        self.this_turn.remove(&subject);
        self.last_turn.remove(&subject);
    }
}

/// What stays the same while a server fails in the same way.
fn cause_of(problem: &ServerProblem) -> String {
    let cause = match problem {
        ServerProblem::Down { error: Some(error), .. } => error.root().summary(),
        _ => problem.cause(),
    };
    let is_steady = |word: &&str| word.chars().filter(char::is_ascii_digit).count() < CHANGING_DIGITS;
    cause.split_whitespace().filter(is_steady).collect::<Vec<_>>().join(" ")
}
