//! Why a request to a server has no result, and why it could not be authenticated.

use std::time::Duration;

use clotho_gateway_base::error::{Delivery, Describe, Remedy, display_with_remedy};
use clotho_gateway_base::redact::Redactor;
use clotho_shared::rpc::RpcError;
use http::StatusCode;

#[derive(Debug, Clone)]
pub enum UpstreamError {
    Rpc(RpcError),
    /// `detail` follows the status in the message. `error` is what a 5xx had in its body.
    Http {
        status: StatusCode,
        detail: String,
        error: Option<RpcError>,
    },
    Auth(AuthError),
    /// The connection was gone before the request went out, so it may be sent on a new one.
    NotSent(String),
    /// The connection ended while the request was in flight.
    Lost(String),
    TimedOut(Duration),
    /// What the server sent is not MCP.
    Protocol(String),
    /// The server cannot take requests.
    Unusable(String),
    /// There is no connection, because the last attempt to connect failed with this error.
    Down(Box<Self>),
    /// The child keeps exiting. This is its most recent error.
    CrashLoop(Box<Self>),
}

impl UpstreamError {
    pub fn delivery(&self) -> Delivery {
        match self {
            // A proxy answers 5xx when it has given up on a server that may still be working.
            Self::Http { status, .. } if status.is_server_error() => Delivery::Unknown,
            Self::Lost(_) | Self::TimedOut(_) | Self::Protocol(_) => Delivery::Unknown,
            Self::Rpc(_) | Self::Http { .. } => Delivery::Answered,
            Self::Auth(_) | Self::NotSent(_) | Self::Unusable(_) | Self::Down(_) | Self::CrashLoop(_) => {
                Delivery::NotSent
            }
        }
    }

    /// The first line of its cause. Any others are a child's last output, which the log has too.
    pub fn summary(&self) -> String {
        match self.root() {
            Self::Rpc(_) | Self::Http { .. } => self.cause(),
            _ => self.cause().lines().next().unwrap_or_default().into(),
        }
    }

    /// What went wrong, however often it has.
    pub fn root(&self) -> &Self {
        match self {
            Self::Down(last) | Self::CrashLoop(last) => last.root(),
            _ => self,
        }
    }

    /// The server's own JSON-RPC error, if it gave one.
    pub fn rpc_error(&self) -> Option<&RpcError> {
        match self {
            Self::Rpc(error) => Some(error),
            Self::Http { error, .. } => error.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn redacted(self, redactor: &Redactor) -> Self {
        let text = |text: String| redactor.apply(&text);
        let rpc = |error: RpcError| RpcError {
            code: error.code,
            message: text(error.message),
            data: error.data.map(|data| redactor.apply_to_json(&data)),
        };
        match self {
            Self::Rpc(error) => Self::Rpc(rpc(error)),
            Self::Http { status, detail, error } => Self::Http { status, detail: text(detail), error: error.map(rpc) },
            Self::Auth(AuthError::Unavailable(cause)) => Self::Auth(AuthError::Unavailable(text(cause))),
            Self::NotSent(cause) => Self::NotSent(text(cause)),
            Self::Lost(cause) => Self::Lost(text(cause)),
            Self::Protocol(cause) => Self::Protocol(text(cause)),
            Self::Unusable(cause) => Self::Unusable(text(cause)),
            // These hold no text from the server, or were redacted when they were made.
            Self::Auth(_) | Self::TimedOut(_) | Self::Down(_) | Self::CrashLoop(_) => self,
        }
    }
}

impl Describe for UpstreamError {
    fn cause(&self) -> String {
        match self {
            Self::Rpc(error) => error.to_string(),
            Self::Http { status, detail, .. } => format!("the server answered HTTP {status}{detail}"),
            Self::Auth(error) => error.cause(),
            Self::NotSent(cause) | Self::Lost(cause) | Self::Protocol(cause) | Self::Unusable(cause) => cause.clone(),
            Self::TimedOut(limit) => format!("no answer within {}", humantime::format_duration(*limit)),
            Self::Down(last) => last.cause(),
            Self::CrashLoop(last) => {
                format!("it keeps crashing; last time it {}", last.cause().trim_start_matches("it "))
            }
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Auth(error) => error.remedy(),
            Self::Down(last) => last.remedy(),
            _ => None,
        }
    }
}

display_with_remedy!(UpstreamError);

impl std::error::Error for UpstreamError {}

impl From<AuthError> for UpstreamError {
    fn from(error: AuthError) -> Self {
        Self::Auth(error)
    }
}

impl From<anyhow::Error> for UpstreamError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unusable(format!("{error:#}"))
    }
}

/// Why a request cannot be authenticated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AuthError {
    NeedsLogin {
        server: String,
        reason: String,
    },
    NeedsScope {
        server: String,
        scope: String,
    },
    /// The text describes where the token came from.
    TokenRefused(String),
    /// The issuer, the keyring or the disk failed. The login itself may still be valid.
    Unavailable(String),
}

impl Describe for AuthError {
    fn cause(&self) -> String {
        match self {
            Self::NeedsLogin { reason, .. } | Self::Unavailable(reason) => reason.clone(),
            Self::NeedsScope { scope, .. } => format!("this needs the scope `{scope}`, which the login lacks"),
            Self::TokenRefused(token) => format!("the server refused {token}; it may have expired, so replace it"),
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::NeedsLogin { server, .. } => Some(Remedy::LogIn { server: server.clone() }),
            Self::NeedsScope { server, .. } => Some(Remedy::AddScope { server: server.clone() }),
            Self::TokenRefused(_) | Self::Unavailable(_) => None,
        }
    }
}

display_with_remedy!(AuthError);

impl std::error::Error for AuthError {}

impl From<anyhow::Error> for AuthError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }
}
