//! Edits that keep a file's comments, layout and unknown keys.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

use super::document::{Document, syntax};
use super::load::{MAX_SERVERS, SERVER_SECTIONS};
use super::{Config, Settings};
use crate::{bail_usage, files, text};

/// A JSON file that is open for editing. Nothing is written before [`Editor::save`].
pub struct Editor {
    path: PathBuf,
    root: CstRootNode,
    _lock: File,
}

impl Editor {
    /// Opens a clotho config. One that does not load is refused, and so never overwritten, unless it only has too
    /// many servers.
    pub fn config(path: &Path) -> Result<Self> {
        let editor = Self::open(path)?;
        editor.settings()?;
        Ok(editor)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let lock = files::lock_folder_of(path)?;
        let text = files::read_text(path)?.unwrap_or_default();
        Document::parse(path, &text)?;
        Ok(Self { path: path.into(), root: CstRootNode::parse(&text, &syntax())?, _lock: lock })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    pub fn settings(&self) -> Result<Settings> {
        Ok(Config::parse_up_to(usize::MAX, &self.path, &self.text())?.settings)
    }

    pub fn save(self) -> Result<()> {
        files::save_edit(&self.path, &self.text())
    }

    /// Sets the value under these nested keys, making the objects on the way.
    pub fn set(&self, keys: &[&str], value: &Value) {
        let Some((last, parents)) = keys.split_last() else { return };
        let mut object = self.root.object_value_or_set();
        for key in parents {
            object = object.object_value_or_set(key);
        }
        match object.get(last) {
            Some(property) => property.set_value(to_input(value)),
            None => _ = object.append(last, to_input(value)),
        }
    }

    /// Like [`Self::set`], but what is the same inside the value stays, with its comments.
    pub fn update(&self, keys: &[&str], value: &Value) {
        match keys.split_last().and_then(|(last, parents)| Some((self.object(parents)?, last))) {
            Some((parent, key)) => update_member(&parent, key, value),
            None => self.set(keys, value),
        }
    }

    /// The keys of the object under these nested keys, as they are written.
    pub fn keys(&self, keys: &[&str]) -> Vec<String> {
        let properties = self.object(keys).map(|object| object.properties()).unwrap_or_default();
        properties.iter().filter_map(|property| property.name()?.decoded_value().ok()).collect()
    }

    /// Removes the value under these nested keys, and says whether there was one.
    pub fn remove(&self, keys: &[&str]) -> bool {
        let Some((last, parents)) = keys.split_last() else { return false };
        let Some(property) = self.object(parents).and_then(|object| object.get(last)) else { return false };
        property.remove();
        true
    }

    pub fn add_server(&self, name: &str, entry: &Value) -> Result<()> {
        if self.section_of(name).is_ok() {
            bail_usage!(
                "there is already a server `{name}`; pick another name, or run `clotho mcp remove {}`",
                text::quoted(name)
            );
        }
        let sections = SERVER_SECTIONS.into_iter().filter_map(|section| self.object(section));
        let server_count: usize = sections.map(|servers| servers.properties().len()).sum();
        if server_count >= MAX_SERVERS {
            bail_usage!("{} has reached the limit of {MAX_SERVERS} servers; remove one first", self.path.display());
        }

        let in_use = SERVER_SECTIONS.into_iter().find(|section| self.object(section).is_some());
        self.set(&[in_use.unwrap_or(SERVER_SECTIONS[0]), &[name]].concat(), entry);
        Ok(())
    }

    /// Puts an entry in the place of a server's, and says whether there was one.
    pub fn replace_server(&self, name: &str, entry: &Value) -> bool {
        let Ok(section) = self.section_of(name) else { return false };
        self.set(&[section, &[name]].concat(), entry);
        true
    }

    pub fn remove_server(&self, name: &str) -> Result<()> {
        self.remove(&[self.section_of(name)?, &[name]].concat());
        Ok(())
    }

    /// Sets, or with `None` removes, a value inside a server's entry.
    pub fn set_in_server(&self, name: &str, keys: &[&str], value: Option<&Value>) -> Result<()> {
        let keys = [self.section_of(name)?, &[name], keys].concat();
        match value {
            Some(value) => self.set(&keys, value),
            None => _ = self.remove(&keys),
        }
        Ok(())
    }

    /// A server's or a plugin's entry, as it is written.
    pub fn entry(&self, name: &str) -> Result<Value> {
        Ok(self.entry_object(name)?.to_serde_value().unwrap_or_default())
    }

    /// Sets a key of a server's or a plugin's entry. What is the same inside its value stays, with its comments.
    pub fn update_in_entry(&self, name: &str, key: &str, value: &Value) -> Result<()> {
        update_member(&self.entry_object(name)?, key, value);
        Ok(())
    }

    fn entry_object(&self, name: &str) -> Result<CstObject> {
        let plugins = self.object(&[]).and_then(|root| root.array_value("plugins"));
        let mut plugins = plugins.iter().flat_map(CstArray::elements).filter_map(|plugin| plugin.as_object());
        if let Some(plugin) = plugins.find(|plugin| plugin.to_serde_value().is_some_and(|value| value["name"] == name))
        {
            return Ok(plugin);
        }

        match self.object(&[self.section_of(name)?, &[name]].concat()) {
            Some(entry) => Ok(entry),
            None => bail_usage!("the entry `{name}` in {} is not an object; fix it", self.path.display()),
        }
    }

    /// Switches a server on or off, in the spelling that its entry already uses.
    pub fn set_enabled(&self, name: &str, enabled: bool) -> Result<()> {
        let entry = self.object(&[self.section_of(name)?, &[name]].concat());
        let has = |key| entry.as_ref().is_some_and(|entry| entry.get(key).is_some());
        if has("disabled") {
            self.set_in_server(name, &["disabled"], Some(&Value::Bool(!enabled)))?;
        }
        if has("enabled") || !(enabled || has("disabled")) {
            self.set_in_server(name, &["enabled"], Some(&Value::Bool(enabled)))?;
        }
        Ok(())
    }

    fn section_of(&self, name: &str) -> Result<&'static [&'static str]> {
        let mut names = Vec::new();
        for section in SERVER_SECTIONS {
            let Some(servers) = self.object(section) else { continue };
            if servers.get(name).is_some() {
                return Ok(section);
            }
            names.extend(self.keys(section));
        }
        let hint = text::did_you_mean(name, names.iter().map(String::as_str));
        bail_usage!("there is no server `{name}` in {}{hint}", self.path.display())
    }

