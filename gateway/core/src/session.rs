//! One session's view: which servers it has, under which names, and with which permissions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};
use clotho_gateway_base::caller::{Caller, CallerId};
use clotho_gateway_base::net::NetworkPolicy;
use clotho_gateway_base::redact::Redactor;
use clotho_gateway_upstream::{Announcement, Server};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Config, Reach, Toolset, replace_literals};
use clotho_shared::json::Json;
use clotho_shared::text::did_you_mean;
use clotho_shared::variables::Environment;
use clotho_shared::wire::{ServerState, ServerStatus, SessionOptions};
use clotho_shared::{Secret, Selector, ToolIdentity, bail_usage};
use parking_lot::Mutex;

use super::catalog::{Catalog, CatalogKey};
use super::local::Workspace;
use super::member::SessionServer;
use super::policy::Decision;
use super::sandbox::Sandbox;
use super::shape::{Files, SessionConfig, Shown};
use super::{FLOW_TOOL, GatewayState, Grant, Tool};

/// How long a listing or a turn waits for servers that are starting.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);

/// Who a view is for.
#[derive(Clone)]
pub struct Client {
    pub id: CallerId,
    pub folder: PathBuf,
    pub env: Arc<Environment>,
    pub options: SessionOptions,
    /// Servers that the client itself brings, as editors do.
    pub brought: Config,
    pub max_name_length: usize,
    /// A client over HTTP has no folder of its own, so no project either.
    pub is_remote: bool,
}

impl Client {
    pub fn new(folder: PathBuf, env: Environment, options: SessionOptions) -> Self {
        Self {
            id: CallerId::unique(),
            folder,
            env: Arc::new(env),
            options,
            brought: Config::default(),
            max_name_length: 64,
            is_remote: false,
        }
    }

    pub fn remote(gateway: &GatewayState, options: SessionOptions) -> Self {
        let folder = clotho_shared::files::user_folder().unwrap_or_else(|| "/".into());
        Self {
            env: gateway.upstream().env.clone(),
            is_remote: true,
            ..Self::new(folder, Environment::default(), options)
        }
    }
}

pub struct Session {
    pub gateway: Arc<GatewayState>,
    pub client: Client,
    pub(crate) shape: ArcSwap<SessionConfig>,
    pub(crate) sandbox: Option<Sandbox>,
    catalog: ArcSwapOption<(u64, Arc<Catalog>)>,
    pub(crate) files: Mutex<Files>,
}

impl Session {
    pub async fn open(gateway: &Arc<GatewayState>, client: Client) -> Result<Arc<Self>> {
        if let Some(path) = &client.options.mcp_config {
            Config::load_named(&client.folder.join(path))?;
        }
        let sandbox =
            if client.options.sandbox { Some(Sandbox::prepare(gateway, &client.folder).await?) } else { None };
        // A command that follows an edit must see it, however soon.
        gateway.refresh(false).await;
        let session = Arc::new(Self {
            gateway: gateway.clone(),
            client,
            sandbox,
            shape: ArcSwap::default(),
            catalog: ArcSwapOption::empty(),
            files: Mutex::default(),
        });
        gateway.register(&session);
        session.reload();
        session
            .members()
            .iter()
            .filter_map(SessionServer::server)
            .for_each(|server| server.retry_with_env(&session.client.env));
        Ok(session)
    }

    /// The tools as they are now. Unless something has changed, this takes no lock.
    pub fn catalog(&self) -> Arc<Catalog> {
        let generation = self.gateway.upstream().generation();
        if let Some((_, catalog)) = self.catalog.load().as_deref().filter(|(built, _)| *built == generation) {
            return catalog.clone();
        }
        let sources = self.shape.load().members.iter().filter_map(SessionServer::source).collect();
        let catalog = self.gateway.catalog_of(CatalogKey { sources, max_name_length: self.client.max_name_length });
        self.catalog.store(Some(Arc::new((generation, catalog.clone()))));
        catalog
    }

    pub fn members(&self) -> Vec<SessionServer> {
        self.shape.load().members.clone()
    }

    pub fn member(&self, name: &str) -> Result<SessionServer> {
        let members = &self.shape.load().members;
        match members.iter().find(|member| member.name == name) {
            Some(member) => Ok(member.clone()),
            None => {
                let hint = did_you_mean(name, members.iter().map(|member| member.name.as_str()));
                bail_usage!("there is no server `{name}`{hint}; `clotho mcp` lists them")
            }
        }
    }

