//! JSON that is passed on as it came: no field, digit or key order is lost, and nothing is parsed
//! that nobody reads.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The text of one valid JSON value. Cloning it copies nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Json(Bytes);

impl Json {
    pub(crate) const EMPTY_OBJECT: Self = Self::literal("{}");
    pub(crate) const NULL: Self = Self::literal("null");

    pub(crate) const fn literal(text: &'static str) -> Self {
        Self(Bytes::from_static(text.as_bytes()))
    }

    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_vec(value).expect("our own types serialise").into())
    }

    pub(crate) fn parse(text: impl Into<Bytes>) -> serde_json::Result<Self> {
        let bytes = text.into();
        Ok(Self::within(&bytes, serde_json::from_slice(&bytes)?))
    }

    /// A value that was parsed out of `parent`, sharing its memory.
    pub(crate) fn within(parent: &Bytes, value: &RawValue) -> Self {
        Self(parent.slice_ref(value.get().as_bytes()))
    }

    /// A copy that does not keep the whole of its parent in memory.
    pub(crate) fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    pub(crate) fn array<'a>(items: impl IntoIterator<Item = &'a Self>) -> Self {
        let items: Vec<_> = items.into_iter().map(Self::as_bytes).collect();
        Self([b"[", items.join(&b',').as_slice(), b"]"].concat().into())
    }

    /// This object with a member put first, which `member` spells out. Nothing is parsed.
    pub(crate) fn led_by(&self, member: &str) -> Self {
        let Some(rest) = self.0.strip_prefix(b"{") else { return self.clone() };
        let comma: &[u8] = if rest.trim_ascii_start().starts_with(b"}") { b"" } else { b"," };
        Self([b"{", member.as_bytes(), comma, rest].concat().into())
    }

    pub(crate) fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }

    /// The parsed value; `null` if it is nested too deeply to parse.
    pub(crate) fn to_value(&self) -> Value {
        self.read().unwrap_or_default()
    }

    pub(crate) fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    pub(crate) fn object(&self) -> Option<Object> {
        let text = ByteString::try_from(self.0.clone()).ok()?;
        serde_json::Deserializer::from_str(&text).deserialize_map(MembersOf(&text)).ok()
    }

    pub(crate) fn items(&self) -> Option<Vec<Self>> {
        Some(self.read::<Vec<&RawValue>>().ok()?.into_iter().map(|item| Self::within(&self.0, item)).collect())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Appends the text on one line. Valid JSON has line breaks only between tokens.
    pub(crate) fn write_to(&self, line: &mut Vec<u8>) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &self.0) {
            line.extend_from_slice(&self.0[start..end]);
            start = end + 1;
        }
        line.extend_from_slice(&self.0[start..]);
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

/// An object opened one level deep, so that a member can change while the rest stay as they came.
#[derive(Debug, Clone, Default)]
pub(crate) struct Object(Vec<(ByteString, Json)>);

impl Object {
    pub(crate) fn with(mut self, key: &'static str, value: Json) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.read().ok()
    }

    /// Replaces every member of that name: a peer may read a different one of two than we do.
    pub(crate) fn set(&mut self, key: &'static str, value: Json) {
        let mut present = self.0.iter_mut().filter(|(name, _)| *name == key).peekable();
        if present.peek().is_none() {
            return self.0.push((ByteString::from_static(key), value));
        }
        present.for_each(|(_, old)| *old = value.clone());
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<Json> {
        self.0.extract_if(.., |(name, _)| *name == key).last().map(|(_, value)| value)
    }

    pub(crate) fn followed_by(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    pub(crate) fn to_json(&self) -> Json {
        let mut text =
            Vec::with_capacity(self.0.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>() + 2);
        text.push(b'{');
        for (index, (key, value)) in self.0.iter().enumerate() {
            if index > 0 {
                text.push(b',');
            }
            serde_json::to_writer(&mut text, &**key).expect("writing to memory succeeds");
            text.push(b':');
            text.extend_from_slice(&value.0);
        }
        text.push(b'}');
        Json(text.into())
    }
}

impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

/// Reads an object into members that share its memory.
struct MembersOf<'a>(&'a ByteString);

impl<'de> Visitor<'de> for MembersOf<'de> {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut members = Vec::new();
        while let Some((Key(key), value)) = map.next_entry()? {
            let key = match key {
                Cow::Borrowed(plain) => self.0.slice_ref(plain),
                Cow::Owned(unescaped) => unescaped.into(),
            };
            members.push((key, Json::within(self.0.as_bytes(), value)));
        }
        Ok(Object(members))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
            reopened.write_to(&mut line);
            prop_assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
            prop_assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), serde_json::json!({"a": [members]}));
        }
    }
}
