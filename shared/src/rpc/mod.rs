//! The JSON-RPC envelope. What it carries stays raw.

pub mod batch;
pub mod connection;
pub mod tasks;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::backlog::ByteSize;
use crate::blocking::run_blocking_if_large;
use crate::json::{Json, Object, ObjectWriter, write_on_one_line, write_string};

const LARGE: usize = 64 << 10;
const ENDING: &[u8] = b"}\n";

/// The version of MCP that has no `initialize`.
pub const STATELESS_VERSION: &str = "2026-07-28";

/// The keys that carry, in each request's `_meta`, what `initialize` used to say once.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

/// MCP Apps: pages that a server offers as the user interface of its tools.
pub mod apps {
    use serde_json::{Value, json};

    use crate::json::Json;

    pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
    pub const URI_SCHEME: &str = "ui://";

    /// What is declared under [`EXTENSION`].
    pub fn capability() -> Value {
        json!({"mimeTypes": ["text/html;profile=mcp-app"]})
    }

    /// A client's capabilities, less this extension.
    pub fn removed_from(capabilities: Json) -> Json {
        let Some(mut extensions) = capabilities.get("extensions").and_then(|extensions| extensions.object()) else {
            return capabilities;
        };
        extensions.take(EXTENSION);
        capabilities.object().unwrap_or_default().with("extensions", extensions.to_json()).to_json()
    }
}

/// From the least severe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

#[derive(Debug, Clone)]
pub enum Message {
    Request { id: Json, method: String, params: Json },
    Notification { method: String, params: Json },
    Response { id: Json, outcome: Result<Json, RpcError> },
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct RpcError {
    #[serde(default)]
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const CANCELLED: i64 = -32800;
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    pub fn not_a_message() -> Self {
        Self::new(Self::PARSE_ERROR, "expected a JSON-RPC message, or a batch of them, in UTF-8")
    }

    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Keeps what it can of an error whose code or message is missing or of another type.
    fn from_malformed(error: &Json) -> Self {
        let text_of = |json: &Json| json.as_str().map_or_else(|| json.to_string(), Into::into);
        let code = error.get("code").and_then(|code| code.unquoted().read().ok());
        match (code, error.get("message").filter(Json::is_string)) {
            (Some(code), Some(message)) => Self { code, message: text_of(&message), data: error.get("data") },
            _ => Self::new(code.unwrap_or(Self::INTERNAL), text_of(error)),
        }
    }
}

impl Message {
    /// `None` if the bytes are not a JSON-RPC message.
    pub fn parse(bytes: &Bytes) -> Option<Self> {
        run_blocking_if_large(bytes.len(), || Self::read(bytes))
    }

    /// The reply to bytes that are not a message. It has the request's id if only the encoding is wrong.
    pub fn parse_error(bytes: &[u8]) -> Self {
        let repaired = Bytes::from(String::from_utf8_lossy(bytes).into_owned());
        let id = match Self::parse(&repaired) {
            Some(Self::Request { id, .. }) => id.detached(),
            _ => Json::NULL,
        };
        Self::Response { id, outcome: Err(RpcError::not_a_message()) }
    }

