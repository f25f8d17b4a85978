//! Recognises an entry that an earlier release imported. That release copied what it could not translate, or left it
//! out, and the user may have filled the gaps by hand since.

use std::collections::BTreeMap;

use clotho_shared::Secret;
use clotho_shared::config::ServerEntry;
use clotho_shared::variables::{as_optional, referenced_by};
use serde_json::json;

use crate::clients::TheirServer;

/// The keys in which `ours` differs from `new`, if it is the same server and only lacks what import adds or rewrites.
pub(super) fn outdated_keys(ours: &ServerEntry, new: &ServerEntry, theirs: &TheirServer) -> Option<Vec<&'static str>> {
    let original = Original { text: theirs.original.to_string(), inputs: &theirs.translated.inputs };
    let is_same_server = original.explains_option(&ours.command, &new.command)
        && original.explains_option(&ours.url, &new.url)
        && ours.args.len() == new.args.len()
        && ours.args.iter().zip(&new.args).all(|(ours, new)| original.explains(ours, new))
        && original.explains_members(&ours.env, &new.env)
        && original.explains_members(&ours.headers, &new.headers)
        && original.explains_path(&ours.cwd, &new.cwd)
        && original.explains_path(&ours.env_file, &new.env_file)
        && (ours.tool_filter.is_none() || ours.tool_filter == new.tool_filter);

    let (ours, new) = (ours.to_json(), new.to_json());
    let keys = ["command", "args", "env", "env_file", "cwd", "url", "headers", "auth", "tool_filter", "tools"];
    is_same_server.then(|| keys.into_iter().filter(|key| !new[key].is_null() && ours[key] != new[key]).collect())
}

/// The entry as the other client has it.
struct Original<'a> {
    /// As JSON.
    text: String,
    inputs: &'a [String],
}

impl Original<'_> {
    fn has(&self, value: &str) -> bool {
        self.text.contains(&json!(value).to_string())
    }

    /// Whether both values can have come from the same one. The user had to replace an input, with whatever it was.
    fn explains(&self, ours: &str, new: &str) -> bool {
        let is_input = referenced_by(new).iter().any(|variable| self.inputs.contains(variable));
        let is_now_rewritten = self.has(ours) && !self.has(new);
        ours == new || is_input || is_now_rewritten
    }

    fn explains_option(&self, ours: &Option<String>, new: &Option<String>) -> bool {
        match (ours, new) {
            (Some(ours), Some(new)) => self.explains(ours, new),
            _ => ours == new,
        }
    }

    /// Import may add a path that the original does not have.
    fn explains_path(&self, ours: &Option<String>, new: &Option<String>) -> bool {
        let is_added = ours.is_none() && new.as_ref().is_some_and(|new| !self.has(new));
        is_added || self.explains_option(ours, new)
    }

    fn explains_members(&self, ours: &BTreeMap<String, Secret>, new: &BTreeMap<String, Secret>) -> bool {
        let is_explained = |(name, new): (&String, &Secret)| {
            let is_from_env_vars = as_optional(new.expose()).is_some();
            is_from_env_vars || ours.get(name).is_some_and(|ours| self.explains(ours.expose(), new.expose()))
        };
        ours.keys().all(|name| new.contains_key(name)) && new.iter().all(is_explained)
    }
}
