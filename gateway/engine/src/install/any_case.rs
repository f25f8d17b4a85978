//! Reading a publisher's JSON in any letter case. Unknown keys are passed over, so `IsSecret` would otherwise be lost.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value};

/// The fields whose values are keywords.
const KEYWORD_FIELDS: [&str; 8] =
    ["format", "platforms", "registryType", "registry_name", "registry_type", "status", "transport_type", "type"];

/// Only fields and keywords lose their case. The names of variables and settings keep theirs.
pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    T::deserialize(AnyCase { value, field: "" })
}

struct AnyCase {
    value: Value,
    /// The field that the value is in, or is an item of.
    field: &'static str,
}

impl AnyCase {
    /// For a value that has no others in it.
    fn read_plain<T>(self, read: impl FnOnce(Value) -> Result<T, Error>) -> Result<T, Error> {
        let value = match self.value {
            Value::String(word) if KEYWORD_FIELDS.contains(&self.field) => word.trim().to_lowercase().into(),
            value => value,
        };
        read(value).map_err(|error| match self.field {
            "" => error,
            field => Error::custom(format_args!("`{field}`: {error}")),
        })
    }
}

impl<'de> Deserializer<'de> for AnyCase {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.value {
            Value::Object(members) => visitor.visit_map(MapDeserializer::new(respell(members, fields).into_iter())),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(within(self.field, items).into_iter())),
            _ => self.read_plain(|value| value.deserialize_any(visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.read_plain(|value| value.deserialize_enum(name, variants, visitor))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map identifier
    }
}

impl IntoDeserializer<'_, Error> for AnyCase {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Gives each key the spelling of its field, unless another key has that already.
fn respell(mut members: serde_json::Map<String, Value>, fields: &[&'static str]) -> Vec<(String, AnyCase)> {
    let mut respelled = Vec::new();
    for &field in fields {
        let alike = || members.keys().find(|key| key.eq_ignore_ascii_case(field)).cloned();
        let key = if members.contains_key(field) { Some(field.into()) } else { alike() };
        if let Some(value) = key.and_then(|key| members.remove(&key)) {
            respelled.push((field.into(), AnyCase { value, field }));
        }
    }
    respelled.extend(members.into_iter().map(|(key, value)| (key, AnyCase { value, field: "" })));
    respelled
}

fn within(field: &'static str, items: Vec<Value>) -> Vec<AnyCase> {
    items.into_iter().map(|value| AnyCase { value, field }).collect()
}
