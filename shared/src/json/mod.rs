//! JSON that is passed on as it came: no field, digit or key order is lost, and nothing is parsed
//! that nobody reads.

mod object;
mod repair;
mod split;
mod value;
mod write;

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
pub use object::Object;
pub use repair::replace_lone_surrogates;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use simdutf8::compat::from_utf8;
pub use split::{Scanner, string_length};
pub use write::{ObjectWriter, write_on_one_line, write_string};

use crate::blocking::run_blocking_if_large;

/// The text of one valid JSON value, with no space around it. Cloning it copies nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    pub const EMPTY_OBJECT: Self = Self::literal("{}");
    pub const NULL: Self = Self::literal("null");

    pub const fn literal(text: &'static str) -> Self {
        Self(Bytes::from_static(text.as_bytes()))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_vec(value).expect("our own types serialise").into())
    }

    pub fn parse(text: impl Into<Bytes>) -> serde_json::Result<Self> {
        let bytes = text.into();
        let check = || serde_json::from_str::<IgnoredAny>(from_utf8(&bytes).map_err(serde_json::Error::custom)?);
        run_blocking_if_large(bytes.len(), check)?;

        let trimmed = bytes.trim_ascii();
        Ok(Self(if trimmed.len() == bytes.len() { bytes } else { bytes.slice_ref(trimmed) }))
    }

    /// A copy that does not keep the whole of its parent in memory.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Self>) -> Self {
        let items: Vec<_> = items.into_iter().map(Self::as_bytes).collect();
        Self([b"[", items.join(&b',').as_slice(), b"]"].concat().into())
    }

    /// This object with a member put first, which `member` spells out. Nothing is parsed.
    pub fn with_first_member(&self, member: &str) -> Self {
        let Some(rest) = self.0.strip_prefix(b"{") else { return self.clone() };
        let comma: &[u8] = if rest.trim_ascii_start().starts_with(b"}") { b"" } else { b"," };
        Self([b"{", member.as_bytes(), comma, rest].concat().into())
    }

    /// This array with one more item. Nothing is parsed.
    pub fn with_last_item(&self, item: &Self) -> Self {
        let Some(start) = self.0.strip_suffix(b"]") else { return self.clone() };
        let comma: &[u8] = if start.trim_ascii_end() == b"[" { b"" } else { b"," };
        Self([start, comma, item.as_bytes(), b"]"].concat().into())
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        run_blocking_if_large(self.0.len(), || serde_json::from_slice(&self.0))
    }

    /// The JSON inside a string, which is how models often send an object; anything else as it is.
    pub fn unquoted(self) -> Self {
        self.as_str().and_then(|text| Self::parse(text.into_owned()).ok()).unwrap_or(self)
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    pub fn is_string(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub fn is_number(&self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Whether it is `{}` or `[]`, which PHP and Lua cannot tell apart.
    pub fn is_empty_container(&self) -> bool {
        matches!(&*self.0, [b'{' | b'[', inside @ .., _] if inside.trim_ascii_start().is_empty())
    }

    pub fn scanner(&self) -> Scanner<'_> {
        Scanner(&self.0)
    }

    /// The text of a string; `None` for any other value.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        string_contents(&self.0)
    }

    /// Whether this is a string with that text, however it is escaped.
    pub fn is_text(&self, text: &str) -> bool {
        string_bytes(&self.0).is_some_and(|own| *own == *text.as_bytes())
    }

    /// Each key with its value, in order; nothing unless this is an object.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, Self)> {
        self.quoted_members().filter_map(move |(key, value)| Some((string_contents(key)?, self.part(value))))
    }

    /// The same for a reader that looks for a few keys. Checking each one's UTF-8 again and sharing each value would
    /// cost more than finding them.
    pub(crate) fn member_bytes(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, &[u8])> {
        self.quoted_members().filter_map(|(key, value)| Some((string_bytes(key)?, value)))
    }

    /// `text` is one of the values within this.
    pub(crate) fn part(&self, text: &[u8]) -> Self {
        Self(self.0.slice_ref(text))
    }

    fn quoted_members(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut parts = split::parts(if self.is_object() { &self.0 } else { &[] });
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// The member of this name, or the last of several; `None` unless this is an object.
    pub fn get(&self, key: &str) -> Option<Self> {
        let find = || self.member_bytes().filter(|(name, _)| **name == *key.as_bytes()).last();
        let (_, value) = run_blocking_if_large(self.0.len(), find)?;
        Some(self.part(value))
    }

    pub fn object(&self) -> Option<Object> {
        self.is_object().then(|| run_blocking_if_large(self.0.len(), || Object::of(self)))
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let items = || split::parts(&self.0).map(|item| self.part(item)).collect();
        self.0.starts_with(b"[").then(|| run_blocking_if_large(self.0.len(), items))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<Json> for Bytes {
    fn from(json: Json) -> Self {
        json.0
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.read::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self(text.into_boxed_bytes().into()))
    }
}

fn string_contents(string: &[u8]) -> Option<Cow<'_, str>> {
    match string_bytes(string)? {
        Cow::Borrowed(plain) => str::from_utf8(plain).ok().map(Cow::Borrowed),
        Cow::Owned(decoded) => String::from_utf8(decoded).ok().map(Cow::Owned),
    }
}

fn string_bytes(string: &[u8]) -> Option<Cow<'_, [u8]>> {
    match string.strip_prefix(b"\"")?.strip_suffix(b"\"")? {
        escaped if escaped.contains(&b'\\') => Some(value::decode_string(string)?.into_bytes().into()),
        plain => Some(plain.into()),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    pub(crate) fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            r#"[a'"\\|>{}\[\]$ é\n]{0,8}"#.prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 20, 4, |inner| {
            let object = prop::collection::btree_map("[$a|>\"]{0,3}", inner.clone(), 0..4);
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(Value::from),
                object.prop_map(|members| serde_json::json!(members))
            ]
        })
    }

    #[test]
    fn changing_one_member_leaves_the_others_as_they_came() {
        let json = Json::parse(r#" {"name":"a","id":123456789012345678901234567890,"name":"b","z":1.10} "#).unwrap();
        let renamed = json.object().unwrap().with("name", Json::of("c")).to_json();
        assert_eq!(renamed.to_string(), r#"{"name":"c","id":123456789012345678901234567890,"name":"c","z":1.10}"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_object_means_the_same_on_one_line(members in prop::collection::btree_map("(?s).{0,5}", "(?s).{0,9}", 0..5)) {
            let pretty = serde_json::to_string_pretty(&[&members]).unwrap().replace('\n', "\r\n");
            let reopened = Json::parse(format!("{{\"a\":{pretty}}}")).unwrap().object().unwrap().to_json();
            let mut line = Vec::new();
            write_on_one_line(reopened.as_bytes(), &mut line);
            prop_assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
            prop_assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), serde_json::json!({"a": [members]}));
        }
    }
}
