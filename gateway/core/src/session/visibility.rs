//! What a caller is shown. The door enforces the same rules, whatever was shown.

use std::sync::{Arc, Weak};

use clotho_shared::ToolIdentity;
use clotho_shared::json::Json;

use super::{Session, SessionServer};
use crate::catalog::Catalog;
use crate::grant::Grant;
use crate::policy::Decision;
use crate::tool::Tool;

/// Which tools the last listing had. Asking the rules about each one costs more than sending them all.
pub(super) struct LastListing {
    catalog: Weak<Catalog>,
    grant: Grant,
    visible: Vec<bool>,
}

impl Session {
    /// The definitions of the tools that are granted and not denied, as a JSON array.
    pub fn listing(&self, grant: &Grant, is_stateless: bool) -> Json {
        let catalog = self.catalog();
        let config = self.config.load();

        let mut last = config.last_listing.lock();
        last.take_if(|last| last.catalog.as_ptr() != Arc::as_ptr(&catalog) || last.grant != *grant);
        let last = last.get_or_insert_with(|| LastListing {
            catalog: Arc::downgrade(&catalog),
            grant: grant.clone(),
            visible: catalog.tools.iter().map(|tool| self.shows(tool, grant)).collect(),
        });
        catalog.serialised(&last.visible, is_stateless)
    }

    pub fn shows(&self, tool: &Tool, grant: &Grant) -> bool {
        grant.covers_tool(tool) && !self.hides(&tool.identity)
    }

    /// Whether a server's prompts and resources are shown.
    pub fn shows_whole(&self, server: &SessionServer, grant: &Grant) -> bool {
        let any_tool = server.any_tool();
        grant.covers(&any_tool) && !self.hides(&any_tool)
    }

    /// Whether a rule refuses the tool whatever its arguments are.
    pub fn always_denies(&self, tool: &ToolIdentity) -> bool {
        matches!(self.decide(tool, true), Decision::Deny(_))
    }

    pub fn denies_meta_tool(&self, name: &str) -> bool {
        matches!(self.decide_meta_tool(name), Decision::Deny(_))
    }

    /// A meta tool never asks, since each call that it makes does.
    pub(crate) fn decide_meta_tool(&self, name: &str) -> Decision {
        match self.decide(&ToolIdentity::new(name.into(), None, name), true) {
            Decision::Ask { .. } => Decision::Allow,
            decision => decision,
        }
    }

    pub(crate) fn decide(&self, tool: &ToolIdentity, is_harmless: bool) -> Decision {
        self.config.load().policy.decide(tool, is_harmless, &self.client.options)
    }

    fn hides(&self, tool: &ToolIdentity) -> bool {
        matches!(self.decide(tool, false), Decision::Deny(_))
    }
}
