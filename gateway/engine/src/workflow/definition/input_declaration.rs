//! One input of a workflow: the ways in which it can be declared, and the values that it takes.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_shared::text::one_line;
use clotho_shared::yaml::Spanned;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// A workflow's `inputs`, which is a mapping from names to declarations, or a list of names.
pub(super) struct InputSection(pub(super) Vec<(String, Spanned<Value>)>);

pub(super) struct Input {
    pub(super) name: String,
    /// Without one, it takes any value as it is given.
    kind: Option<Kind>,
    /// Without one, it is required.
    pub(super) default: Option<Value>,
    pub(super) description: Option<String>,
    choices: Vec<Value>,
    pub(super) is_secret: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    String,
    Number,
    Integer,
    Boolean,
    List,
    Object,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Declaration {
    #[serde(rename = "type")]
    kind: Option<String>,
    default: Option<Value>,
    description: Option<String>,
    required: Option<bool>,
    #[serde(alias = "enum", alias = "options")]
    choices: Vec<Value>,
    secret: bool,
}

impl Input {
    /// One that the workflow uses without declaring it.
    pub(super) fn undeclared(name: &str, default: Option<Value>) -> Self {
        Self { name: name.into(), kind: None, default, description: None, choices: Vec::new(), is_secret: false }
    }

    /// A mapping is a whole declaration. Anything else is the name of a type, or else the default.
    pub(super) fn declared(name: &str, written: &Value) -> Result<Self> {
        let declaration = match written {
            Value::Object(_) => Declaration::deserialize(written)?,
            Value::Null => Declaration::default(),
            Value::String(word) if Kind::named(word).is_some() => {
                Declaration { kind: Some(word.clone()), ..Declaration::default() }
            }
            default => Declaration { default: Some(default.clone()), ..Declaration::default() },
        };
        let Declaration { kind, default, description, required, choices, secret } = declaration;

        // GitHub Actions' `choice` says no more than its `options` do.
        let kind = match kind.filter(|word| word != "choice" || choices.is_empty()) {
            Some(word) => Some(Kind::named(&word).with_context(|| {
                format!("there is no type {word:?}; use string, number, integer, boolean, list or object")
            })?),
            None => default.as_ref().or(choices.first()).and_then(Kind::of),
        };
        let mut input = Self { kind, description, is_secret: secret, ..Self::undeclared(name, None) };
        let choices = choices.into_iter().map(|choice| input.convert(choice)).collect::<Result<_>>();
        input.choices = choices.map_err(|error| anyhow!("each of its choices {error}"))?;
        input.default = match default {
            Some(default) => Some(input.convert(default).map_err(|error| anyhow!("its default {error}"))?),
            None => (required == Some(false)).then_some(Value::Null),
        };
        Ok(input)
    }

    pub(super) fn kind_name(&self) -> &'static str {
        self.kind.map_or("any", |kind| kind.names()[0])
    }

    /// Gives a value this input's type. The error follows the value's name, as in "must be a number".
    pub(super) fn convert(&self, value: Value) -> Result<Value> {
        let shown = if self.is_secret { String::new() } else { format!(", not {}", one_line(&value.to_string(), 60)) };
        let value = match self.kind {
            // YAML has read `1.10` as 1.1 already.
            Some(Kind::String) if value.is_f64() => bail!("must be text{shown}; put quotes around it"),
            Some(kind) => kind.convert(value).with_context(|| format!("must be {}{shown}", kind.description()))?,
            None => value,
        };

        let choices: Vec<_> = self.choices.iter().map(Value::to_string).collect();
        ensure!(choices.is_empty() || self.choices.contains(&value), "must be one of {}{shown}", choices.join(", "));
        Ok(value)
    }
}

impl Kind {
    const ALL: [Self; 6] = [Self::String, Self::Number, Self::Integer, Self::Boolean, Self::List, Self::Object];

    /// Its own name comes first.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::String => &["string", "str"],
            Self::Number => &["number", "float"],
            Self::Integer => &["integer", "int"],
            Self::Boolean => &["boolean", "bool"],
            Self::List => &["list", "array"],
            Self::Object => &["object", "map"],
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::String => "text",
            Self::Number => "a number",
            Self::Integer => "a whole number",
            Self::Boolean => "true or false",
            Self::List => r#"a list, such as a,b or ["a", "b"]"#,
            Self::Object => r#"a JSON object, such as {"a": 1}"#,
        }
    }

    fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.names().contains(&word.to_ascii_lowercase().as_str()))
    }

    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::String(_) => Some(Self::String),
            Value::Number(_) => Some(Self::Number),
            Value::Bool(_) => Some(Self::Boolean),
            Value::Array(_) => Some(Self::List),
            Value::Object(_) => Some(Self::Object),
        }
    }

    fn convert(self, value: Value) -> Option<Value> {
        let value = match (self, value) {
            (Self::String, value @ (Value::Number(_) | Value::Bool(_))) => value.to_string().into(),
            (Self::String, value) => value,
            (_, Value::String(text)) => self.parse(text.trim())?,
            (_, value) => value,
        };
        let fits = if self == Self::Integer { value.is_i64() } else { Self::of(&value) == Some(self) };
        fits.then_some(value)
    }

    fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Boolean => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Some(true.into()),
                "false" | "no" | "off" | "0" => Some(false.into()),
                _ => None,
            },
            Self::Number | Self::Integer => match text.parse::<i64>() {
                Ok(whole) => Some(whole.into()),
                Err(_) => text.parse::<f64>().ok().map(Value::from),
            },
            Self::List if !text.starts_with('[') => {
                Some(text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
            }
            Self::String | Self::List | Self::Object => serde_json::from_str(text).ok(),
        }
    }
}

impl<'de> Deserialize<'de> for InputSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SectionVisitor)
    }
}

/// An untagged enum would lose the place of each input.
struct SectionVisitor;

impl<'de> Visitor<'de> for SectionVisitor {
    type Value = InputSection;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("`name: default` lines, or a list of names")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<InputSection, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(InputSection)
    }

    /// An item is a name, a declaration with a `name`, or one entry of the mapping.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<InputSection, A::Error> {
        let mut entries = Vec::new();
        while let Some(mut item) = list.next_element::<Spanned<Value>>()? {
            let name = match &mut item.value {
                Value::Object(entry) if entry.len() == 1 && !entry.contains_key("name") => {
                    let (name, declaration) = std::mem::take(entry).into_iter().next().unwrap_or_default();
                    item.value = declaration;
                    name.into()
                }
                Value::Object(declaration) => declaration.remove("name").unwrap_or_default(),
                name => name.take(),
            };
            entries.push((name.as_str().unwrap_or_default().to_owned(), item));
        }
        Ok(InputSection(entries))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// A resume converts the recorded values again.
        #[test]
        fn a_value_that_was_converted_stays_as_it_is(text in r#"[-0-9.e, ]{0,6}|(?i:yes|off|nan|inf)|\[[1"a,]{0,5}\]|\{\}"#) {
            for kind in Kind::ALL {
                if let Some(value) = kind.convert(text.as_str().into()) {
                    prop_assert!(!value.is_null());
                    prop_assert_eq!(kind.convert(value.clone()), Some(value));
                }
            }
        }
    }
}
