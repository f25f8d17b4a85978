//! From an entry as written to exactly what is run or connected to.

mod container;
mod endpoint;
pub(crate) mod plugin;
mod resolver;
mod sandbox;
mod spec;
mod variables;

use std::path::PathBuf;

use clotho_gateway_base::net;
use clotho_shared::Home;
use clotho_shared::config::OAuth;
use clotho_shared::variables::Environment;
use http::HeaderMap;
use url::Url;

pub(crate) use self::resolver::Resolver;
pub(crate) use self::sandbox::{Advice, Confined, TemporaryFolder};
pub use self::spec::ServerSpec;
pub use self::variables::StoredVariables;
pub(crate) use self::variables::{ClientVariables, Variables};
use crate::auth::TokenProvider;

pub(crate) enum Launch {
    Child(Child),
    Remote(Box<Endpoint>),
}

#[derive(Clone)]
pub(crate) enum Child {
    Unconfined(CommandLine),
    Confined(Box<Confined>),
}

#[derive(Clone)]
pub(crate) struct CommandLine {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) env: Environment,
    pub(crate) cwd: PathBuf,
}

pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) auth: AuthMethod,
}

pub(crate) enum AuthMethod {
    Header(String),
    Token(TokenProvider),
    OAuth(Box<OAuth>),
}

impl Endpoint {
    pub(crate) fn cleartext_warning(&self, is_logged_in: bool) -> Option<String> {
        let has_credential =
            is_logged_in || !matches!(self.auth, AuthMethod::OAuth(_)) || self.url.password().is_some();
        if !has_credential || !net::is_cleartext(&self.url) {
            return None;
        }
        Some("its credential travels in cleartext, over http://; use https://".into())
    }

    pub(crate) fn login_file(&self, spec: &ServerSpec, home: &Home) -> PathBuf {
        let foreign_url = if spec.is_home { None } else { Some(self.url.as_str()) };
        home.login(&spec.name, foreign_url)
    }
}
