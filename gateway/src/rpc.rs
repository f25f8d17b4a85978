//! The JSON-RPC envelope. What it carries stays raw.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::workers::step_aside_for;

const LARGE: usize = 64 << 10;

/// The keys that carry, in each request's `_meta`, what `initialize` used to say once.
pub(crate) mod meta {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

#[derive(Debug, Clone)]
pub(crate) enum Message {
    Request { id: Json, method: String, params: Json },
    Notification { method: String, params: Json },
    Response { id: Json, outcome: Result<Json, RpcError> },
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (error {code})")]
pub(crate) struct RpcError {
    #[serde(default)]
    pub(crate) code: i64,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<Json>,
}

impl RpcError {
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL: i64 = -32603;
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    pub(crate) fn not_a_message() -> Self {
        Self::new(-32700, "expected one JSON-RPC message; batches are not supported")
    }

    pub(crate) fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

impl Message {
    /// `None` if the bytes are not a JSON-RPC message.
    pub(crate) fn parse(bytes: &Bytes) -> Option<Self> {
        step_aside_for(bytes.len(), || Self::read(bytes))
    }

    fn read(bytes: &Bytes) -> Option<Self> {
        let [mut method, mut id, mut params, mut result, mut error] = [const { None }; 5];
        for (key, value) in Json::parse(bytes.clone()).ok()?.members().filter(|(_, value)| *value != Json::NULL) {
            match &*key {
                "method" => method = Some(value),
                "id" => id = Some(value),
                "params" => params = Some(value),
                "result" => result = Some(value),
                "error" => error = Some(value),
                _ => {}
            }
        }
        let params = params.unwrap_or(Json::EMPTY_OBJECT);
        Some(match (method, id, error) {
            (Some(method), Some(id), _) => Self::Request { id, method: method.as_str()?.into(), params },
            (Some(method), None, _) => Self::Notification { method: method.as_str()?.into(), params },
            (None, id, Some(error)) => {
                let error = error.read().unwrap_or_else(|_| RpcError::new(RpcError::INTERNAL, error.to_string()));
                Self::Response { id: id.unwrap_or(Json::NULL), outcome: Err(error) }
            }
            (None, Some(id), None) => Self::Response { id, outcome: Ok(result.unwrap_or(Json::EMPTY_OBJECT)) },
            (None, None, None) => return None,
        })
    }

    /// A large result between the two halves of its envelope, so that it need not be copied.
    pub(crate) fn to_pieces(&self) -> Option<[Bytes; 3]> {
        let Self::Response { id, outcome: Ok(result) } = self else { return None };
        (result.as_bytes().len() > LARGE).then(|| {
            let opening = [br#"{"jsonrpc":"2.0","id":"#, id.as_bytes(), br#","result":"#].concat();
            [opening.into(), result.clone().into(), Bytes::from_static(b"}\n")]
        })
    }

    /// The message on one line, with its line break.
    pub(crate) fn to_line(&self) -> Bytes {
        let (id, method, key, body) = match self {
            Self::Request { id, method, params } => (Some(id), Some(method), "params", params),
            Self::Notification { method, params } => (None, Some(method), "params", params),
            Self::Response { id, outcome: Ok(result) } => (Some(id), None, "result", result),
            Self::Response { id, outcome: Err(error) } => (Some(id), None, "error", &Json::of(error)),
        };
        let mut line = Vec::with_capacity(body.as_bytes().len() + 96);
        line.extend_from_slice(br#"{"jsonrpc":"2.0","#);
        if let Some(id) = id {
            line.extend_from_slice(br#""id":"#);
            id.write_to(&mut line);
            line.push(b',');
        }
        if let Some(method) = method {
            line.extend_from_slice(br#""method":"#);
            serde_json::to_writer(&mut line, method).expect("writing to memory succeeds");
            line.push(b',');
        }
        for part in ["\"", key, "\":"] {
            line.extend_from_slice(part.as_bytes());
        }
        body.write_to(&mut line);
        line.extend_from_slice(b"}\n");
        line.into()
    }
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
    fn what_servers_log_by_mistake_is_not_a_message() {
        for text in ["hello", "", "42", r#"{"level":"info"}"#, r#"["m",1,{},null,null]"#] {
            assert!(Message::parse(&text.into()).is_none(), "{text}");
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
