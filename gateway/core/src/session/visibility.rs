//! What a caller is shown. The door enforces the same rules, whatever was shown.

use std::path::Path;
use std::sync::{Arc, Weak};

use clotho_shared::ToolIdentity;
use clotho_shared::json::Json;
use clotho_shared::rules::Folders;
use serde_json::json;

use super::{Session, SessionServer};
use crate::catalog::AppCall;
use crate::catalog::{Catalog, View};
use crate::grant::Grant;
use crate::policy::{Call, Decision, DenyRule, may_be_harmless};
use crate::secret_files::is_secret_file;
use crate::tool::Tool;

/// Which tools the last listing had. Asking the rules about each one costs more than sending them all.
pub(super) struct LastListing {
    catalog: Weak<Catalog>,
    grant: Grant,
    view: View,
}

impl Session {
    /// The definitions of the tools that are granted and not denied, as a JSON array.
    pub fn listing(&self, grant: &Grant, is_stateless: bool) -> Json {
        let catalog = self.catalog();
        let config = self.config.load();

        let mut last = config.last_listing.lock();
        last.take_if(|last| last.catalog.as_ptr() != Arc::as_ptr(&catalog) || last.grant != *grant);
        let last = last.get_or_insert_with(|| {
            let shows = |tool: &Tool| self.shows(tool, grant);
            let view = match grant.may_call_for_app() {
                true => catalog.view_of_host(shows, |tool| grant.covers_tool(tool)),
                false => catalog.view(shows),
            };
            LastListing { catalog: Arc::downgrade(&catalog), grant: grant.clone(), view }
        });
        catalog.serialised(&last.view, is_stateless)
    }

    pub fn shows(&self, tool: &Tool, grant: &Grant) -> bool {
        grant.covers_tool(tool) && !self.hides(&tool.identity)
    }

    /// Whether a server's prompts and resources are shown.
    pub fn shows_whole(&self, server: &SessionServer, grant: &Grant) -> bool {
        let any_tool = server.any_tool();
        grant.covers(&any_tool) && !matches!(self.decide_by_name(&any_tool, false), Decision::Deny(_))
    }

    /// Whether a server's resource is the app of a tool that is shown. It comes with that tool, whatever holds for the
    /// server's other resources.
    pub fn shows_app(&self, server: &str, uri: &str, grant: &Grant) -> bool {
        let catalog = self.catalog();
        let mut openers = catalog.app_openers(server);
        openers.any(|tool| tool.app.uri.as_deref() == Some(uri) && self.shows(tool, grant))
    }

    /// Whether only an app can have made a call by this name, since no model is given it.
    pub fn is_call_of_app(&self, name: &str, grant: &Grant) -> bool {
        let catalog = self.catalog();
        let is_granted = |tool: &Tool| grant.covers_tool(tool);
        let has_app = |server: &str| catalog.has_app(server, is_granted);
        grant.may_call_for_app()
            && match catalog.all_named(name).find(|tool| is_granted(tool)) {
                Some(tool) => !tool.app.is_for_models,
                None => matches!(catalog.app_call(name, has_app), AppCall::Tool(_)),
            }
    }

    /// Whether a rule refuses the tool whatever its arguments are.
    pub fn always_denies(&self, tool: &ToolIdentity) -> bool {
        matches!(self.decide_by_name(tool, true), Decision::Deny(_))
    }

    /// Whether the tool needs the user's permission whatever its arguments are.
    pub fn always_asks(&self, tool: &ToolIdentity) -> bool {
        matches!(self.decide_by_name(tool, may_be_harmless(tool)), Decision::Ask { .. })
            && !self.config.load().policy.has_argument_rules(tool, &self.client.options)
    }

    /// Why a file that a project names, such as its `AGENTS.md`, is not given to a model. This blocks.
    pub fn why_withheld(&self, file: &Path) -> Option<String> {
        let read = read_tool();
        let call = self.call(&read, path_argument(file), false);
        if self.decide(&call) == Decision::Allow {
            return None;
        }
        match self.config.load().policy.restriction_on(&call, &self.client.options) {
            Some(rule) => Some(format!("the rule `{rule}` restricts it")),
            None => {
                is_secret_file(file).then(|| "it may hold secrets; a rule such as `read(PATH)` can allow it".into())
            }
        }
    }

    /// Whether a model's `read` of a file that is not secret would need no question. This blocks.
    pub fn reads_freely(&self, file: &Path) -> bool {
        self.decide(&self.call(&read_tool(), path_argument(file), self.workspace().contains(file))) == Decision::Allow
    }

    pub fn denies_meta_tool(&self, name: &str) -> bool {
        matches!(self.decide_meta_tool(name, Json::NULL), Decision::Deny(_))
    }

    /// A meta tool never asks, since each call that it makes does.
    pub(crate) fn decide_meta_tool(&self, name: &str, arguments: Json) -> Decision {
        match self.decide(&self.call(&ToolIdentity::new(name.into(), None, name), arguments, true)) {
            Decision::Ask { .. } => Decision::Allow,
            decision => decision,
        }
    }

    pub(crate) fn call<'a>(&'a self, tool: &'a ToolIdentity, arguments: Json, is_harmless: bool) -> Call<'a> {
        Call::new(tool, arguments, self.folders(), is_harmless)
    }

    /// What its relative paths and `~` start from.
    pub fn folders(&self) -> Folders<'_> {
        Folders { working: &self.client.folder, env: &self.client.env }
    }

    pub(crate) fn decide(&self, call: &Call) -> Decision {
        self.config.load().policy.decide(call, &self.client.options)
    }

    fn decide_by_name(&self, tool: &ToolIdentity, is_harmless: bool) -> Decision {
        self.decide(&self.call(tool, Json::NULL, is_harmless))
    }

    fn hides(&self, tool: &ToolIdentity) -> bool {
        match self.decide_by_name(tool, false) {
            Decision::Deny(DenyRule::ReadOnlyMode) => {
                !self.config.load().policy.has_argument_rules(tool, &self.client.options)
            }
            decision => matches!(decision, Decision::Deny(_)),
        }
    }
}

fn read_tool() -> ToolIdentity {
    ToolIdentity::new("read".into(), None, "read")
}

fn path_argument(file: &Path) -> Json {
    Json::of(&json!({"path": file.to_string_lossy()}))
}
