//! An object opened one level deep, so that a member can change while the rest stay as they came.

use std::borrow::Cow;

use super::{Json, ObjectWriter};
use crate::rpc::meta;

/// The keys that every call has, which are not worth a copy each time.
const COMMON_KEYS: [&str; 7] =
    ["name", "arguments", "_meta", "progressToken", meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO];

#[derive(Debug, Clone, Default)]
pub struct Object(Vec<(Cow<'static, str>, Json)>);

impl Object {
    pub(super) fn of(json: &Json) -> Self {
        let intern = |key: &[u8]| match COMMON_KEYS.iter().find(|common| common.as_bytes() == key) {
            Some(common) => Cow::Borrowed(*common),
            None => Cow::Owned(String::from_utf8_lossy(key).into_owned()),
        };
        let mut members = Vec::new();
        for (key, value) in json.member_bytes() {
            members.push((intern(&key), json.part(value)));
        }
        Self(members)
    }

    #[inline]
    pub fn with(mut self, key: &'static str, value: Json) -> Self {
        self.set(key, value);
        self
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.as_str().map(Cow::into_owned)
    }

    /// Replaces every member of that name: a peer may read a different one of two than we do.
    #[inline]
    pub fn set(&mut self, key: &'static str, value: Json) {
        let mut present = self.0.iter_mut().filter(|(name, _)| name == key).peekable();
        if present.peek().is_none() {
            self.0.push((key.into(), value));
            return;
        }
        for (_, old) in present {
            *old = value.clone();
        }
    }

    #[inline]
    pub fn take(&mut self, key: &str) -> Option<Json> {
        let first = self.0.iter().position(|(name, _)| name == key)?;
        self.0.extract_if(first.., |(name, _)| name == key).last().map(|(_, value)| value)
    }

    pub fn chain(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// About how many bytes it takes as text.
    pub fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>() + 2
    }

    pub fn to_json(&self) -> Json {
        let mut text = Vec::with_capacity(self.size());
        let mut object = ObjectWriter::open(&mut text);
        for (key, value) in self.iter() {
            object.key(key).extend_from_slice(&value.0);
        }
        object.close();
        Json(text.into())
    }
}

impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}
