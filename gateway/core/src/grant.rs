//! Which tools a caller has.

use clotho_shared::config::Toolset;
use clotho_shared::{Selector, ToolIdentity};

use crate::tool::Tool;

/// The built-ins that an MCP client has if its toolset names them.
const GRANTABLE_BUILTINS: [&str; 3] = ["get", "read", "write"];

/// What one caller may use. It holds for listing, searching and calling alike.
#[derive(Clone, PartialEq)]
pub struct Grant {
    pub toolset: Toolset,
    pub approval: ApprovalMode,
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

impl Grant {
    pub fn all(approval: ApprovalMode) -> Self {
        Self { toolset: Toolset::default(), approval }
    }

    /// Only a user who types the call has a tool that its server keeps from models.
    pub fn covers_tool(&self, tool: &Tool) -> bool {
        (!tool.is_app_only || self.approval == ApprovalMode::Preapproved) && self.covers(&tool.identity)
    }

    /// Whether it covers a name, such as a meta tool's. For a tool of the catalog, use [`Self::covers_tool`].
    pub fn covers(&self, tool: &ToolIdentity) -> bool {
        let needs_naming = tool.server.is_none() && self.approval == ApprovalMode::ClientAsks;
        let is_named = || {
            GRANTABLE_BUILTINS.contains(&tool.own.as_str())
                && self.toolset.tools.iter().flatten().any(|name| name.as_str() == tool.own)
        };
        (!needs_naming || is_named()) && self.toolset.covers(tool)
    }

    /// Whether it may cover tools of a server that has not listed them.
    pub fn may_cover_server(&self, name: &str, prefix: &str) -> bool {
        let picks = |selectors: &[Selector]| selectors.iter().any(|selector| selector.may_match_server(name, prefix));
        self.toolset.tools.as_deref().is_none_or(picks)
            && !self.toolset.disallowed_tools.iter().any(|selector| selector.as_str() == name)
    }
}
