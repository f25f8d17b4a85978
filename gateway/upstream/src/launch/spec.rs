//! What a server is started from: its entry, and where its variables come from.

use std::path::PathBuf;
use std::sync::Arc;

use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_shared::Secret;
use clotho_shared::config::ServerEntry;
use clotho_shared::variables::Environment;

use super::plugin;

#[derive(Clone)]
pub struct ServerSpec {
    pub name: String,
    /// The config file that the entry is in.
    pub source: PathBuf,
    /// Whether that is the gateway's own config, as opposed to one that a client brought.
    pub is_home: bool,
    pub entry: ServerEntry,
    /// Where it runs, and its root. A shared server has none.
    pub folder: Option<PathBuf>,
    /// What `${workspaceFolder}` means.
    pub workspace: Option<PathBuf>,
    /// The one session that may use it.
    pub session: Option<CallerId>,
    pub client_env: Option<Arc<Environment>>,
    /// Variables that hold the credentials of the entries beside it.
    pub withheld: Arc<[String]>,
    pub network: NetworkPolicy,
}

/// The variables that the home keeps on disk.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredVariables {
    pub secrets: Environment,
    /// Why `secrets` may be incomplete.
    pub secrets_problem: Option<String>,
    pub dotenv: Environment,
    /// Model keys and the credentials of the home's servers, which no child inherits.
    pub withheld: Vec<String>,
    /// Those that are written out in `profiles.json`.
    pub model_keys: Vec<Secret>,
}

/// A client's environment, as one server uses it.
#[derive(Clone, Default)]
pub(crate) struct ClientVariables {
    pub(crate) env: Option<Arc<Environment>>,
    /// Whether it comes before the stored variables.
    pub(crate) leads: bool,
}

/// Every place that a server's variables may come from, in order.
pub(crate) struct Variables {
    pub(crate) stored: Arc<StoredVariables>,
    pub(crate) client: ClientVariables,
    pub(crate) daemon: Arc<Environment>,
    pub(crate) is_home: bool,
}

impl Variables {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|(_, value)| value)
    }

    /// A variable's value, and the place that it comes from.
    pub(crate) fn find(&self, name: &str) -> Option<(&'static str, &str)> {
        let client = self.client.env.as_deref().map(|env| ("the client's environment", env));
        let (leading, trailing) = if self.client.leads { (client, None) } else { (None, client) };
        let stored = [("the secret store", &self.stored.secrets), (".env", &self.stored.dotenv)];
        let daemon = self.is_home.then_some(("the daemon's environment", &*self.daemon));
        let mut places = leading.into_iter().chain(stored).chain(trailing).chain(daemon);
        places.find_map(|(place, env)| Some((place, env.get(name)?)))
    }

    /// What a child starts from. Stored secrets are not in it: they go only where an entry names them.
    pub(crate) fn inheritable(&self) -> Environment {
        let process = self.client.env.as_deref().unwrap_or(&self.daemon);
        let (lower, upper) =
            if self.client.leads { (&self.stored.dotenv, process) } else { (process, &self.stored.dotenv) };
        lower.iter().chain(upper.iter()).collect()
    }
}

impl ServerSpec {
    pub(crate) fn client_variables(&self) -> ClientVariables {
        ClientVariables { env: self.client_env.clone(), leads: !self.is_home }
    }

    /// The same for two specs exactly when one connection can serve both.
    pub(crate) fn fingerprint(&self, variables: &Variables) -> String {
        // These two only shape a view of the server, so changing them restarts nothing.
        let entry = ServerEntry { tool_prefix: None, tool_filter: None, enabled: None, ..self.entry.clone() };
        let values: Vec<_> = entry.variables().iter().map(|name| variables.get(name)).collect();
        let place = format!("{:?}", (&self.source, self.is_home, &self.folder, self.session, self.network));
        let secrets = entry.plugin.as_ref().map(|_| plugin::secrets(self, variables).ok());
        clotho_shared::digest(serde_json::json!([place, self.name, entry, values, secrets]).to_string())
    }
}
