//! A session's variables and secrets: what local tools and models get, and what is redacted.

use std::path::Path;

use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::redact::{self, Redactor};
use clotho_shared::Secret;
use clotho_shared::config::{Reach, replace_literals};
use clotho_shared::variables::Environment;

use super::config::SessionConfig;
use super::{Session, SessionServer};
use crate::local::Workspace;

impl Session {
    /// Text that may have come from any of its servers, without their secrets.
    pub fn redact(&self, text: &str) -> String {
        let servers = self.servers();
        let running = servers.iter().filter_map(SessionServer::running);
        running.fold(self.given_secrets.apply(text), |text, server| server.redactor.apply(&text))
    }

    /// Has this session redact a secret as it does a server's.
    pub fn hide(&self, secret: &str) {
        self.given_secrets.hide(secret);
    }

    /// Knows its servers' secrets, the stored ones and the models' keys, which a file or a command may show.
    pub fn redactor(&self) -> Redactor {
        let config = self.config.load();
        let generation = redact::generation();
        if let Some((joined_at, redactor)) = &*config.joined_redactor.lock()
            && *joined_at == generation
        {
            return redactor.clone();
        }
        let redactor = self.join_redactors(&config);
        *config.joined_redactor.lock() = Some((generation, redactor.clone()));
        redactor
    }

    fn join_redactors(&self, config: &SessionConfig) -> Redactor {
        let upstream = self.gateway.upstream();
        let stored = upstream.stored.load();

        let places = [&*self.client.env, &stored.dotenv, &*upstream.env];
        let withheld = stored.withheld.iter().flat_map(|name| places.iter().filter_map(|place| place.get(name)));
        let secrets = stored.secrets.iter().map(|(_, value)| value);
        let model_keys = stored.model_keys.iter().map(Secret::expose);

        let literals = config.literal_secrets.get_or_init(|| literal_secrets(&config.servers));
        let of_servers = config.servers.iter().filter_map(SessionServer::running).map(|server| &server.redactor);
        let redactors = of_servers.chain([literals, &self.given_secrets]);
        Redactor::for_external_text(redactors, secrets.chain(model_keys).chain(withheld))
    }

    /// Whether a path is in a folder, and not among the home's private files, once its links are followed.
    pub fn is_in_folder(&self, path: &Path, folder: &Path) -> bool {
        Workspace { folder: folder.into(), ..self.workspace() }.contains(path)
    }

    /// Where a model's key and address are looked for: the client's environment comes first. The daemon's is never
    /// used, or one shell's key could go to another shell's address.
    pub fn model_variables(&self) -> Environment {
        let stored = self.gateway.upstream().stored.load();
        let layers = [&stored.dotenv, &stored.secrets, &*self.client.env];
        layers.into_iter().flat_map(Environment::iter).filter(|(_, value)| !value.is_empty()).collect()
    }

    /// The client's variables over the home's `.env`, less model keys and servers' credentials.
    pub(crate) fn workspace(&self) -> Workspace {
        let stored = self.gateway.upstream().stored.load();
        let variables = stored.dotenv.iter().chain(self.client.env.iter());
        Workspace {
            folder: self.client.folder.clone(),
            env: variables.filter(|(name, _)| !stored.withheld.iter().any(|withheld| withheld == name)).collect(),
            readable: Vec::new(),
            home: self.gateway.home.clone(),
            restrictions: self.config.load().policy.restrictions(&self.client.options),
            reaper: self.gateway.upstream().reaper.clone(),
            network: NetworkPolicy::allowing_private(self.config.load().private_addresses == Some(Reach::Allow)),
            watcher: None,
        }
    }
}

/// The secrets that are written out in the servers' entries.
fn literal_secrets(servers: &[SessionServer]) -> Redactor {
    let redactor = Redactor::default();
    for entry in servers.iter().flat_map(|server| &server.entry) {
        replace_literals(&mut entry.to_json(), &mut |_, secret| {
            redactor.hide(secret);
            String::new()
        });
    }
    redactor
}
