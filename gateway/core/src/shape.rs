//! What a view is made of: the servers and rules of the home, the project and the client, laid over each other.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use clotho_shared::config::{Config, ProjectFile, Reach, TOOLFLOW_FILE, Toolset, Trust};
use clotho_shared::files::{Stamp, stamp};
use clotho_shared::wire::ServerState;
use parking_lot::Mutex;

use super::member::{Origin, SessionServer};
use super::policy::Policy;
use super::{Catalog, Grant, Session};

/// The files that only one view reads, each with the last config that loaded from it.
pub(crate) type Files = HashMap<PathBuf, (Stamp, Config)>;

#[derive(Default)]
pub(crate) struct SessionConfig {
    pub(crate) members: Vec<SessionServer>,
    pub(crate) policy: Policy,
    pub(crate) toolsets: BTreeMap<String, Toolset>,
    pub(crate) private: Option<Reach>,
    /// Files that do not load.
    pub(crate) config_errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) shown: Mutex<Option<Shown>>,
}

/// Which tools the last listing had. Asking the rules about each one costs more than sending them all.
pub(crate) struct Shown {
    pub(crate) catalog: Weak<Catalog>,
    pub(crate) grant: Grant,
    pub(crate) tools: Vec<bool>,
}

/// The configs besides the home's.
struct Layers {
    projects: Vec<(Config, ProjectFile)>,
    /// From `TOOLFLOW_CONFIG`.
    plugins: Option<Config>,
    /// From `--mcp-config`.
    named: Option<Config>,
}

impl Session {
    pub(crate) fn has_stale_files(&self, mut stamp_of: impl FnMut(&Path) -> Stamp) -> bool {
        // If they are locked, they are being read afresh.
        self.files.try_lock().is_some_and(|files| files.iter().any(|(path, (stamp, _))| stamp_of(path) != *stamp))
    }

    /// Picks the view's servers and rules afresh.
    pub fn reload(&self) {
        let mut files = self.files.lock();
        let own = self.gateway.own.load();
        let mut shape = SessionConfig {
            config_errors: own.problems.clone(),
            warnings: own.config.warnings.clone(),
            ..SessionConfig::default()
        };
        let layers = self.read_layers(&mut files, &mut shape);
        shape.members = self.choose_members(&own.config, &layers, &mut shape.warnings);

        let projects = || layers.projects.iter().map(|(config, _)| &config.settings);
        let users = || [&own.config].into_iter().chain(&layers.named).map(|config| &config.settings);
        let foreign = projects().chain(users().skip(1)).map(|settings| &settings.permissions);
        let foreign = foreign.filter(|permissions| **permissions != Default::default()).cloned().collect();
        shape.policy = Policy { home: own.config.settings.permissions.clone(), foreign };
        // A project can only refuse, and a refusal anywhere wins.
        let refusals = projects().filter_map(|settings| settings.network.private).filter(|reach| *reach == Reach::Deny);
        shape.private = users().filter_map(|settings| settings.network.private).chain(refusals).max();
        shape.toolsets = users().flat_map(|settings| settings.toolsets.clone()).collect();
        self.shape.store(Arc::new(shape));
    }

    fn read_layers(&self, files: &mut Files, shape: &mut SessionConfig) -> Layers {
        let (gateway, client) = (&self.gateway, &self.client);
        let mut read = |path: &Path| {
            // A sandboxed tool can write these files, and must not start a server or lift a rule that way.
            let is_frozen = self.sandbox.is_some() && files.contains_key(path);
            let (seen, last_good) =
                files.entry(path.into()).or_insert_with(|| (None, gateway.permission_backup.fallback(path)));
            *seen = stamp(path);
            match (!is_frozen).then(|| gateway.permission_backup.load(path)) {
                Some(Ok(config)) => *last_good = config,
                Some(Err(fault)) => shape.config_errors.push(fault.0),
                None => {}
            }
            shape.warnings.extend(last_good.warnings.iter().cloned());
            last_good.clone()
        };
        let named = client.options.mcp_config.as_ref().map(|path| read(&client.folder.join(path)));
        let plugin_file =
            client.env.get("TOOLFLOW_CONFIG").filter(|path| !path.is_empty()).map(|path| client.folder.join(path));
        let plugins = plugin_file.as_deref().map(&mut read);
        let home = gateway.home.as_ref().filter(|_| !client.is_remote);
        let mut places = home.map(|home| ProjectFile::around(&client.folder, home)).unwrap_or_default();
        places.retain(|place| plugins.is_none() || !place.path.ends_with(TOOLFLOW_FILE));
        let projects = places.into_iter().map(|place| (read(&place.path), place)).collect();
        if let Some(path) = plugin_file.filter(|path| !path.exists()) {
            shape.config_errors.push(format!("TOOLFLOW_CONFIG names {}, which does not exist", path.display()));
        }
        Layers { projects, plugins, named }
    }

    /// The home's servers, then the project's, then the client's own. A later one replaces an earlier one
    /// of its name before that has been started.
    fn choose_members(&self, home: &Config, layers: &Layers, warnings: &mut Vec<String>) -> Vec<SessionServer> {
        let (gateway, client) = (&self.gateway, &self.client);
        if client.options.no_mcp {
            return Vec::new();
        }
        let is_skipped = |config: &Config| client.options.skipped_files.iter().any(|name| config.path.ends_with(name));
        let projects = layers.projects.iter().filter(|(config, _)| layers.named.is_none() && !is_skipped(config));
        let projects: Vec<_> =
            projects.map(|(config, place)| (config, Origin::foreign(config, Some(&place.project), home))).collect();
        let given = layers.plugins.iter().chain(&layers.named).chain([&client.brought]);
        let given: Vec<_> = given.map(|config| (config, Origin::foreign(config, None, home))).collect();
        let has_servers = projects.iter().any(|(config, _)| !config.servers.is_empty());
        let trust = gateway.home.as_ref().filter(|_| has_servers).map(Trust::read).transpose();
        let trust = trust.map_err(|error| warnings.push(format!("{error:#}"))).ok().flatten().unwrap_or_default();

        let (mut chosen, from_home) = (BTreeMap::new(), Origin::home(home));
        if layers.named.is_none() {
            chosen.extend(home.servers.iter().map(|server| (&server.name, (server, &from_home, true))));
        }
        for (config, origin) in &projects {
            for server in &config.servers {
                let (path, name) = (&config.path, &server.name);
                let is_trusted = server.entry.as_ref().is_ok_and(|entry| trust.covers(path, name, entry));
                if is_trusted || !chosen.contains_key(name) {
                    chosen.insert(name, (server, origin, is_trusted || server.entry.is_err()));
                } else {
                    let path = path.display();
                    warnings.push(format!("{path} has its own `{name}`, which is unused until you run `clotho trust`"));
                }
            }
        }
        for (config, origin) in &given {
            chosen.extend(config.servers.iter().map(|server| (&server.name, (server, origin, true))));
        }
        let untrusted = || Some("it is from this project; run `clotho trust` to use it".into());
        let members = chosen.into_values().filter_map(|(server, origin, may_start)| match may_start {
            true => SessionServer::start(&gateway.pool, server, origin, Some(client)),
            false => Some(SessionServer::off(server, origin, ServerState::Disabled, untrusted())),
        });
        members.collect()
    }
}
