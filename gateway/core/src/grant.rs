//! Which tools a caller has.

use std::fmt;

use clotho_shared::config::Toolset;
use clotho_shared::{Selector, ToolIdentity};

use crate::tool::Tool;

/// The built-ins that an MCP client has if its toolset names them, or with `--toolflow`.
const GRANTABLE_BUILTINS: [&str; 3] = ["get", "read", "write"];

/// What one caller may use. It holds for listing, searching and calling alike.
#[derive(Clone, PartialEq)]
pub struct Grant {
    pub toolset: Toolset,
    /// A login with several scopes also has what any one of these covers by itself.
    pub extra_toolsets: Vec<Toolset>,
    /// Each of these must cover a tool as well, so that a sub-agent never has more than its parent.
    pub narrowed_to: Vec<Toolset>,
    /// Whether it has `get`, `read` and `write` although its toolset does not name them.
    pub adds_builtins: bool,
    pub shows_apps: ShowsApps,
    pub approval: ApprovalMode,
}

/// A caller that shows MCP Apps makes their calls: to tools that no model gets, and by their servers' names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShowsApps {
    No,
    /// A legacy client that keeps no session has no way to say so.
    Unknown,
    Yes,
}

/// What the rule `ask` means for a caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApprovalMode {
    /// The user typed this very call.
    Preapproved,
    /// A model chose the call.
    AskUser,
    /// An MCP client asks its own user, so only an override makes us ask too.
    ClientAsks,
}

/// Why a grant does not cover a tool.
#[derive(Clone, Copy)]
pub enum Exclusion<'a> {
    NotSelected,
    Disallowed(&'a Selector),
    Builtin,
    AppOnly,
    NotReadOnly,
}

impl Grant {
    pub fn all(approval: ApprovalMode) -> Self {
        Self {
            toolset: Toolset::default(),
            extra_toolsets: Vec::new(),
            narrowed_to: Vec::new(),
            adds_builtins: false,
            shows_apps: ShowsApps::No,
            approval,
        }
    }

    /// Takes the built-ins out of a toolset that an MCP client has picked for itself.
    pub fn remove_builtins(toolset: &mut Toolset) {
        if let Some(selectors) = &mut toolset.tools {
            selectors.retain(|selector| !GRANTABLE_BUILTINS.contains(&selector.as_str()));
        }
    }

    pub fn covers_tool(&self, tool: &Tool) -> bool {
        self.exclusion_of_tool(tool).is_none()
    }

    /// Whether it covers a name, such as a meta tool's, or a server's prompts and resources. `read_only` leaves those
    /// alone. For a tool of the catalog, use [`Self::covers_tool`].
    pub fn covers(&self, tool: &ToolIdentity) -> bool {
        self.exclusion_of(tool).is_none()
    }

    pub fn exclusion_of_tool(&self, tool: &Tool) -> Option<Exclusion<'_>> {
        self.excluded_by_all(|toolset| {
            if let Some(exclusion) = self.exclusion_in(toolset, &tool.identity) {
                return Some(exclusion);
            }
            if !tool.app.is_for_models && !self.has_app_only(tool) {
                return Some(Exclusion::AppOnly);
            }
            (toolset.read_only && !tool.is_read_only).then_some(Exclusion::NotReadOnly)
        })
    }

    /// Only an app's host, and a user who types the call, have a tool that its server keeps from models.
    fn has_app_only(&self, tool: &Tool) -> bool {
        self.approval == ApprovalMode::Preapproved || (self.may_call_for_app() && tool.app.is_for_apps)
    }

    pub(crate) fn may_call_for_app(&self) -> bool {
        self.shows_apps != ShowsApps::No
    }

    pub(crate) fn exclusion_of(&self, tool: &ToolIdentity) -> Option<Exclusion<'_>> {
        self.excluded_by_all(|toolset| self.exclusion_in(toolset, tool))
    }

    /// The first toolset's reason, if each of them has one.
    fn excluded_by_all<'a>(&'a self, reason: impl Fn(&'a Toolset) -> Option<Exclusion<'a>>) -> Option<Exclusion<'a>> {
        reason(&self.toolset).filter(|_| self.extra_toolsets.iter().all(|toolset| reason(toolset).is_some()))
    }

    fn exclusion_in<'a>(&self, toolset: &'a Toolset, tool: &ToolIdentity) -> Option<Exclusion<'a>> {
        if !self.narrowed_to.iter().all(|narrower| narrower.covers(tool)) {
            return Some(Exclusion::NotSelected);
        }
        if let Some(selector) = toolset.disallowed_tools.iter().find(|selector| selector.matches(tool)) {
            return Some(Exclusion::Disallowed(selector));
        }

        let is_grantable = tool.server.is_none() && GRANTABLE_BUILTINS.contains(&tool.own.as_str());
        if is_grantable && self.adds_builtins {
            return None;
        }
        if !toolset.covers(tool) {
            return Some(Exclusion::NotSelected);
        }

        let needs_naming = tool.server.is_none() && self.approval == ApprovalMode::ClientAsks;
        let is_named = || is_grantable && toolset.tools.iter().flatten().any(|name| name.as_str() == tool.own);
        (needs_naming && !is_named()).then_some(Exclusion::Builtin)
    }

    /// Whether it may cover tools of a server that has not listed them.
    pub fn may_cover_server(&self, name: &str, prefix: &str) -> bool {
        let picks = |selectors: &[Selector]| selectors.iter().any(|selector| selector.may_match_server(name, prefix));
        let may_cover = |toolset: &Toolset| {
            toolset.tools.as_deref().is_none_or(picks)
                && !toolset.disallowed_tools.iter().any(|selector| selector.as_str() == name)
        };
        [&self.toolset].into_iter().chain(&self.extra_toolsets).any(may_cover) && self.narrowed_to.iter().all(may_cover)
    }
}

impl fmt::Display for Exclusion<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSelected => formatter.write_str("not among its tools"),
            Self::Disallowed(selector) => write!(formatter, "disallowedTools has {selector}"),
            Self::Builtin => {
                formatter.write_str("a built-in; a client gets only get, read and write, and only by name")
            }
            Self::AppOnly => formatter.write_str("only for its server's app, in a client that shows apps"),
            Self::NotReadOnly => formatter.write_str("not marked read-only"),
        }
    }
}