    fn read(bytes: &Bytes) -> Option<Self> {
        let [mut method, mut id, mut params, mut result, mut error] = [const { None }; 5];
        let mut has_version = false;
        let mut has_outcome = false;
        let mut has_other_keys = false;
        let message = Json::parse(without_byte_order_mark(bytes)).ok()?;
        for (key, text) in message.member_bytes() {
            let value = || (text != b"null").then(|| message.part(text));
            match &*key {
                b"jsonrpc" => has_version = true,
                b"method" => method = value(),
                b"id" => id = value(),
                b"params" => params = value(),
                b"result" => {
                    has_outcome = true;
                    result = value();
                }
                b"error" => {
                    has_outcome = true;
                    error = value();
                }
                _ => has_other_keys = true,
            }
        }
        // Sloppy peers leave out `jsonrpc`, but a structured log line may have an `id`, a `method` or an `error` too.
        if has_other_keys && !has_version {
            return None;
        }

        // Some peers write every field of one struct, so a reply may have a method, and an empty error.
        if result.is_some() {
            error.take_if(|error| error.is_empty_container() || matches!(error.as_bytes(), b"false" | b"\"\""));
        }
        if has_version && id.is_some() && (result.is_some() || error.is_some()) {
            method = None;
        }

        let params = params.unwrap_or(Json::EMPTY_OBJECT);
        match (method, id, error) {
            (Some(method), Some(id), _) => Some(Self::Request { id, method: method.as_str()?.into(), params }),
            (Some(method), None, _) => Some(Self::Notification { method: method.as_str()?.into(), params }),
            (None, id, Some(error)) => {
                let error = error.read().unwrap_or_else(|_| RpcError::from_malformed(&error));
                Some(Self::Response { id: id.unwrap_or(Json::NULL), outcome: Err(error) })
            }
            (None, id, None) if has_outcome && (has_version || id.is_some()) => {
                Some(Self::Response { id: id.unwrap_or(Json::NULL), outcome: Ok(result.unwrap_or(Json::EMPTY_OBJECT)) })
            }
            (None, _, None) => None,
        }
    }

    /// A large result between the two halves of its envelope, so that it need not be copied.
    pub fn to_pieces(&self) -> Option<[Bytes; 3]> {
        let Self::Response { id, outcome: Ok(result) } = self else { return None };
        (result.as_bytes().len() > LARGE)
            .then(|| [opening(Some(id.as_bytes()), None, "result", 0).into(), result.clone().into(), ENDING.into()])
    }

    /// The message on one line, with its line break.
    pub fn to_line(&self) -> Bytes {
        let (id, method, key, body) = match self {
            Self::Request { id, method, params } => (Some(id), Some(&**method), "params", params),
            Self::Notification { method, params } => (None, Some(&**method), "params", params),
            Self::Response { id, outcome: Ok(result) } => (Some(id), None, "result", result),
            Self::Response { id, outcome: Err(error) } => (Some(id), None, "error", &Json::of(error)),
        };
        let mut line = opening(id.map(Json::as_bytes), method, key, body.as_bytes().len());
        write_on_one_line(body.as_bytes(), &mut line);
        line.extend_from_slice(ENDING);
        line.into()
    }
}

impl ByteSize for Message {
    fn byte_size(&self) -> usize {
        let size = |json: &Json| json.as_bytes().len();
        match self {
            Self::Request { id, method, params } => size(id) + method.len() + size(params),
            Self::Notification { method, params } => method.len() + size(params),
            Self::Response { id, outcome: Ok(result) } => size(id) + size(result),
            Self::Response { id, outcome: Err(error) } => {
                size(id) + error.message.len() + error.data.as_ref().map_or(0, size)
            }
        }
    }
}

/// A request of ours. Its parts go straight into its line, so that arguments are copied only once.
pub struct Outgoing<'a> {
    pub id: u64,
    pub method: &'a str,
    pub params: &'a Object,
    pub meta: &'a Object,
    /// Whether its id is also its progress token.
    pub wants_progress: bool,
}

impl Outgoing<'_> {
    pub fn to_line(&self) -> Bytes {
        let mut digits = itoa::Buffer::new();
        let id = digits.format(self.id).as_bytes();
        let has_meta = self.wants_progress || self.meta.iter().next().is_some();
        // The official SDKs leave empty parameters out, and some servers refuse anything else.
        if !has_meta && self.params.iter().next().is_none() {
            let mut line = opening(Some(id), None, "method", 0);
            write_string(self.method, &mut line);
            line.extend_from_slice(ENDING);
            return line.into();
        }

        let mut line = opening(Some(id), Some(self.method), "params", self.params.size() + self.meta.size());
        let mut params = ObjectWriter::open(&mut line);
        params.extend(self.params);
        if has_meta {
            let mut meta = ObjectWriter::open(params.key("_meta"));
            meta.extend(self.meta);
            if self.wants_progress {
                meta.key("progressToken").extend_from_slice(id);
            }
            meta.close();
        }
        params.close();
        line.extend_from_slice(ENDING);
        line.into()
    }
}

