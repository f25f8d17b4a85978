//! What happens during a turn, for whoever watches it.

use std::time::Duration;

use clotho_gateway_base::caller::{Caller, FileChange};
use clotho_gateway_base::error::{CommandStyle, Describe};
use clotho_gateway_core::ServerProblem;
use clotho_shared::json::Json;
use futures::future::BoxFuture;

use super::{Model, TokenCounts, ToolUse};

pub(crate) trait TurnObserver: Send + Sync {
    fn show(&self, update: Update);

    /// Returns once it can take more updates.
    fn ready(&self) -> BoxFuture<'_, ()>;

    /// The caller that one of the model's calls reports to; with `None`, the turn itself.
    fn caller(&self, call: Option<&ToolUse>) -> Box<dyn Caller>;
}

pub enum Update<'a> {
    Offered {
        tools: Vec<String>,
        lacked: Vec<String>,
    },
    Text(&'a str),
    Thought(&'a str),
    Warning(TurnWarning<'a>),
    CallBegan {
        id: &'a str,
        tool: &'a str,
        arguments: &'a Json,
        /// The `agent` call whose sub-agent makes this one.
        parent: Option<&'a str>,
    },
    /// The end of what a running command has printed so far.
    CallOutput {
        id: &'a str,
        text: &'a str,
    },
    CallEnded {
        id: &'a str,
        is_error: bool,
        text: &'a str,
        change: Option<&'a FileChange>,
    },
    /// A call failed, but may have had its effect.
    OutcomeUnknown,
    /// One request to a model has ended, even if it was cut off. A summary is such a request too.
    Spent {
        model: &'a Model,
        tokens: TokenCounts,
    },
    /// How full the window is, after each answer.
    Usage {
        used: usize,
        window: usize,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum TurnWarning<'a> {
    #[error("{}", problem.describe(*style))]
    Unavailable { problem: &'a ServerProblem, style: CommandStyle },
    /// A rule or a file that the turn has to do without.
    #[error("{0}")]
    Setup(&'a str),
    #[error("{0} tools are too many to list for this model, so it searches them")]
    TooManyTools(usize),
    #[error("{0}")]
    OutOfSteps(&'a str),
    #[error("there is no file {0}, so nothing is attached for it")]
    NoSuchFile(&'a str),
    #[error("{path} is not attached: {reason}")]
    NotAttached { path: &'a str, reason: &'a str },
    #[error("the model gave an empty answer")]
    EmptyAnswer,
    #[error("the model refused an image, and gets a note in its place")]
    ImageRefused,
    #[error("the model refused `{0}`, and is asked without it")]
    SettingRefused(&'a str),
    #[error("the provider blocked the answer: {0}")]
    Blocked(&'a str),
    #[error("{cause}; trying again in {:.0} s", delay.as_secs_f32().ceil())]
    Retrying { cause: &'a str, delay: Duration },
    #[error("the chat was too long for the model, so it was summarised")]
    SummarisedAll,
    #[error("the chat was near the model's limit, so its older part was summarised")]
    SummarisedOlderPart,
    #[error("{what} was {how}")]
    Truncated { what: &'a str, how: &'a str },
}
