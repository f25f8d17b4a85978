//! What a server is started from: its entry, and where that entry came from.

use std::path::PathBuf;
use std::sync::Arc;

use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_shared::Home;
use clotho_shared::config::{Sandbox, ServerEntry};
use clotho_shared::variables::Environment;

use super::{ClientVariables, Variables, plugin};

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
    /// Variables that hold the credentials of the other entries in its file.
    pub withheld: Arc<[String]>,
    pub network: NetworkPolicy,
}

impl ServerSpec {
    pub(crate) fn client_variables(&self) -> ClientVariables {
        ClientVariables { env: self.client_env.clone(), takes_priority: !self.is_home }
    }

    /// The name of a file that is kept about this server, such as its cache or its pins.
    pub(crate) fn file_name(&self) -> String {
        let foreign_source = (!self.is_home).then(|| self.source.display().to_string());
        Home::file_name(&self.name, foreign_source.as_deref())
    }

    /// The same for two specs exactly when one connection can serve both.
    pub(crate) fn fingerprint(&self, variables: &Variables) -> String {
        // These fields only affect what a session sees of the server, so changing them restarts nothing.
        let entry = ServerEntry {
            tool_prefix: None,
            tool_filter: None,
            tools: Default::default(),
            enabled: None,
            ..self.entry.clone()
        };
        let values: Vec<_> = entry.variables().iter().map(|name| variables.get(name)).collect();
        let mut place = format!("{:?}", (&self.source, self.is_home, &self.folder, self.session, self.network));
        // A sandbox hides only the keys that were configured when it started.
        if entry.sandbox.as_ref().is_some_and(Sandbox::is_on) {
            place.extend(variables.stored.key_files.iter().map(String::as_str));
        }
        let secrets = entry.plugin.as_ref().map(|_| plugin::read_secrets(self, variables).ok());
        clotho_shared::digest(serde_json::json!([place, self.name, entry, values, secrets]).to_string())
    }
}
