//! Which commands a bash command line runs.
//!
//! tree-sitter's grammar is not bash's own, so its tree is trusted only for the structure: every word is unquoted
//! here from its source, and what lies between two tokens must be blank. Anything else is not understood.

mod grammar;
mod indirect;
mod options;
mod prefix;
mod quoting;
mod redirect;
mod simple_command;
mod tree;
mod word;

#[cfg(all(test, target_os = "linux"))]
mod bash_tests;
#[cfg(test)]
mod tests;

use clotho_shared::blocking::run_blocking;
use clotho_shared::rules::{CommandPattern, Match, ShellCommand};

pub(crate) use self::prefix::narrow_pattern;
pub use self::quoting::Quoting;

const NOT_UNDERSTOOD: &str = "the command line cannot be parsed; write it more simply";

#[derive(Debug, Clone)]
pub(crate) struct Command {
    pub(crate) parsed: ShellCommand,
    /// As it is written in the line.
    pub(crate) source: String,
}

#[derive(Debug, Default)]
pub(crate) struct CommandLine {
    /// Every simple command, wherever it stands.
    commands: Vec<Command>,
    /// What it has besides simple commands and the operators between them, such as "a substitution".
    pub(crate) complication: Option<&'static str>,
    /// Why it may run commands besides those.
    uncertainty: Option<&'static str>,
}

impl CommandLine {
    pub(crate) fn parse(source: &str) -> Self {
        run_blocking(|| tree::read(source))
    }

    /// One of the [`Self::plain_commands`], as a line of its own.
    pub(crate) fn of(command: Command) -> Self {
        Self { commands: vec![command], ..Self::default() }
    }

    /// The commands of a line that has no complication.
    pub(crate) fn plain_commands(&self) -> Option<&[Command]> {
        (self.complication.is_none() && !self.commands.is_empty()).then_some(&self.commands)
    }

    pub(crate) fn is_allowed_by(&self, pattern: &CommandPattern) -> bool {
        self.plain_commands().is_some_and(|commands| commands.iter().all(|command| pattern.allows(&command.parsed)))
    }

    pub(crate) fn is_restricted_by(&self, pattern: &CommandPattern) -> Match {
        run_blocking(|| indirect::restricts(pattern, self, 0))
    }
}
