//! A tool's parameters, read from a schema that may spread each one over references and alternatives.

use std::collections::HashSet;

use serde_json::Value;

/// References can multiply a schema, and can lead back to it.
const MAX_VARIANTS: usize = 64;

/// A schema, with all that it refers to or is made of.
pub(crate) struct Variants<'a>(Vec<&'a Value>);

impl<'a> Variants<'a> {
    pub(crate) fn of(schemas: impl IntoIterator<Item = &'a Value>, root: &'a Value) -> Self {
        let mut found: Vec<_> = schemas.into_iter().collect();
        let mut visited = 0;
        while let Some(&schema) = found.get(visited) {
            let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
            let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
            for variant in branches.take(MAX_VARIANTS).chain(referred) {
                if found.len() < MAX_VARIANTS && !found.iter().any(|known| std::ptr::eq(*known, variant)) {
                    found.push(variant);
                }
            }
            visited += 1;
        }
        Self(found)
    }

    /// The value of a keyword in each variant that has it, the outermost first.
    pub(crate) fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |variant| variant.get(keyword))
    }

    /// Empty if it may have any type.
    pub(crate) fn types(&self) -> Vec<&'a str> {
        let mut types = Vec::new();
        for name in self.all("type").flat_map(one_or_many).filter_map(Value::as_str) {
            if types.len() < MAX_VARIANTS && !types.contains(&name) {
                types.push(name);
            }
        }
        // This is how OpenAPI 3.0 allows `null`.
        if !types.is_empty() && !types.contains(&"null") && self.all("nullable").any(|nullable| *nullable == true) {
            types.push("null");
        }
        types
    }

    /// The values that it names.
    pub(crate) fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.all("enum").filter_map(Value::as_array).flatten().chain(self.all("const"))
    }

    /// Whether it takes nothing but its choices, and perhaps `null`.
    pub(crate) fn has_only_choices(&self) -> bool {
        let is_closed = |variant: &Value| variant["enum"].is_array() || variant.get("const").is_some();
        let is_open = |variant: &&Value| variant.get("type").is_some_and(|name| name != "null") && !is_closed(variant);
        let is_complete = self.0.len() < MAX_VARIANTS;
        is_complete && self.choices().next().is_some() && !self.0.iter().any(is_open)
    }

    /// The names of an object's members. A sloppy schema requires some that it does not describe.
    pub(crate) fn member_names(&self) -> Vec<&'a str> {
        let described = self.all("properties").filter_map(Value::as_object).flat_map(|members| members.keys());
        let mut seen = HashSet::new();
        described.map(String::as_str).chain(self.required()).filter(|name| seen.insert(*name)).collect()
    }

    /// If variants give it different types, it is not known which is meant, and only the outermost one counts.
    pub(crate) fn member(&self, name: &str, root: &'a Value) -> Self {
        let descriptions = || self.all("properties").filter_map(|members| members.get(name));
        let mut types = descriptions().map(|description| Self::of([description], root).types());
        let first = types.next();
        if types.all(|other| first.as_ref() == Some(&other)) {
            Self::of(descriptions(), root)
        } else {
            Self::of(self.0[0]["properties"].get(name), root)
        }
    }

    pub(crate) fn items(&self, root: &'a Value) -> Self {
        Self::of(self.all("items"), root)
    }

    /// The members that every alternative is known to require.
    pub(crate) fn required(&self) -> impl Iterator<Item = &'a str> {
        let offers_alternatives = |variant: &&Value| variant["anyOf"].is_array() || variant["oneOf"].is_array();
        let certain = self.0.iter().position(offers_alternatives).map_or(self.0.len(), |last| last + 1);
        let lists = self.0[..certain].iter().filter_map(|variant| variant["required"].as_array());
        lists.flatten().filter_map(Value::as_str)
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
