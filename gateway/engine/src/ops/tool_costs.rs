//! What each tool costs in a model's window. An estimate rewrites the tool's schema, which is too slow to repeat for
//! every tool at every keystroke of a search.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use clotho_gateway_core::Tool;

use crate::agent::tokens_of_tool;

/// By a tool's name. A tool that changes is a new one in the catalog.
#[derive(Default)]
pub(super) struct ToolCosts(HashMap<String, (Weak<Tool>, usize)>);

impl ToolCosts {
    pub(super) fn tokens(&mut self, tool: &Arc<Tool>) -> usize {
        match self.0.get(&tool.identity.exposed) {
            Some((known, tokens)) if known.as_ptr() == Arc::as_ptr(tool) => *tokens,
            _ => {
                let tokens = tokens_of_tool(tool);
                self.0.insert(tool.identity.exposed.clone(), (Arc::downgrade(tool), tokens));
                tokens
            }
        }
    }

    pub(super) fn forget_removed(&mut self) {
        self.0.retain(|_, (tool, _)| tool.strong_count() > 0);
    }
}