    pub fn statuses(&self) -> Vec<ServerStatus> {
        let catalog = self.catalog();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        catalog
            .tools
            .iter()
            .filter_map(|tool| tool.identity.server.as_deref())
            .for_each(|server| *counts.entry(server).or_default() += 1);
        let status = |member: &SessionServer| {
            let warnings = catalog.warnings.get(&member.name).cloned().unwrap_or_default();
            member.status(counts.get(member.name.as_str()).copied().unwrap_or_default(), warnings)
        };
        self.shape.load().members.iter().map(status).collect()
    }

    /// Problems that belong to no one server.
    pub fn warnings(&self) -> Vec<String> {
        let shape = self.shape.load();
        let of_toolset = |(name, set): (&String, &Toolset)| -> Vec<_> {
            let selectors = set.tools.iter().flatten().chain(&set.disallowed_tools);
            let slips = selectors.filter_map(|selector| self.slip_in(selector, false));
            slips.map(|slip| format!("in the toolset {name}, {slip}")).collect()
        };
        let others = shape.warnings.iter().chain(&*self.gateway.trouble.lock()).cloned().collect();
        [self.config_errors(), shape.toolsets.iter().flat_map(of_toolset).collect(), others].concat()
    }

    /// What makes the rules in force other than the person thinks: broken files, and rules with a slip in them.
    pub fn config_errors(&self) -> Vec<String> {
        let (shape, options) = (self.shape.load(), &self.client.options);
        let flags = options.deny.iter().chain(&options.allow).filter_map(|selector| self.slip_in(selector, true));
        let overrides = shape.policy.home.tool_overrides.keys().filter_map(|selector| self.slip_in(selector, false));
        shape
            .config_errors
            .iter()
            .cloned()
            .chain(flags.chain(overrides).map(|slip| format!("the rule for {slip}")))
            .collect()
    }

    /// Says that a selector picks nothing. One in the config may well be meant for another
    /// project's servers, so it counts only if a name is near.
    fn slip_in(&self, selector: &Selector, is_for_this_session: bool) -> Option<String> {
        let (shape, catalog) = (self.shape.load(), self.catalog());
        let mut unlisted = shape.members.iter().filter(|member| !member.state().works());
        let may_pick = selector.matches_name(FLOW_TOOL)
            || catalog.tools.iter().any(|tool| selector.matches(&tool.identity))
            || unlisted.any(|member| selector.may_match_server(&member.name, member.prefix()));
        let hint = (!may_pick).then(|| self.hint_for(selector))?;
        (is_for_this_session || !hint.is_empty()).then(|| format!("`{selector}` matches no tool{hint}"))
    }

    /// ` (did you mean …?)`, with the tools and servers that a selector is near.
    pub fn hint_for(&self, selector: &Selector) -> String {
        let (shape, catalog) = (self.shape.load(), self.catalog());
        let tools = catalog.tools.iter().map(|tool| tool.identity.exposed.as_str());
        run_blocking(|| did_you_mean(selector.as_str(), tools.chain(shape.members.iter().map(|member| &*member.name))))
    }

    /// Each granted server whose tools cannot be used, with the reason.
    pub fn missing(&self, grant: &Grant) -> Vec<String> {
        let members = &self.shape.load().members;
        members
            .iter()
            .filter(|member| grant.may_cover_server(&member.name, member.prefix()))
            .filter_map(SessionServer::problem)
            .collect()
    }

    pub fn toolset(&self, name: &str) -> Option<Toolset> {
        self.shape.load().toolsets.get(name).cloned()
    }

    /// The definitions of the tools that are worth showing, which are granted and not denied, as a JSON array.
    pub fn listing(&self, grant: &Grant, is_stateless: bool) -> Json {
        let (catalog, shape) = (self.catalog(), self.shape.load());
        let mut shown = shape.shown.lock();
        shown.take_if(|shown| shown.catalog.as_ptr() != Arc::as_ptr(&catalog) || shown.grant != *grant);
        let shown = shown.get_or_insert_with(|| Shown {
            catalog: Arc::downgrade(&catalog),
            grant: grant.clone(),
            tools: catalog.tools.iter().map(|tool| self.is_open(&shape, &tool.identity, grant)).collect(),
        });
        catalog.serialised(&shown.tools, is_stateless)
    }

    pub fn shows(&self, tool: &Tool, grant: &Grant) -> bool {
        self.is_open(&self.shape.load(), &tool.identity, grant)
    }

