//! A rule on arguments that is written where only a selector can stand, as in a toolset.

use super::syntax;
use crate::{Selector, UsageError};

pub const ONLY_IN_PERMISSIONS: &str = "only a permission can have a pattern for arguments";

impl Selector {
    /// For one that is typed now. `github(work)` may be a server's name, so it is accepted.
    pub(crate) fn parse_without_arguments(text: &str) -> Result<Self, UsageError> {
        let is_rule = |(tool, rest): &(&str, &str)| syntax::builtin_named(tool).is_some() || rest.contains('=');
        match syntax::split(text.trim()).filter(is_rule) {
            Some((tool, _)) => Err(UsageError(format!("{ONLY_IN_PERMISSIONS}; write `{tool}` here"))),
            None => text.parse(),
        }
    }

    /// Whether it is written as a rule on arguments.
    pub fn has_arguments(&self) -> bool {
        syntax::split(self.as_str()).is_some()
    }
}
