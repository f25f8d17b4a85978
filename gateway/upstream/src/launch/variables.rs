//! Where a server's variables come from, and which source wins.

use std::sync::Arc;

use clotho_shared::Secret;
use clotho_shared::variables::Environment;

/// What a child keeps under `inherit_env: false`.
const BASE_VARIABLES: [&str; 15] = [
    "HOME",
    "LANG",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "USER",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

pub(super) fn is_base_variable(name: &str) -> bool {
    BASE_VARIABLES.contains(&name.to_ascii_uppercase().as_str())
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
    /// Each `private_key_file` of the home's servers, as it is written. Every sandbox hides them.
    pub key_files: Vec<String>,
    /// The model keys that are written out in `profiles.json`.
    pub model_keys: Vec<Secret>,
}

/// A client's environment, as one server uses it.
#[derive(Clone, Default)]
pub(crate) struct ClientVariables {
    pub(crate) env: Option<Arc<Environment>>,
    /// Whether it comes before the stored variables.
    pub(crate) takes_priority: bool,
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
        let client = ("the client's environment", self.client.env.as_deref());
        let secrets = ("the secret store", Some(&self.stored.secrets));
        let dotenv = (".env", Some(&self.stored.dotenv));
        let daemon = ("the daemon's environment", self.is_home.then_some(&*self.daemon));

        let sources = if self.client.takes_priority {
            [client, secrets, dotenv, daemon]
        } else {
            [secrets, dotenv, client, daemon]
        };
        sources.into_iter().find_map(|(source, env)| Some((source, env?.get(name)?)))
    }

    /// The client's environment, or else the daemon's.
    pub(crate) fn of_process(&self) -> &Environment {
        self.client.env.as_deref().unwrap_or(&self.daemon)
    }

    /// What a child starts from. Stored secrets are not in it: they go only where an entry names them.
    pub(crate) fn inheritable(&self) -> Environment {
        let process = self.of_process();
        let dotenv = &self.stored.dotenv;
        // Of two values for one name, the later is kept.
        if self.client.takes_priority {
            dotenv.iter().chain(process.iter()).collect()
        } else {
            process.iter().chain(dotenv.iter()).collect()
        }
    }
}