    fn object(&self, keys: &[&str]) -> Option<CstObject> {
        keys.iter().try_fold(self.root.object_value()?, |object, key| object.object_value(key))
    }
}

fn update_member(object: &CstObject, key: &str, value: &Value) {
    match (value, object.object_value(key), object.array_value(key), object.get(key)) {
        (Value::Object(members), Some(present), ..) => update_object(&present, members),
        (Value::Array(items), _, Some(present), _) => update_list(&present, items),
        (.., Some(property)) => property.set_value(to_input(value)),
        (.., None) => _ = object.append(key, to_input(value)),
    }
}

fn update_object(object: &CstObject, members: &Map<String, Value>) {
    for property in object.properties() {
        let key = property.name().and_then(|name| name.decoded_value().ok());
        if !key.is_some_and(|key| members.contains_key(&key)) {
            property.remove();
        }
    }
    for (key, value) in members {
        update_member(object, key, value);
    }
}

/// The order of the items is not kept: new ones go last.
fn update_list(list: &CstArray, items: &[Value]) {
    let mut missing = items.to_vec();
    for element in list.elements() {
        match missing.iter().position(|item| element.to_serde_value().as_ref() == Some(item)) {
            Some(index) => _ = missing.remove(index),
            None => element.remove(),
        }
    }
    for item in &missing {
        list.append(to_input(item));
    }
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(boolean) => CstInputValue::Bool(*boolean),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), to_input(value))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn whatever_is_added_reads_back_the_same(name in "[a-z\"\\\\é ]{0,6}x", argument in ".{0,12}") {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("config.json");
            let editor = Editor::config(&path).unwrap();
            editor.add_server(&name, &json!({"command": "x", "args": [argument]})).unwrap();
            let config = Config::parse(&path, &editor.text()).unwrap();
            prop_assert_eq!(&config.server(&name).unwrap().entry.as_ref().unwrap().args, &[argument]);
        }
    }
}
