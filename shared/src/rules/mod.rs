//! What a permission applies to: tools by a selector, or only their calls with certain arguments.
//!
//! Each kind of pattern is read in two ways. `allows` is strict, since a mistake there runs a call. `restricts`, for
//! `deny` and `ask`, takes in other spellings too, and says when it cannot tell.

mod command;
mod misplaced;
mod path;
mod syntax;
mod text;
mod url;
mod wildcard;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub use self::command::{CommandPattern, ShellCommand, UNKNOWN_TEXT, is_assignment};
pub use self::misplaced::ONLY_IN_PERMISSIONS;
pub use self::path::{Folders, PathFilter, PathPattern, resolve_links};
pub use self::text::TextPattern;
pub use self::url::UrlPattern;
use crate::{Selector, ToolIdentity, UsageError};

const EFFECT_OF_MALFORMED: &str =
    "Until it is fixed it allows nothing, and a deny or an ask holds for every call of its tool";

/// `github`, `bash(git status*)` or `github__create_issue(owner=acme, repo=web-*)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CallPattern {
    text: String,
    selector: Selector,
    arguments: Arguments,
}

#[derive(Debug, Clone)]
enum Arguments {
    Any,
    Matching(Arc<[Condition]>),
    /// With the reason. Only a file can hold such a rule, so that its other rules and its servers still load.
    Malformed(String),
}

/// What one top-level argument must be.
#[derive(Debug)]
pub struct Condition {
    pub argument: String,
    pub pattern: ValuePattern,
    /// How many characters of the pattern are not wildcards.
    literal_length: usize,
}

#[derive(Debug)]
pub enum ValuePattern {
    Command(CommandPattern),
    Path(PathPattern),
    Url(UrlPattern),
    Text(TextPattern),
}

/// Which of one tool's calls a pattern applies to.
pub enum Calls<'a> {
    None,
    All,
    Matching(&'a [Condition]),
    /// The pattern is malformed.
    Unknown,
}

/// Whether a `deny` or an `ask` applies. From the loosest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It may, for this reason.
    Unknown(&'static str),
    Yes,
}

impl From<bool> for Match {
    fn from(is_match: bool) -> Self {
        if is_match { Self::Yes } else { Self::No }
    }
}

impl CallPattern {
    pub fn calls_of(&self, tool: &ToolIdentity) -> Calls<'_> {
        match &self.arguments {
            Arguments::Malformed(_) if self.is_name_of(tool) => Calls::All,
            _ if !self.selector.matches(tool) => Calls::None,
            Arguments::Any => Calls::All,
            Arguments::Matching(conditions) => Calls::Matching(conditions),
            Arguments::Malformed(_) => Calls::Unknown,
        }
    }

    pub fn covers_every_call(&self, tool: &ToolIdentity) -> bool {
        matches!(self.calls_of(tool), Calls::All)
    }

    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    pub fn is_for_builtin(&self) -> bool {
        syntax::builtin_named(self.selector.as_str()).is_some_and(|(name, _)| name == self.selector.as_str())
    }

    pub fn conditions(&self) -> &[Condition] {
        match &self.arguments {
            Arguments::Matching(conditions) => conditions,
            Arguments::Any | Arguments::Malformed(_) => &[],
        }
    }

    /// Why it is malformed, if it is.
    pub fn error(&self) -> Option<&str> {
        match &self.arguments {
            Arguments::Malformed(error) => Some(error),
            Arguments::Any | Arguments::Matching(_) => None,
        }
    }

    pub fn malformed_warning(&self) -> Option<String> {
        self.error().map(|error| format!("the rule `{self}` is malformed: {error}. {EFFECT_OF_MALFORMED}"))
    }

    /// Whether a warning is from [`Self::malformed_warning`].
    pub fn is_malformed_warning(warning: &str) -> bool {
        warning.ends_with(EFFECT_OF_MALFORMED)
    }

    /// Ranks patterns that match the same call: the greater one says more about its arguments.
    pub fn argument_precision(&self) -> usize {
        self.conditions().iter().map(|condition| 1 + condition.literal_length).sum()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// A server or a tool may have brackets in its name, as `github(work)` does.
    fn is_name_of(&self, tool: &ToolIdentity) -> bool {
        tool.server.as_ref() == Some(&self.text) || tool.qualified == self.text || tool.dotted == self.text
    }
}

/// For a rule that is typed now. One that is malformed is refused.
impl FromStr for CallPattern {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let pattern = Self::try_from(text.to_owned())?;
        match pattern.arguments {
            Arguments::Malformed(error) => Err(UsageError(error)),
            _ => Ok(pattern),
        }
    }
}

impl TryFrom<String> for CallPattern {
    type Error = UsageError;

    fn try_from(text: String) -> Result<Self, UsageError> {
        let text = text.trim();
        let Some((tool, rest)) = syntax::split(text) else {
            return Ok(Self { text: text.into(), selector: text.parse()?, arguments: Arguments::Any });
        };
        let arguments = match syntax::conditions(tool, rest) {
            Ok(conditions) => Arguments::Matching(conditions.into()),
            Err(error) => Arguments::Malformed(error),
        };
        Ok(Self { text: text.into(), selector: tool.parse()?, arguments })
    }
}

impl From<CallPattern> for String {
    fn from(pattern: CallPattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl PartialEq for CallPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for CallPattern {}

impl PartialOrd for CallPattern {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for CallPattern {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.text.cmp(&other.text)
    }
}

impl JsonSchema for CallPattern {
    fn schema_name() -> Cow<'static, str> {
        "CallPattern".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = "A selector, and optionally a pattern for its arguments, as in `bash(git status*)`.";
        schemars::json_schema!({"type": "string", "description": description})
    }
}
