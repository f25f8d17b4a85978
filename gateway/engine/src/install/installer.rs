//! One client's place to install into, and the planning of a new server.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_core::Client;
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Config, Editor, INSTALL_RECORD, Reach, ServerEntry, check_server_name};
use clotho_shared::text::quoted;
use clotho_shared::variables::Environment;
use clotho_shared::wire::{InstallSource, Placement, PlanInstall};
use clotho_shared::{Home, UsageError, bail_usage};
use serde_json::Value;

use super::pending::{Pending, Previous};
use super::record::{Origin, Record};
use super::registry::{self, Registry};
use super::server_json::{self, Wanted};
use super::{mcpb, names, versions};

pub(crate) struct Installer {
    /// The file that entries go to, and then the user's config. A project's own files have no say.
    configs: [Config; 2],
    pub(super) home: Home,
    pub(super) folder: PathBuf,
    pub(super) env: Arc<Environment>,
    /// Whether the user chooses with flags, which an error can then name.
    pub(crate) has_flags: bool,
}

impl Installer {
    /// This blocks.
    pub(crate) fn new(home: &Home, client: &Client) -> Result<Self> {
        let own = Config::load(&home.config())?;
        let edited = match &client.options.mcp_config {
            Some(path) => Config::load_named(path)?,
            None => own.clone(),
        };
        Ok(Self {
            configs: [edited, own],
            home: home.clone(),
            folder: client.folder.clone(),
            env: client.env.clone(),
            has_flags: client.command_style != CommandStyle::Dashboard,
        })
    }

    pub(super) fn file(&self) -> &Path {
        &self.configs[0].path
    }

    pub(crate) fn registry(&self) -> Result<Registry> {
        let configured = self.configs.iter().find_map(|config| config.registry.as_deref());
        let address = configured.or(self.env.get("CLOTHO_REGISTRY")).unwrap_or(registry::OFFICIAL);
        Registry::at(address, self.network())
    }

    pub(super) fn network(&self) -> NetworkPolicy {
        let is_denied = self.configs.iter().any(|config| config.settings.network.private == Some(Reach::Deny));
        NetworkPolicy::allowing_private(!is_denied)
    }

    /// Whether `mcp.sandbox` has limits, which `"sandbox": true` in an entry would lift.
    pub(super) fn has_stricter_default(&self) -> bool {
        let [edited, own] = &self.configs;
        edited.default_sandbox.clone().or(own.default_sandbox.clone()).has_limits()
    }

    /// The variables that the entries of other servers read.
    pub(super) fn variables_of_others(&self, server: &str) -> Vec<String> {
        let is_other = |config: &Config, name: &str| name != server || config.path != self.file();
        let servers = self
            .configs
            .iter()
            .flat_map(|config| config.servers.iter().filter(move |other| is_other(config, &other.name)));
        servers.flat_map(|other| &other.entry).flat_map(ServerEntry::variables).collect()
    }

    pub(super) fn find_program(&self, name: &str) -> Option<PathBuf> {
        run_blocking(|| which::which_in(name, self.env.get("PATH"), &self.folder).ok())
    }

    /// This blocks.
    pub(crate) fn installed_servers(&self) -> Result<Vec<String>> {
        let editor = Editor::config(self.file())?;
        let is_installed = |name: &String| editor.entry(name).is_ok_and(|entry| entry.get(INSTALL_RECORD).is_some());
        Ok(self.configs[0].servers.iter().map(|server| server.name.clone()).filter(is_installed).collect())
    }

    /// A server's entry as it is written.
    pub(super) fn entry(&self, server: &str) -> Result<Value> {
        run_blocking(|| Editor::config(self.file())?.entry(server))
    }

    pub(crate) async fn plan_install(&self, request: PlanInstall) -> Result<Pending> {
        let (origin, description) = match request.source {
            InstallSource::File(ref path) if mcpb::is_bundle(path) => {
                return self.plan_bundle(path.clone(), request).await;
            }
            InstallSource::File(path) => {
                let description = run_blocking(|| server_json::read(&path))?;
                (Origin::File(path), description)
            }
            InstallSource::Registry(name) => {
                let registry = self.registry()?;
                (Origin::Registry(registry.address()), registry.find(&name).await?)
            }
        };

        let server = request.server.unwrap_or_else(|| names::default_server_name(&description.name));
        self.check_is_free(&server, &description.name)?;
        let plan = description.plan(&Wanted::New(request.placement), &origin, self).await?;

        let mut pending = Pending::new(server, origin, plan, None);
        pending.add_values(request.values, &self.folder)?;
        Ok(pending)
    }

    /// Each version of a bundle tends to have a file of its own, so a newer one updates what an older one installed.
    async fn plan_bundle(&self, file: PathBuf, request: PlanInstall) -> Result<Pending> {
        if request.placement == Some(Placement::Remote) {
            bail_usage!("a bundle has no remote address, so it can only run on this machine");
        }
        let plan = mcpb::plan_file(self, &file).await?;
        let server = request.server.unwrap_or_else(|| names::default_server_name(&plan.about.name));

        let entry = self.entry(&server).unwrap_or_default();
        let is_older_version = |record: &Record| {
            let is_from_bundle = matches!(&record.from, Origin::File(from) if mcpb::is_bundle(from));
            let is_older = versions::compare(&record.version, &plan.about.version) == Some(Ordering::Less);
            is_from_bundle && record.name == plan.about.name && is_older
        };
        let previous = Record::of(&entry)?.filter(is_older_version).map(|record| Previous { record, entry });
        if previous.is_none() {
            self.check_is_free(&server, &plan.about.name)?;
        }

        let mut pending = Pending::new(server, Origin::File(file), plan, previous);
        pending.add_values(request.values, &self.folder)?;
        Ok(pending)
    }

    fn check_is_free(&self, server: &str, published_name: &str) -> Result<()> {
        check_server_name(server).map_err(UsageError)?;
        if self.configs[0].server(server).is_none() {
            return Ok(());
        }

        let record = self.entry(server).and_then(|entry| Record::of(&entry));
        if record.is_ok_and(|record| record.is_some_and(|record| record.name == published_name)) {
            let rename = if self.has_flags { "pass --name" } else { "pick another name" };
            bail_usage!(
                "it is already installed as `{server}`; run `clotho mcp update {}`, or {rename} for a second copy",
                quoted(server)
            );
        }
        let rename = if self.has_flags { "pass --name with another name" } else { "pick another name" };
        bail_usage!("there is already a server `{server}`; {rename}")
    }
}
