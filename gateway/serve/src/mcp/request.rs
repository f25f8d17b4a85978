//! A client's request, and the protocol versions that it may use.

use std::borrow::Cow;

use clotho_gateway_base::traces::Span;
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{LogLevel, RpcError, STATELESS_VERSION, meta, tasks};
use clotho_shared::text::one_line;
use rmcp::model::ProtocolVersion;
use serde_json::json;

pub(super) struct Request {
    pub(super) id: Json,
    pub(super) method: String,
    pub(super) params: Object,
    pub(super) meta: Object,
    pub(super) is_stateless: bool,
    /// The least severe log messages that a stateless request wants.
    pub(super) log_level: Option<LogLevel>,
    /// Its transport starts this, once it knows the session.
    pub(super) span: Span,
}

impl Request {
    pub(super) fn parse(id: Json, method: String, params: &Json) -> Result<Self, RpcError> {
        let mut params = parse_object(params, "params")?;
        let meta = match params.take("_meta") {
            Some(meta) => parse_object(&meta, "_meta")?,
            None => Object::default(),
        };

        let is_stateless = meta.get(meta::VERSION).is_some() || method == "server/discover";
        let log_level = match meta.get(meta::LOG_LEVEL) {
            Some(level) if *level != Json::NULL => Some(read_log_level(level, meta::LOG_LEVEL)?),
            _ => None,
        };
        Ok(Self { id, method, params, meta, is_stateless, log_level, span: Span::default() })
    }

    pub(super) fn required_text(&self, key: &str) -> Result<String, RpcError> {
        self.params.text(key).ok_or_else(|| RpcError::invalid_params(format!("{} needs `{key}`", self.method)))
    }

    pub(super) fn has_tasks_extension(&self) -> bool {
        let declares_it = |capabilities| has_extension(capabilities, tasks::EXTENSION);
        self.is_stateless && self.meta.get(meta::CAPABILITIES).is_some_and(declares_it)
    }

    /// Whether it asks for a later page of a list.
    pub(super) fn has_cursor(&self) -> bool {
        self.params.get("cursor").is_some_and(|cursor| !matches!(cursor.as_bytes(), b"null" | b"\"\""))
    }

    pub(super) fn check_tasks_extension(&self) -> Result<(), RpcError> {
        if self.has_tasks_extension() {
            return Ok(());
        }
        let message = format!("this needs {} among the request's capabilities", tasks::EXTENSION);
        let data = Some(Json::of(&json!({"requiredCapabilities": {"extensions": {tasks::EXTENSION: {}}}})));
        Err(RpcError { data, ..RpcError::new(RpcError::MISSING_CAPABILITY, message) })
    }

    /// Checks what every stateless request must have in its `_meta`.
    pub(super) fn check_stateless_meta(&self) -> Result<(), RpcError> {
        let has_capabilities = self.meta.get(meta::CAPABILITIES).is_some_and(Json::is_object);
        match self.meta.get(meta::VERSION).and_then(Json::as_str).filter(|_| has_capabilities) {
            None => {
                Err(RpcError::invalid_params(format!("`_meta` needs {} and {}", meta::VERSION, meta::CAPABILITIES)))
            }
            Some(version) if version == STATELESS_VERSION => Ok(()),
            Some(version) => Err(unsupported_version(&version)),
        }
    }
}

/// Some JSON encoders write an empty map as `null` or `[]`. Nothing is lost by accepting those.
fn parse_object(json: &Json, name: &str) -> Result<Object, RpcError> {
    match json.object() {
        Some(object) => Ok(object),
        None if matches!(json.as_bytes(), b"null" | b"[]") => Ok(Object::default()),
        None => Err(RpcError::invalid_params(format!("`{name}` must be an object"))),
    }
}

/// It also takes the spellings that logging libraries have.
pub(super) fn read_log_level(level: &Json, member: &str) -> Result<LogLevel, RpcError> {
    let spelling = level.as_str().unwrap_or_default().to_ascii_lowercase();
    let name = match spelling.as_str() {
        "trace" => "debug",
        "warn" => "warning",
        "fatal" => "critical",
        name => name,
    };
    Json::of(name).read().map_err(|error| invalid_member(member, &error))
}

/// A client's capabilities as objects, which is all that a server takes. Some write `true` or `[]` for one that they
/// have, and `false` or `null` for one that they lack.
pub(super) fn read_capabilities(declared: Option<&Json>) -> Json {
    let as_object = |(name, value): (Cow<str>, Json)| match value.as_bytes() {
        b"true" | b"[]" => Some((name.into_owned(), Json::EMPTY_OBJECT)),
        _ => value.is_object().then(|| (name.into_owned(), value)),
    };
    Object::from_iter(declared.unwrap_or(&Json::NULL).members().filter_map(as_object)).to_json()
}

pub(super) fn has_extension(capabilities: &Json, name: &str) -> bool {
    let settings = capabilities.get("extensions").and_then(|extensions| extensions.get(name));
    settings.is_some_and(|settings| !matches!(settings.as_bytes(), b"null" | b"false"))
}

pub(super) fn invalid_member(name: &str, error: &serde_json::Error) -> RpcError {
    RpcError::invalid_params(format!("`{name}`: {}", one_line(&error.to_string(), 300)))
}

pub(super) fn unsupported_version(requested: &str) -> RpcError {
    let data = Some(Json::of(&json!({"supported": [STATELESS_VERSION], "requested": requested})));
    RpcError { data, ..RpcError::new(RpcError::UNSUPPORTED_VERSION, "that MCP protocol version is not supported") }
}

/// The version that `initialize` is answered with.
pub(super) fn negotiate_version(initialize: &Request) -> String {
    let requested = initialize.params.text("protocolVersion").filter(|version| is_legacy_version(version));
    requested.unwrap_or_else(|| ProtocolVersion::LATEST_WITH_INITIALIZE.to_string())
}

/// Whether this is a known version whose sessions begin with `initialize`.
pub(super) fn is_legacy_version(version: &str) -> bool {
    ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == version && known.has_initialize())
}
