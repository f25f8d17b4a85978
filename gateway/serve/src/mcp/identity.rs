//! Who a request over HTTP is from, and what follows from that for its session.

use std::collections::BTreeSet;
use std::sync::Arc;

use clotho_gateway_core::{Client, GatewayState, OwnConfig};
use clotho_shared::access::{AccessToken, Expiry};
use clotho_shared::config::HttpOAuth;
use clotho_shared::wire::SessionOptions;

use super::oauth::Claims;

#[derive(Clone)]
pub(super) enum Identity {
    /// Only with `--http-no-auth`.
    Anonymous,
    Token(Arc<AccessToken>),
    Login(Box<Login>),
}

/// A token from the issuer of `http.oauth`.
#[derive(Clone)]
pub(super) struct Login {
    pub(super) settings: Arc<HttpOAuth>,
    pub(super) claims: Arc<Claims>,
    /// `None` stands for every server's tools.
    pub(super) toolsets: Option<BTreeSet<String>>,
}

impl Identity {
    /// Whether both have one holder. A subject stays the same when its token is refreshed.
    pub(super) fn has_same_holder(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Anonymous, Self::Anonymous) => true,
            (Self::Token(own), Self::Token(other)) => own.id == other.id,
            (Self::Login(own), Self::Login(other)) => {
                own.claims.subject == other.claims.subject && own.settings.accepts_same_tokens(&other.settings)
            }
            _ => false,
        }
    }

    pub(super) fn login_toolsets(&self) -> Option<&BTreeSet<String>> {
        match self {
            Self::Login(login) => login.toolsets.as_ref(),
            _ => None,
        }
    }

    /// Clients that keep no session share one if they have the same holder, rights and query.
    pub(super) fn sharing_key(&self, query: &str) -> String {
        match self {
            Self::Anonymous => ["?", query].concat(),
            Self::Token(token) => [&token.id, "?", query].concat(),
            // The quoting of `Debug` keeps one subject from spelling another's key.
            Self::Login(login) => {
                format!("{} {:?} {:?}?{query}", login.settings.issuer, login.claims.subject, login.toolsets)
            }
        }
    }

    /// Whether a session that it opened may go on. A login's outlasts its token, which the client may yet refresh.
    pub(super) fn keeps_session(&self, own: &OwnConfig) -> bool {
        match self {
            Self::Anonymous => true,
            Self::Token(token) => {
                let current = own.access.tokens.iter().find(|current| current.id == token.id);
                current.is_some_and(|current| !current.expires.is_some_and(Expiry::has_passed))
            }
            Self::Login(login) => own.config.settings.http.oauth.as_ref().is_some_and(|current| {
                current.accepts_same_tokens(&login.settings)
                    && current.toolsets_for(&login.claims.scopes) == login.toolsets
            }),
        }
    }

    /// Returns once a login's token has expired, and for the others never, since their sessions end then.
    pub(super) async fn login_expired(self) {
        match self {
            Self::Login(login) => tokio::time::sleep(login.claims.expires.time_left()).await,
            _ => std::future::pending().await,
        }
    }

    /// Metrics name every server.
    pub(super) fn may_read_metrics(&self) -> bool {
        match self {
            Self::Anonymous => true,
            Self::Token(token) => token.toolset.is_none(),
            Self::Login(_) => false,
        }
    }

    /// How the client is connected, for the call log.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Anonymous => "http".into(),
            Self::Token(token) => format!("http {}", token.id),
            // Quotes and escapes keep a subject from posing as another, or driving a terminal.
            Self::Login(login) => format!("http oauth {:?}", login.claims.subject),
        }
    }

    /// The `options` are the client's wishes, and cannot swap a token's own toolsets for another.
    pub(super) fn client(&self, gateway: &GatewayState, options: SessionOptions) -> Client {
        let mut client = Client::remote(gateway, options);
        match self {
            Self::Anonymous => {}
            Self::Token(token) => {
                client.options.toolset = token.toolset.clone().or(client.options.toolset);
                client.options.read_only |= token.read_only;
                if let Some(folder) = &token.toolflow {
                    client.options.toolflow = true;
                    client.folder = folder.clone();
                }
            }
            Self::Login(login) => {
                client.subject = Some(login.claims.subject.clone());
                client.login_toolsets = login.toolsets.clone();
                // Clients ask for every scope, so the query is how a user gives one of them less.
                if let Some(granted) = &mut client.login_toolsets
                    && let Some(chosen) = client.options.toolset.take()
                    && granted.contains(&chosen)
                {
                    *granted = BTreeSet::from([chosen]);
                }
            }
        }
        client
    }
}