/// .NET and PowerShell begin a stream with one.
fn without_byte_order_mark(bytes: &Bytes) -> Bytes {
    match bytes.strip_prefix("\u{feff}".as_bytes()) {
        Some(rest) => bytes.slice_ref(rest),
        None => bytes.clone(),
    }
}

/// A message up to the value of `key`, with room for that.
fn opening(id: Option<&[u8]>, method: Option<&str>, key: &'static str, room: usize) -> Vec<u8> {
    let mut line = Vec::with_capacity(room + 128);
    line.extend_from_slice(br#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        line.extend_from_slice(br#","id":"#);
        write_on_one_line(id, &mut line);
    }
    if let Some(method) = method {
        line.extend_from_slice(br#","method":"#);
        write_string(method, &mut line);
    }
    for part in [",\"", key, "\":"] {
        line.extend_from_slice(part.as_bytes());
    }
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_kind_of_message_is_written_as_it_was_read() {
        for text in [
            r#"{"jsonrpc":"2.0","id":"a","method":"m","params":{"n":99999999999999999999}}"#,
            r#"{"jsonrpc":"2.0","method":"m","params":{}}"#,
            r#"{"jsonrpc":"2.0","id":1,"result":{"unknown":[1.10]}}"#,
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"no","data":{"a":1}}}"#,
        ] {
            assert_eq!(Message::parse(&text.into()).unwrap().to_line(), format!("{text}\n"));
        }
    }

    #[test]
    fn a_request_of_ours_has_meta_only_if_there_is_some() {
        let none = Object::default();
        let some = Json::parse("{\"a\\\"\":[1,\n2]}").unwrap().object().unwrap();
        let bare = Outgoing { id: 7, method: "m", params: &none, meta: &none, wants_progress: false };
        assert_eq!(bare.to_line(), "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"m\"}\n");
        for (params, meta, wants_progress, expected) in [
            (&none, &none, true, r#"{"_meta":{"progressToken":7}}"#),
            (&some, &some, false, r#"{"a\"":[1,2],"_meta":{"a\"":[1,2]}}"#),
            (&some, &some, true, r#"{"a\"":[1,2],"_meta":{"a\"":[1,2],"progressToken":7}}"#),
        ] {
            let line = Outgoing { id: 7, method: "m", params, meta, wants_progress }.to_line();
            assert_eq!(line, format!("{{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"m\",\"params\":{expected}}}\n"));
        }
    }

    #[test]
    fn what_servers_log_by_mistake_is_not_a_message() {
        for text in [
            "hello",
            "",
            "42",
            r#"["m",1,{},null,null]"#,
            r#"{"level":"info"}"#,
            r#"{"id":3}"#,
            r#"{"jsonrpc":"2.0","id":3}"#,
            r#"{"level":"info","id":3}"#,
            r#"{"level":"error","id":3,"error":"no disk"}"#,
            r#"{"level":"info","id":3,"method":"GET"}"#,
        ] {
            assert!(Message::parse(&text.into()).is_none(), "{text}");
        }
    }

    #[test]
    fn a_sloppy_reply_is_still_a_reply() {
        for text in [r#"{"id":1,"result":null}"#, r#"{"jsonrpc":"2.0","id":1,"result":{},"error":null,"took":2}"#] {
            let line = Message::parse(&text.into()).unwrap().to_line();
            assert_eq!(line, "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_message_is_refused_or_passed_on_as_json(at in 0..50usize, cut in 0..5usize, junk in r#"[{}\[\]":,\\0é\n]{0,3}"#) {
            let mut text = r#"{"jsonrpc":"2.0","id":"a","method":"m","params":{"n":[1]}}"#.to_owned();
            text.replace_range(at..at + cut, &junk);
            if let Some(line) = Message::parse(&text.into()).map(|message| message.to_line()) {
                prop_assert_eq!(memchr::memchr(b'\n', &line), Some(line.len() - 1));
                prop_assert_eq!(Message::parse(&line).unwrap().to_line(), line);
            }
        }
    }
}
