//! What a stdio server may reach, as written: no `~` or variable in a path is expanded yet.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::HostPattern;
use crate::text;

const MAX_LIST_LENGTH: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Sandbox {
    /// `false`.
    #[default]
    Off,
    /// `true`: clotho's own data is hidden. Where that cannot be done, the server runs with a warning.
    On,
    /// An object: the same, and its limits. All of it is enforced, or the server does not start.
    Strict(SandboxLimits),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxLimits {
    /// Paths that it may read. With this or `write`, even an empty one, your other files are hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<Vec<String>>,
    /// Paths that it may read and write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Network::is_all")]
    pub network: Network,
    /// Whether it may connect to Unix sockets. By default it may, unless files or the network are limited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sockets: Option<bool>,
    /// Whether it may use the session bus, as a server that needs the keyring does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bus: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    All,
    None,
    /// Never empty.
    Hosts(Vec<HostPattern>),
}

impl Sandbox {
    /// What it allows when it is on: each limit, after its label.
    pub fn describe_limits(&self) -> Vec<(&'static str, String)> {
        let limits = self.limits().cloned().unwrap_or_default();
        let listed = |base: &str, paths: &[String]| [&[base.to_owned()], paths].concat().join(", ");
        let mut rows = Vec::new();
        if limits.limits_files() {
            rows.push(("read", listed("the system's folders", limits.read_paths())));
            rows.push(("write", listed("a folder of its own", limits.write_paths())));
        } else {
            rows.push(("files", "all but clotho's own".into()));
        }

        let network = match &limits.network {
            Network::All => "all".into(),
            Network::None => "none".into(),
            Network::Hosts(hosts) => hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        };
        rows.push(("network", network));
        rows.push(("sockets", if limits.allows_sockets() { "allowed" } else { "refused" }.into()));
        if limits.bus {
            rows.push(("bus", "allowed, which is a way out of the sandbox".into()));
        }
        rows
    }

    pub fn is_on(&self) -> bool {
        *self != Self::Off
    }

    pub fn limits(&self) -> Option<&SandboxLimits> {
        match self {
            Self::Strict(limits) => Some(limits),
            Self::Off | Self::On => None,
        }
    }

    /// Whether it may allow something that `other` does not. Paths are compared as they are written.
    pub(crate) fn is_looser_than(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Off) | (Self::On, Self::On) => false,
            (Self::Off, _) | (Self::On, Self::Strict(_)) => true,
            (Self::Strict(own), Self::On) => own.bus,
            (Self::Strict(own), Self::Strict(other)) => !other.covers(own),
        }
    }

    /// Whether `other` is on, or limits files or the network, where this does not at all.
    pub fn lacks_a_limit_of(&self, other: &Self) -> bool {
        let limited = |sandbox: &Self| {
            let limits = sandbox.limits().cloned().unwrap_or_default();
            [sandbox.is_on(), limits.limits_files(), !limits.network.is_all()]
        };
        limited(self).into_iter().zip(limited(other)).any(|(own, others)| others && !own)
    }

    pub fn check(&self) -> Result<(), String> {
        let Some(limits) = self.limits() else { return Ok(()) };
        if limits.paths().any(|path| path.trim().is_empty() || path.contains('\0')) {
            return Err("a path in `sandbox` is empty, or holds a NUL character".into());
        }
        if limits.paths().count().max(limits.network.hosts().len()) > MAX_LIST_LENGTH {
            return Err(format!("`sandbox` takes at most {MAX_LIST_LENGTH} paths, and as many hosts"));
        }
        Ok(())
    }
}

impl SandboxLimits {
    pub fn limits_files(&self) -> bool {
        self.read.is_some() || self.write.is_some()
    }

    pub fn allows_sockets(&self) -> bool {
        self.sockets.unwrap_or(!self.limits_files() && self.network.is_all())
    }

    pub fn read_paths(&self) -> &[String] {
        self.read.as_deref().unwrap_or_default()
    }

    pub fn write_paths(&self) -> &[String] {
        self.write.as_deref().unwrap_or_default()
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.read_paths().iter().chain(self.write_paths())
    }

    fn covers(&self, other: &Self) -> bool {
        let covers_paths = other.limits_files()
            && other.read_paths().iter().all(|path| self.paths().any(|own| own == path))
            && other.write_paths().iter().all(|path| self.write_paths().contains(path));
        (covers_paths || !self.limits_files())
            && self.network.covers(&other.network)
            && (self.allows_sockets() || !other.allows_sockets())
            && (self.bus || !other.bus)
    }
}

impl Network {
    pub fn of_hosts(hosts: Vec<HostPattern>) -> Self {
        if hosts.is_empty() { Self::None } else { Self::Hosts(hosts) }
    }

    fn is_all(&self) -> bool {
        *self == Self::All
    }

    pub fn hosts(&self) -> &[HostPattern] {
        match self {
            Self::Hosts(hosts) => hosts,
            Self::All | Self::None => &[],
        }
    }

    fn covers(&self, other: &Self) -> bool {
        let is_listed = |host| self.hosts().iter().any(|own| own.covers(host));
        self.is_all() || (!other.is_all() && other.hosts().iter().all(is_listed))
    }
}

// These are written by hand, because an untagged enum would not say which key is wrong.

impl Serialize for Sandbox {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.limits() {
            Some(limits) => limits.serialize(serializer),
            None => serializer.serialize_bool(self.is_on()),
        }
    }
}

impl<'de> Deserialize<'de> for Sandbox {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SandboxVisitor)
    }
}

struct SandboxVisitor;

impl<'de> Visitor<'de> for SandboxVisitor {
    type Value = Sandbox;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("true, false or an object")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Sandbox, E> {
        Ok(if is_on { Sandbox::On } else { Sandbox::Off })
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Sandbox, E> {
        let is_on = text::as_boolean(word).ok_or_else(|| E::invalid_type(Unexpected::Str(word), &self))?;
        self.visit_bool(is_on)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Sandbox, A::Error> {
        SandboxLimits::deserialize(MapAccessDeserializer::new(map)).map(Sandbox::Strict)
    }
}

impl JsonSchema for Sandbox {
    fn schema_name() -> Cow<'static, str> {
        "Sandbox".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<SandboxLimits>()]})
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => serializer.serialize_str("all"),
            Self::None => serializer.serialize_str("none"),
            Self::Hosts(hosts) => hosts.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NetworkVisitor)
    }
}

struct NetworkVisitor;

impl<'de> Visitor<'de> for NetworkVisitor {
    type Value = Network;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(r#""all", "none" or a list of hosts"#)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Network, E> {
        match word.trim().to_lowercase().as_str() {
            "all" => Ok(Network::All),
            "none" => Ok(Network::None),
            _ => Err(E::invalid_value(Unexpected::Other("other text"), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, hosts: A) -> Result<Network, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(hosts)).map(Network::of_hosts)
    }
}

impl JsonSchema for Network {
    fn schema_name() -> Cow<'static, str> {
        "Network".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "What it may connect to: all, none, or a list of `host`, `*.host` and `host:port`.",
            "anyOf": [{"enum": ["all", "none"]}, {"type": "array", "items": {"type": "string"}}],
        })
    }
}