    /// Whether a model gets a tool that is not in the catalog, and only leads to those that are.
    pub fn offers_shortcut(&self, name: &str, grant: &Grant) -> bool {
        let tool = ToolIdentity::new(name.into(), None, name);
        grant.covers(&tool) && !self.always_refuses(&tool)
    }

    /// Whether a rule refuses the tool whatever its arguments are.
    pub fn always_refuses(&self, tool: &ToolIdentity) -> bool {
        matches!(self.shape.load().policy.decide(tool, true, &self.client.options), Decision::Deny { .. })
    }

    /// The servers that are granted whole. Only their prompts and resources are: a grant of a few
    /// tools must not open another way to a server's data.
    pub fn whole_servers(&self, grant: &Grant) -> Vec<Arc<Server>> {
        let shape = self.shape.load();
        let any_tool =
            |member: &SessionServer| ToolIdentity::new(format!("{}__\0", member.prefix()), Some(&member.name), "\0");
        shape
            .members
            .iter()
            .filter(|member| self.is_open(&shape, &any_tool(member), grant))
            .filter_map(SessionServer::server)
            .cloned()
            .collect()
    }

    fn is_open(&self, shape: &SessionConfig, tool: &ToolIdentity, grant: &Grant) -> bool {
        grant.covers(tool) && !matches!(shape.policy.decide(tool, false, &self.client.options), Decision::Deny { .. })
    }

    /// Text that may have come from any of its servers, without their secrets.
    pub fn redact(&self, text: &str) -> String {
        let shape = self.shape.load();
        let servers = shape.members.iter().filter_map(SessionServer::server);
        servers.fold(text.into(), |text, server| server.redactor.apply(&text))
    }

    /// Knows its servers' secrets, the stored ones and the models' keys, which a file or a command may show.
    pub fn redactor(&self) -> Redactor {
        let (shape, context) = (self.shape.load(), self.gateway.upstream());
        let stored = context.stored.load();
        let places = [&*self.client.env, &stored.dotenv, &*context.env];
        let withheld = stored.withheld.iter().flat_map(|name| places.iter().filter_map(|place| place.get(name)));
        let kept = stored.secrets.iter().map(|(_, value)| value).chain(stored.model_keys.iter().map(Secret::expose));
        let written_out = Redactor::default();
        for entry in shape.members.iter().flat_map(|member| &member.entry) {
            replace_literals(&mut entry.to_json(), &mut |_, secret| {
                written_out.hide(secret);
                String::new()
            });
        }
        let servers = shape.members.iter().filter_map(SessionServer::server).map(|server| &server.redactor);
        Redactor::of_unmistakable(servers.chain([&written_out]), kept.chain(withheld))
    }

    pub fn can_see(&self, event: &Announcement) -> bool {
        let Some(subject) = &event.server else { return true };
        self.shape
            .load()
            .members
            .iter()
            .filter_map(SessionServer::server)
            .any(|server| Arc::as_ptr(server) == subject.as_ptr())
    }

    /// Waits until none of the servers that `matter` is starting. `report` hears whom it waits for.
    pub async fn wait_for_startup(
        &self,
        time_limit: Duration,
        matters: impl Fn(&SessionServer) -> bool,
        report: impl Fn(&str),
    ) {
        let mut changes = self.gateway.upstream().changes.subscribe();
        let settled = async {
            loop {
                let shape = self.shape.load_full();
                let starting =
                    shape.members.iter().filter(|member| member.state() == ServerState::Starting && matters(member));
                match starting.map(|member| member.name.as_str()).collect::<Vec<_>>().as_slice() {
                    [] => return,
                    names => report(&names.join(", ")),
                }
                drop(shape);
                _ = changes.changed().await;
            }
        };
        _ = tokio::time::timeout(time_limit, settled).await;
    }

    /// Waits for each granted server that is `required`, and says which one does not work.
    pub async fn await_required(&self, grant: &Grant, caller: &dyn Caller) -> Result<(), String> {
        for member in self
            .members()
            .iter()
            .filter(|member| grant.may_cover_server(&member.name, member.prefix()) && !member.state().works())
        {
            let Some(server) = member.server().filter(|server| server.spec.entry.required) else { continue };
            caller.waiting_for(&member.name);
            _ = server.reach().await;
            member.problem().map_or(Ok(()), |problem| Err(format!("{problem}; it is `required`")))?;
        }
        Ok(())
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
            home: self.gateway.home.clone(),
            reaper: self.gateway.upstream().reaper.clone(),
            network: NetworkPolicy::allowing_private(self.shape.load().private == Some(Reach::Allow)),
        }
    }
}
