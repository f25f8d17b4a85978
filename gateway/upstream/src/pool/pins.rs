//! Each tool's definition as it was first seen or last approved. A server that changes one later
//! could be injecting new instructions for a model, so the user is warned.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clotho_shared::Home;
use clotho_shared::config::Pin;
use clotho_shared::files::{Draft, Stored};
use clotho_shared::json::{Json, replace_lone_surrogates};
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::ToolChange;
use serde::{Deserialize, Serialize};

use super::{Listing, ToolDefinition};
use crate::launch::ServerSpec;

/// A `default` with fewer members is never taken for a set.
const MIN_SET_SIZE: usize = 3;

#[derive(Default, Serialize, Deserialize)]
struct Pinned {
    tools: BTreeMap<String, Json>,
}

impl Stored for Pinned {
    const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Pins {
    server: String,
    path: PathBuf,
    holds: bool,
}

impl Pins {
    pub(crate) fn of(home: &Home, spec: &ServerSpec) -> Option<Self> {
        if spec.entry.pin == Pin::Off {
            return None;
        }
        let path = home.pins().join(spec.file_name());
        Some(Self { server: spec.name.clone(), path, holds: spec.entry.pin == Pin::Hold })
    }

    /// Records the listing's changes in it, and removes the tools that are held. It writes nothing, and so waits for
    /// no lock.
    pub(crate) fn review(&self, listing: Listing) -> Listing {
        match Pinned::load(&self.path).transpose() {
            Some(pinned) => self.compare(listing, pinned),
            None => listing,
        }
    }

    fn compare(&self, mut listing: Listing, pinned: Result<Pinned>) -> Listing {
        let pinned = pinned.unwrap_or_else(|error| {
            listing.warnings.push(format!("its tools cannot be checked for changes: {error:#}"));
            Pinned::default()
        });

        for tool in &listing.tools {
            let old = pinned.tools.get(&tool.name);
            let has_changed = match old {
                Some(old) => !matches_pin(&tool.json, old),
                None => self.holds,
            };
            if has_changed {
                listing.changes.push(ToolChange {
                    server: self.server.clone(),
                    tool: tool.name.clone(),
                    old: old.map(Json::to_value_lossy),
                    new: tool.json.to_value_lossy(),
                    is_held: self.holds,
                });
            }
        }

        if self.holds {
            let is_changed = |name: &String| listing.changes.binary_search_by(|change| change.tool.cmp(name)).is_ok();
            listing.tools.retain(|tool| !is_changed(&tool.name));
        }
        if !listing.changes.is_empty() {
            let tools: Vec<_> = listing.changes.iter().map(|change| change.tool.clone()).collect();
            listing.warnings.push(describe_changes(&self.server, &tools, self.holds));
        }
        listing
    }

    /// Pins the tools that need no approval, and then reviews the listing. This blocks.
    pub(crate) fn pin_and_review(&self, listing: Listing) -> Listing {
        let pinned = self.pin(&listing, false);
        self.compare(listing, pinned)
    }

    /// This blocks.
    pub(crate) fn approve(&self, listing: &Listing) -> Result<()> {
        self.pin(listing, true).map(drop)
    }

    /// Returns the pins as they are stored afterwards.
    fn pin(&self, listing: &Listing, is_approved: bool) -> Result<Pinned> {
        if let (pinned, false) = self.updated(listing, is_approved)? {
            return Ok(pinned);
        }
        // The draft keeps other writers of this one file out, so it is read again.
        let draft = Draft::create(&self.path)?;
        let (pinned, has_changed) = self.updated(listing, is_approved)?;
        if has_changed {
            draft.commit(&pinned.encode()?)?;
        }
        Ok(pinned)
    }

    /// The stored pins, plus the tools that need no approval, or all tools if approved. The flag says whether that
    /// differs from the file.
    fn updated(&self, listing: &Listing, is_approved: bool) -> Result<(Pinned, bool)> {
        let stored = Pinned::load(&self.path)?;
        let takes_new = stored.is_none() || !self.holds;
        let mut has_changed = stored.is_none();
        let mut pinned = stored.unwrap_or_default();
        for tool in &listing.tools {
            if is_approved || (takes_new && !pinned.tools.contains_key(&tool.name)) {
                pinned.tools.insert(tool.name.clone(), tool.json.clone());
                has_changed = true;
            }
        }
        Ok((pinned, has_changed))
    }
}

fn matches_pin(tool: &Json, pin: &Json) -> bool {
    let matches = |pin: &Json| pin.is_equivalent_with(tool, is_reordered_set);
    // A pin may be older than a repair that is now made to every definition.
    let repaired = || ToolDefinition::read(&Json::parse(replace_lone_surrogates(pin.clone().into())).ok()?, false).ok();
    matches(pin) || repaired().is_some_and(|pin| matches(&pin.json))
}

/// A server that builds a schema from a hash set has the members in another order at each start.
fn is_reordered_set(key: &str, a: &Json, b: &Json) -> bool {
    let members = |json: &Json| {
        let mut members = match (key, json.as_str()) {
            ("default", Some(text)) => text.split(',').map(|word| Json::of(word.trim())).collect(),
            ("default" | "enum" | "required", None) => json.items()?,
            _ => return None,
        };
        // In a short list, as of sort keys, or in one of phrases or flags, the order may well mean something.
        if key == "default" && (members.len() < MIN_SET_SIZE || !members.iter().all(is_name)) {
            return None;
        }
        members.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        Some(members)
    };
    a.is_string() == b.is_string() && members(a).is_some_and(|a| Some(a) == members(b))
}

fn is_name(json: &Json) -> bool {
    let text = json.as_str().unwrap_or_default();
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter))
}

pub fn describe_changes(server: &str, tools: &[String], are_held: bool) -> String {
    let what = if are_held { "new or changed tools are held" } else { "tools have changed" };
    let tools = one_line(&tools.join(", "), 200);
    let server = quoted(server);
    format!("{what} ({tools}); see `clotho mcp diff {server}`, then run `clotho mcp approve {server}`")
}
