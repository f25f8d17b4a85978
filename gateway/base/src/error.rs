//! What the errors of every layer have in common.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

use clotho_shared::text::quoted;
use futures::FutureExt;

/// How far a request got before it failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// It had no effect.
    NotSent,
    /// The server said how it ended.
    Answered,
    /// It may have had its effect, so it must never be sent again.
    Unknown,
}

/// What a user can do about an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    LogIn { server: String },
    AddScope { server: String },
    ReadLog { server: String },
    EnableServer { server: String },
    ApproveTools { server: String },
    PassAllow { selector: String },
    SetPermission { selector: String },
    AllowInJob { rules: Vec<String>, file: PathBuf },
}

/// Where the reader of an error types commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandStyle {
    Repl,
    Shell,
    /// In a shell too, but what they asked for came from a form, which has no flags.
    Dashboard,
}

/// An error that keeps its remedy apart from its cause, so that each way in can word it for its own reader.
pub trait Describe {
    fn cause(&self) -> String;

    fn remedy(&self) -> Option<Remedy>;

    fn describe(&self, style: CommandStyle) -> String {
        let cause = self.cause();
        let log_in = match style {
            CommandStyle::Repl => "run /mcp auth",
            CommandStyle::Shell | CommandStyle::Dashboard => "run: clotho mcp auth",
        };
        match self.remedy() {
            None => cause,
            Some(Remedy::LogIn { server }) => format!("{cause}; {log_in} {}", quoted(&server)),
            Some(Remedy::AddScope { server }) => format!("{cause}; {log_in} {} to add it", quoted(&server)),
            Some(Remedy::ReadLog { server }) => format!("{cause} (see `clotho logs {}`)", quoted(&server)),
            Some(Remedy::EnableServer { server }) => format!("{cause}; run `clotho mcp enable {}`", quoted(&server)),
            Some(Remedy::ApproveTools { server }) => {
                format!("{cause}; see `clotho mcp diff {0}`, then run `clotho mcp approve {0}`", quoted(&server))
            }
            Some(Remedy::PassAllow { selector }) => format!("{cause}. Pass --allow {}.", quoted(&selector)),
            Some(Remedy::AllowInJob { rules, file }) => {
                let items: Vec<_> = rules.iter().map(|rule| serde_json::json!(rule).to_string()).collect();
                format!("{cause}; add {} to `allow` in {}", items.join(", "), file.display())
            }
            Some(Remedy::SetPermission { selector }) => {
                format!("{cause}; run `clotho permission set {} allow`", quoted(&selector))
            }
        }
    }
}

/// Gives a [`Describe`] type a `Display` with its remedy, so that the remedy is not lost in a chain of errors.
/// It is worded for a shell, which every reader has.
#[macro_export]
macro_rules! display_with_remedy {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&$crate::error::Describe::describe(self, $crate::error::CommandStyle::Shell))
            }
        }
    };
}
pub use crate::display_with_remedy;

#[derive(Debug, thiserror::Error)]
#[error("clotho hit an internal error; `clotho logs` has the details")]
pub struct Panicked;

/// Turns a panic into an error, so that whoever waits for the work gets an answer.
pub fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Panicked>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(|_| Panicked))
}
