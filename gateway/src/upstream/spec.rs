//! What a server is started from: its entry, and where its variables come from.

use std::path::PathBuf;
use std::sync::Arc;

use clotho_shared::Secret;
use clotho_shared::config::ServerEntry;
use clotho_shared::variables::Environment;

use super::plugin;
use crate::caller::CallerId;
use crate::net::NetworkPolicy;

#[derive(Clone)]
pub(crate) struct ServerSpec {
    pub(crate) name: String,
    /// The config file that the entry is in.
    pub(crate) source: PathBuf,
    /// Whether that is the gateway's own config, as opposed to one that a client brought.
    pub(crate) is_home: bool,
    pub(crate) entry: ServerEntry,
    /// Where it runs, and its root. A shared server has none.
    pub(crate) folder: Option<PathBuf>,
    /// What `${workspaceFolder}` means.
    pub(crate) workspace: Option<PathBuf>,
    /// The one session that may use it.
    pub(crate) session: Option<CallerId>,
    pub(crate) client_env: Option<Arc<Environment>>,
    /// Variables that hold the credentials of the entries beside it.
    pub(crate) withheld: Arc<[String]>,
    pub(crate) network: NetworkPolicy,
}

/// The variables that the home keeps on disk.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct StoredVariables {
    pub(crate) secrets: Environment,
    /// Why `secrets` may be incomplete.
    pub(crate) secrets_problem: Option<String>,
    pub(crate) dotenv: Environment,
    /// Model keys and the credentials of the home's servers, which no child inherits.
    pub(crate) withheld: Vec<String>,
    /// Those that are written out in `profiles.json`.
    pub(crate) model_keys: Vec<Secret>,
}

/// A client's environment, as one server uses it.
#[derive(Clone, Default)]
pub(super) struct ClientVariables {
    pub(super) env: Option<Arc<Environment>>,
    /// Whether it comes before the stored variables.
    pub(super) leads: bool,
}

/// Every place that a server's variables may come from, in order.
pub(super) struct Variables {
    pub(super) stored: Arc<StoredVariables>,
    pub(super) client: ClientVariables,
    pub(super) daemon: Arc<Environment>,
    pub(super) is_home: bool,
}

impl Variables {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|(_, value)| value)
    }

    /// A variable's value, and the place that it comes from.
    pub(super) fn find(&self, name: &str) -> Option<(&'static str, &str)> {
        let client = self.client.env.as_deref().map(|env| ("the client's environment", env));
        let (leading, trailing) = if self.client.leads { (client, None) } else { (None, client) };
        let stored = [("the secret store", &self.stored.secrets), (".env", &self.stored.dotenv)];
        let daemon = self.is_home.then_some(("the daemon's environment", &*self.daemon));
        let mut places = leading.into_iter().chain(stored).chain(trailing).chain(daemon);
        places.find_map(|(place, env)| Some((place, env.get(name)?)))
    }

    /// What a child starts from. Stored secrets are not in it: they go only where an entry names them.
    pub(super) fn inheritable(&self) -> Environment {
        let process = self.client.env.as_deref().unwrap_or(&self.daemon);
        let (lower, upper) =
            if self.client.leads { (&self.stored.dotenv, process) } else { (process, &self.stored.dotenv) };
        lower.iter().chain(upper.iter()).collect()
    }
}

impl ServerSpec {
    pub(super) fn client_variables(&self) -> ClientVariables {
        ClientVariables { env: self.client_env.clone(), leads: !self.is_home }
    }

    /// The same for two specs exactly when one connection can serve both.
    pub(super) fn fingerprint(&self, variables: &Variables) -> String {
        // These two only shape a view of the server, so changing them restarts nothing.
        let entry = ServerEntry { tool_prefix: None, tool_filter: None, enabled: None, ..self.entry.clone() };
        let values: Vec<_> = entry.variables().iter().map(|name| variables.get(name)).collect();
        let place = format!("{:?}", (&self.source, self.is_home, &self.folder, self.session, self.network));
        let secrets = entry.plugin.as_ref().map(|_| plugin::secrets(self, variables).ok());
        clotho_shared::digest(serde_json::json!([place, self.name, entry, values, secrets]).to_string())
    }
}
