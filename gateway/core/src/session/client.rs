//! Who a session is for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::error::CommandStyle;
use clotho_shared::config::Config;
use clotho_shared::variables::Environment;
use clotho_shared::wire::SessionOptions;

use super::{ClientJob, GatewayState};

#[derive(Clone)]
pub struct Client {
    pub id: CallerId,
    pub folder: PathBuf,
    pub env: Arc<Environment>,
    pub options: SessionOptions,
    /// Servers that the client itself brings, as editors do.
    pub own_config: Config,
    pub max_name_length: usize,
    /// How commands are written in the errors that it gets.
    pub command_style: CommandStyle,
    /// A client over HTTP has no project, and no folder of its own unless its token names one.
    pub is_remote: bool,
    /// Who has logged in through `http.oauth`, in the issuer's words.
    pub subject: Option<String>,
    /// The toolsets that such a login's scopes grant. They replace the one in `options`.
    pub login_toolsets: Option<BTreeSet<String>>,
    pub job: Option<Arc<ClientJob>>,
}

impl Client {
    pub fn new(folder: PathBuf, env: Environment, options: SessionOptions) -> Self {
        let command_style = if options.is_repl { CommandStyle::Repl } else { CommandStyle::Shell };
        Self {
            id: CallerId::unique(),
            folder,
            env: Arc::new(env),
            options,
            own_config: Config::default(),
            max_name_length: 64,
            command_style,
            is_remote: false,
            subject: None,
            login_toolsets: None,
            job: None,
        }
    }

    pub fn remote(gateway: &GatewayState, options: SessionOptions) -> Self {
        let folder = clotho_shared::files::user_folder().unwrap_or_else(|| "/".into());
        let local = Self::new(folder, Environment::default(), options);
        Self { env: gateway.upstream().env.clone(), is_remote: true, ..local }
    }

    /// What gives this MCP client toolflow's pipelines, with `get`, `read` and `write`.
    pub fn how_to_get_toolflow(&self) -> &'static str {
        if self.is_remote {
            "use a token from `clotho token --toolflow DIR`"
        } else {
            "add --toolflow to this client's `clotho mcp serve`"
        }
    }
}
