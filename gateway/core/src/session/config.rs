//! A session's servers and rules: those of the home, the project and the client, laid over each other.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use clotho_gateway_base::redact::Redactor;
use clotho_shared::config::{Config, Permissions, ProjectFile, Reach, ServerConfig, TOOLFLOW_FILE, Toolset, Trust};
use clotho_shared::files::{Stamp, stamp};
use parking_lot::Mutex;

use super::server::{Origin, SessionServer};
use super::visibility::LastListing;
use super::{OwnConfig, Session};
use crate::policy::Policy;

/// The files that only one session reads, each with the last config that loaded from it.
pub(super) type Files = HashMap<PathBuf, (Stamp, Config)>;

#[derive(Default)]
pub(crate) struct SessionConfig {
    /// In order of name.
    pub(crate) servers: Arc<[SessionServer]>,
    /// The home's config that this was made from.
    pub(super) own_config: Weak<OwnConfig>,
    pub(crate) policy: Policy,
    pub(crate) toolsets: BTreeMap<String, Toolset>,
    /// Files that do not load.
    pub(crate) errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The file whose `sandbox.enabled` confines the built-ins.
    pub(super) confined_by: Option<PathBuf>,
    pub(super) private_addresses: Option<Reach>,
    pub(super) last_listing: Mutex<Option<LastListing>>,
    pub(super) literal_secrets: OnceLock<Redactor>,
    /// With the generation of secrets that it knows. A change in the stored ones replaces this whole config.
    pub(super) joined_redactor: Mutex<Option<(u64, Redactor)>>,
}

impl SessionConfig {
    pub(crate) fn server(&self, name: &str) -> Option<&SessionServer> {
        let position = self.servers.binary_search_by(|server| server.name.as_str().cmp(name)).ok()?;
        Some(&self.servers[position])
    }
}

/// The configs besides the home's.
struct Layers {
    projects: Vec<(Config, ProjectFile)>,
    /// From `TOOLFLOW_CONFIG`.
    plugins: Option<Config>,
    /// From `--mcp-config`.
    named: Option<Config>,
}

/// The entry that a name stands for.
struct Chosen<'a> {
    server: &'a ServerConfig,
    origin: &'a Origin<'a>,
    is_trusted: bool,
}

impl Session {
    pub(super) fn has_stale_files(&self, mut stamp_of: impl FnMut(&Path) -> Stamp) -> bool {
        // If they are locked, they are being read again already.
        let Some(files) = self.files.try_lock() else { return false };
        files.iter().any(|(path, (stamp, _))| stamp_of(path) != *stamp)
    }

    /// Applies an edit to one of its own files now, rather than at the next poll.
    pub async fn reload_if_stale(self: &Arc<Self>) {
        let session = self.clone();
        let reload = move || {
            let is_stale = session.files.lock().iter().any(|(path, (last, _))| stamp(path) != *last);
            if is_stale {
                session.reload();
                session.gateway.upstream().invalidate_catalogs();
            }
        };
        _ = tokio::task::spawn_blocking(reload).await;
    }

    /// Picks the session's servers and rules again. This blocks.
    pub(super) fn reload(&self) {
        let mut files = self.files.lock();
        let own = self.gateway.own.load();
        let home = &own.config;
        let mut config = SessionConfig {
            own_config: Arc::downgrade(&own),
            errors: own.problems.clone(),
            warnings: home.warnings.clone(),
            ..SessionConfig::default()
        };
        let layers = self.read_layers(&mut files, &mut config);
        config.servers = self.choose_servers(home, &layers, &mut config.warnings).into();

        let projects: Vec<_> = layers.projects.iter().map(|(project, _)| &project.settings).collect();
        let named = layers.named.as_ref().map(|named| &named.settings);
        let users: Vec<_> = [&home.settings].into_iter().chain(named).collect();

        let foreign = projects.iter().copied().chain(named).map(|settings| &settings.permissions);
        let foreign = foreign.filter(|permissions| **permissions != Permissions::default()).cloned().collect();
        config.policy = Policy { home: home.settings.permissions.clone(), foreign, is_job: self.client.job.is_some() };

        // A project can only refuse, and a refusal anywhere wins.
        let of_projects = projects.iter().filter_map(|settings| settings.network.private);
        let of_users = users.iter().filter_map(|settings| settings.network.private);
        config.private_addresses = of_users.chain(of_projects.filter(|reach| *reach == Reach::Deny)).max();

        let others = layers.projects.iter().map(|(project, _)| project).chain(&layers.named);
        config.confined_by = others.chain([home]).find_map(|file| file.confines_builtins.clone());

        let servers: Vec<_> = config.servers.iter().map(|server| server.name.as_str()).collect();
        let toolsets = users.iter().flat_map(|settings| settings.toolsets.clone());
        config.toolsets = toolsets.map(|(name, toolset)| (name, toolset.with_patterns_widened(&servers))).collect();
        self.config.store(Arc::new(config));
    }

