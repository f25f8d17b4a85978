//! From an entry's `sandbox` to the plan that the launcher enforces.

mod advice;
mod allowed;
mod bus;
mod environment;
mod hidden;
mod installs;
mod temporary;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_base::sandbox::{Network, Plan};
use clotho_shared::config::{self, HostPattern, Sandbox, SandboxLimits};
use clotho_shared::{Home, digest, files, installed_bundle};

pub(crate) use self::advice::Advice;
pub(crate) use self::temporary::TemporaryFolder;
use super::{CommandLine, Resolver, plugin};

/// A child that is started through the launcher.
#[derive(Clone)]
pub(crate) struct Confined {
    pub(crate) launcher: PathBuf,
    pub(crate) plan: Plan,
    /// What the proxy lets it reach.
    pub(crate) hosts: Arc<[HostPattern]>,
    pub(crate) advice: Arc<Advice>,
    /// It is to be held for as long as the child runs.
    pub(crate) temporary: Option<Arc<TemporaryFolder>>,
}

impl Resolver<'_> {
    pub(super) fn confined(&self, sandbox: &Sandbox) -> Result<Confined> {
        let entry = &self.spec.entry;
        let launcher = self.executable.context("its sandbox needs the path of the clotho executable")?;
        files::check_own_executable(launcher)?;
        let limits = sandbox.limits().cloned().unwrap_or_default();

        let mut inherited = self.inherited_env();
        let withheld = environment::withhold_credentials(&mut inherited, entry, self.variables.of_process());
        let CommandLine { program, args, env, cwd } = self.command(inherited)?;
        let hidden = hidden::paths(self.home, self.key_files())?;
        let (hidden_folders, hidden_files) = hidden.into_iter().partition(|path| path.is_dir());

        let mut plan = Plan {
            bus: bus::locate([&env, self.variables.of_process(), &self.variables.daemon]),
            allows_bus: limits.bus,
            allows_sockets: limits.allows_sockets(),
            is_strict: sandbox.limits().is_some(),
            network: match limits.network {
                config::Network::All => Network::All,
                config::Network::None => Network::None,
                config::Network::Hosts(_) => Network::Proxied,
            },
            program,
            args,
            env,
            cwd,
            hidden_folders,
            hidden_files,
            ..Plan::default()
        };
        let own_folder = self.plan_files(&mut plan, &limits)?;
        let temporary = own_folder.as_deref().map(TemporaryFolder::open).transpose()?.map(Arc::new);
        if let Some(temporary) = &temporary {
            environment::move_temporary_files(&mut plan.env, entry, &temporary.path);
        }
        environment::prepare_for_network(&mut plan, entry);

        let hosts: Arc<[HostPattern]> = limits.network.hosts().into();
        let advice = Arc::new(Advice::new(self.spec, &plan, hosts.clone(), withheld));
        Ok(Confined { launcher: launcher.into(), plan, hosts, advice, temporary })
    }

    /// A relative path starts at the user's folder or at the project, by the scope of the entry that has it.
    fn key_files(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.variables.stored.key_files.iter().filter_map(|written| self.expand_path(written).ok());
        paths.flat_map(|path| {
            let folders = files::user_folder().into_iter().chain(self.spec.folder.clone());
            folders.map(move |folder| folder.join(&path))
        })
    }

    /// Returns the server's own folder, if its temporary files have to go there.
    fn plan_files(&self, plan: &mut Plan, limits: &SandboxLimits) -> Result<Option<PathBuf>> {
        let entry = &self.spec.entry;
        let module = entry.plugin.as_ref().map(|module| plugin::module_path(module, self.spec));
        check_is_visible(plan, "its program", &plan.program)?;
        check_is_visible(plan, "its folder", &plan.cwd)?;
        if let Some(module) = &module {
            check_is_visible(plan, "its module", module)?;
        }

        if !limits.limits_files() {
            // Landlock lets nothing be added to a folder that is above a hidden one.
            let is_closed = is_above_hidden(plan, plan.env.get("TMPDIR").unwrap_or("/tmp").as_ref());
            return Ok(if is_closed { self.own_folder(plan).ok() } else { None });
        }

        let own_folder = self.own_folder(plan)?;
        environment::move_caches(plan, entry, &own_folder);
        let mut listed = allowed::Listed {
            read: self.listed_paths(limits.read_paths())?,
            write: self.listed_paths(limits.write_paths())?,
        };
        if self.home.is_some_and(|home| installed_bundle::is_folder(home, &plan.cwd)) {
            // uv installs into it. A project's entry must not change the code of one of the user's servers.
            let paths = if self.spec.is_home { &mut listed.write } else { &mut listed.read };
            paths.push(plan.cwd.clone());
        }
        let mut needed = BTreeSet::from_iter(allowed::tool_paths(&self.inherited_env()));
        needed.extend(installs::of_program(&plan.program, &plan.env));
        if let Some(module) = &module {
            needed.extend(installs::of_module(module));
            plugin::start_in_system_folder(plan);
        }
        allowed::apply(plan, &listed, own_folder.clone(), &needed)?;
        Ok(Some(own_folder))
    }

    fn listed_paths(&self, written: &[String]) -> Result<Vec<PathBuf>> {
        let folder = self.spec.workspace.clone().unwrap_or_else(|| self.base_folder());
        let locate = |written: &String| match self.expand_path(written)?.as_str() {
            // Joined to the folder, it would allow all of that.
            "" => bail!("{written} in its sandbox is empty; set the variable"),
            path => Ok(folder.join(path)),
        };
        written.iter().map(locate).collect()
    }

    /// A folder for this server alone. With a shared cache, it could change the code of other servers.
    fn own_folder(&self, plan: &Plan) -> Result<PathBuf> {
        let caches = Home::sandbox_caches(&self.variables.daemon);
        let caches = caches.context("its sandbox needs a cache folder; set HOME")?;
        let owner = format!("{:?}", (&self.spec.name, &self.spec.source, &self.spec.folder));
        // Chromium makes a socket in here, and has room for only 62 bytes of `TMPDIR`.
        let folder = caches.join(&digest(owner)[..16]);

        files::create_private_folder(&folder)?;
        // A server that may write to the user's caches could have made it a link to any folder.
        ensure!(!folder.is_symlink(), "its cache {} is a link; remove it", folder.display());
        check_is_visible(plan, "its cache", &folder)?;
        if let Some(home) = self.home {
            // It is there already after the first start. Without it, only `uninstall --purge` misses this cache.
            _ = std::fs::File::create_new(home.cache_marker(&folder));
        }
        Ok(folder.canonicalize()?)
    }
}

fn is_above_hidden(plan: &Plan, folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|folder| plan.hidden().any(|hidden| hidden.starts_with(&folder)))
}

/// A path is out of reach if it, or a link on the way to it, is in a hidden folder.
fn check_is_visible(plan: &Plan, what: &str, path: &Path) -> Result<()> {
    let folders_of_links = path.ancestors().filter(|step| step.is_symlink()).filter_map(Path::parent);
    let mut places = folders_of_links.chain([path]).filter_map(|place| place.canonicalize().ok());
    match places.find_map(|place| plan.hidden().find(|hidden| place.starts_with(hidden))) {
        Some(hidden) => bail!(
            r#"{what} {} is in {}, which the sandbox hides; move it out, or set "sandbox": false"#,
            path.display(),
            hidden.display()
        ),
        None => Ok(()),
    }
}