    fn read_layers(&self, files: &mut Files, config: &mut SessionConfig) -> Layers {
        let client = &self.client;
        let mut read = |path: &Path| self.read_file(path, files, config);
        let named = client.options.mcp_config.as_ref().map(|path| read(&client.folder.join(path)));

        let plugin_file = client.env.get("TOOLFLOW_CONFIG").filter(|path| !path.is_empty());
        let plugin_file = plugin_file.map(|path| client.folder.join(path));
        let plugins = plugin_file.as_deref().map(&mut read);

        let home = self.gateway.home.as_ref().filter(|_| !client.is_remote);
        let mut project_files = home.map(|home| ProjectFile::around(&client.folder, home)).unwrap_or_default();
        project_files.retain(|file| plugins.is_none() || !file.path.ends_with(TOOLFLOW_FILE));
        let projects = project_files.into_iter().map(|file| (read(&file.path), file)).collect();

        if let Some(path) = plugin_file.filter(|path| !path.exists()) {
            config.errors.push(format!("TOOLFLOW_CONFIG names {}, which does not exist", path.display()));
        }
        Layers { projects, plugins, named }
    }

    /// The file's config, or the last one that loaded from it.
    fn read_file(&self, path: &Path, files: &mut Files, config: &mut SessionConfig) -> Config {
        let backup = &self.gateway.permission_backup;
        // A sandboxed tool can write these files, and must not start a server or lift a rule that way.
        let is_frozen = self.confines_builtins() && files.contains_key(path);

        let (last_stamp, last_good) = files.entry(path.into()).or_insert_with(|| (None, backup.fallback(path)));
        *last_stamp = stamp(path);
        if !is_frozen {
            match backup.load(path) {
                Ok(loaded) => *last_good = loaded,
                Err(error) => {
                    config.errors.push(error.0);
                    if last_good.path != path {
                        last_good.assume_sandboxes_of(path);
                    }
                }
            }
        }
        config.warnings.extend(last_good.warnings.iter().cloned());
        if last_good.settings.http.oauth.is_some() && path != self.gateway.own.load().config.path {
            config.warnings.push(format!("{}: `http.oauth` is ignored outside your user config", path.display()));
        }
        if last_good.settings.search.embeddings.is_some() && path != self.gateway.own.load().config.path {
            let path = path.display();
            config.warnings.push(format!("{path}: `search.embeddings` is ignored outside your user config"));
        }
        last_good.clone()
    }

    /// The home's servers, then the project's, then the client's own. A later one replaces an earlier one
    /// of its name before that has been started.
    fn choose_servers(&self, home: &Config, layers: &Layers, warnings: &mut Vec<String>) -> Vec<SessionServer> {
        let client = &self.client;
        if client.options.no_mcp {
            return Vec::new();
        }
        let is_skipped = |config: &Config| client.options.skipped_files.iter().any(|name| config.path.ends_with(name));
        let projects: Vec<_> = layers
            .projects
            .iter()
            .filter(|(config, _)| layers.named.is_none() && !is_skipped(config) && !config.servers.is_empty())
            .map(|(config, file)| (config, Origin::foreign(config, Some(&file.project), home)))
            .collect();
        let given = layers.plugins.iter().chain(&layers.named).chain([&client.own_config]);
        let given: Vec<_> = given.map(|config| (config, Origin::foreign(config, None, home))).collect();
        let trust = if projects.is_empty() { Trust::default() } else { self.read_trust(warnings) };
        let home_origin = Origin::home(home);

        let mut chosen = BTreeMap::new();
        if layers.named.is_none() {
            for server in &home.servers {
                chosen.insert(&server.name, Chosen { server, origin: &home_origin, is_trusted: true });
            }
        }
        for (config, origin) in &projects {
            for server in &config.servers {
                let name = &server.name;
                let is_trusted = server.entry.as_ref().is_ok_and(|entry| trust.covers(&config.path, name, entry));
                if is_trusted || !chosen.contains_key(name) {
                    chosen.insert(name, Chosen { server, origin, is_trusted });
                } else {
                    let path = config.path.display();
                    warnings.push(format!("{path} has its own `{name}`, which is unused until you run `clotho trust`"));
                }
            }
        }
        for (config, origin) in &given {
            for server in &config.servers {
                chosen.insert(&server.name, Chosen { server, origin, is_trusted: true });
            }
        }

        let start = |Chosen { server, origin, is_trusted }| {
            let default = if origin.is_home { Default::default() } else { home.default_sandbox_for(&server.name) };
            let is_loosened =
                server.entry.as_ref().is_ok_and(|entry| entry.is_enabled() && default.is_loosened_by(entry));
            if is_trusted && is_loosened && origin.path != home.path {
                let (path, name) = (origin.path.display(), &server.name);
                warnings.push(format!("{path} gives `{name}` a looser sandbox than your user config does"));
            }

            let server = &*default.applied_to(server);
            // A broken entry starts nothing, and its own error says more.
            if is_trusted || server.entry.is_err() {
                SessionServer::start(&self.gateway.pool, server, origin, Some(client))
            } else {
                Some(SessionServer::untrusted(server, origin))
            }
        };
        chosen.into_values().filter_map(start).collect()
    }

    /// A file that cannot be read trusts nothing.
    fn read_trust(&self, warnings: &mut Vec<String>) -> Trust {
        let Some(home) = &self.gateway.home else { return Trust::default() };
        Trust::read(home).unwrap_or_else(|error| {
            warnings.push(format!("{error:#}"));
            Trust::default()
        })
    }
}
