//! The gateway inside another program. Everything that is public here is a promise.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clotho_gateway_base::caller::Unattended;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{
    Access, ApprovalMode, Client, GatewayOptions, GatewayState, Grant, LocalTool, Output, Session, SessionServer,
    Workspace,
};
use clotho_gateway_engine::ops::{Event, Frontend, Operations};
use clotho_gateway_engine::value_of;
use clotho_shared::json::Json;
use clotho_shared::variables::Environment;
use clotho_shared::wire::SessionOptions;
use clotho_shared::{CallPattern, Home};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// The program, in the call log.
const CALLER_NAME: &str = "library";

/// What went wrong. Its text names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

fn error(cause: impl Into<anyhow::Error>) -> Error {
    Error(cause.into())
}

/// The servers and permissions of a [`Gateway`].
pub struct Config {
    file: clotho_shared::config::Config,
    home: Option<Home>,
}

impl Config {
    /// Reads a config file. Its servers run in the working folder, and the gateway stores nothing.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(error)?;
        Ok(Self { file: clotho_shared::config::Config::load_named(&path).map_err(error)?, home: None })
    }

    /// The user's own clotho home, with its logins, secrets and model profiles. Runs are recorded there.
    pub fn home() -> Result<Self, Error> {
        Ok(Self { file: Default::default(), home: Some(Home::locate().map_err(error)?) })
    }
}

/// Sets a [`Gateway`] up.
#[must_use]
pub struct Builder {
    config: Config,
    options: GatewayOptions,
    model: Option<String>,
    allowed: Vec<String>,
}

impl Builder {
    /// The name that servers know this client by. The default is `clotho`.
    pub fn client_name(mut self, name: impl Into<String>) -> Self {
        self.options.upstream.client_name = Some(name.into());
        self
    }

    /// How long a server has to connect, unless its entry has a `timeout`.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.upstream.connect_timeout = Some(limit);
        self
    }

    /// Gets a server's name and each line that it prints besides MCP, without known secrets. It must not block.
    pub fn stderr(mut self, sink: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.options.upstream.stderr = Some(Arc::new(sink));
        self
    }

    /// The model of agent steps, as `provider/model`. Its key and address come from the provider's usual variables.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Lets workflows use a server, a tool, a glob or calls like `bash(git status*)`. There is no user to ask, so what
    /// needs permission is refused.
    pub fn allow(mut self, selector: impl Into<String>) -> Self {
        self.allowed.push(selector.into());
        self
    }

    /// The `clotho` executable. Pipelines need it for `jq`, and servers for their `sandbox`. With it, servers end even
    /// if this program is killed.
    pub fn executable(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.executable = Some(path.into().into());
        self
    }

    /// Adds a tool beside the built-in ones. It gets its arguments, and needs no permission.
    pub fn tool<F>(
        mut self,
        name: &str,
        description: &str,
        input_schema: Value,
        run: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, String>> + Send + 'static,
    {
        let definition = json!({"name": name, "description": description, "inputSchema": input_schema});
        self.options
            .tools
            .push(Box::new(OwnTool { definition, run: Box::new(move |arguments| run(arguments).boxed()) }));
        self.allow(name)
    }

    /// Starts every server at once, and returns when each works or has failed. Those that failed are tried again
    /// in the background.
    pub async fn connect(self) -> Result<Gateway, Error> {
        let Config { file, home } = self.config;
        let allow = self.allowed.iter().map(|selector| selector.parse::<CallPattern>());
        let allow = allow.collect::<Result<_, _>>().map_err(error)?;
        let session_options = SessionOptions { model: self.model, allow, ..SessionOptions::default() };
        let client = Client::new(std::env::current_dir().map_err(error)?, Environment::current(), session_options);

        let settings = clotho_shared::config::Config { servers: Vec::new(), ..file.clone() };
        let options = GatewayOptions { home, on_demand: true, ..self.options };
        let state = GatewayState::start(settings, options).await.map_err(error)?;
        let session = Session::open(&state, Client { own_config: file, ..client }).await.map_err(error)?;

        let gateway = Gateway { session };
        gateway.session.wait_for_startup(Duration::MAX, |_| true, |_| {}).await;
        Ok(gateway)
    }
}

/// MCP servers, the built-in tools and your own, with no daemon. It needs a tokio runtime.
pub struct Gateway {
    session: Arc<Session>,
}

/// A server that does not work.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Its key in the config.
    pub server: String,
    /// Why, with the end of its output if it had any.
    pub reason: String,
}

/// How a workflow ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// The content of its last steps.
    pub answer: String,
    /// The structured result of the last one, or `null`.
    pub result: Value,
    /// Each step that failed, handled or not, and why. That may be in a server's own words.
    pub step_errors: Vec<(String, String)>,
    /// Why the run as a whole failed, if it did.
    pub error: Option<String>,
}

impl Gateway {
    /// Nothing starts before [`Builder::connect`].
    pub fn builder(config: Config) -> Builder {
        Builder { config, options: GatewayOptions::default(), model: None, allowed: Vec::new() }
    }

    /// The names of the servers that work now.
    pub fn servers(&self) -> Vec<String> {
        let servers = self.session.servers();
        servers.iter().filter(|server| server.state().works()).map(|server| server.name.clone()).collect()
    }

    /// The servers that are enabled and do not work now.
    pub fn failures(&self) -> Vec<Failure> {
        let failure = |server: &SessionServer| {
            let reason = server.problem()?.to_string();
            Some(Failure { server: server.name.clone(), reason })
        };
        self.session.servers().iter().filter_map(failure).collect()
    }

    /// The names of the tools that can be called now.
    pub fn tools(&self) -> Vec<String> {
        let catalog = self.session.catalog();
        let available = catalog.tools.iter().filter(|tool| self.session.is_available(tool));
        available.map(|tool| tool.identity.exposed.clone()).collect()
    }

    /// Calls a tool, and gives its structured content, else its text, parsed if that is JSON. A tool's own
    /// failure is an error too.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let caller = Unattended { id: self.session.client.id, name: CALLER_NAME.into(), activity: None };
        let access = Access { session: &self.session, grant: &Grant::all(ApprovalMode::Preapproved), caller: &caller };
        let reply = door::send(access, Request::tool_named(tool, Json::of(&arguments))).await.map_err(error)?;
        Ok(value_of(&reply.succeeded().map_err(error)?).to_value_lossy())
    }

    /// Checks a workflow file, and runs it. An error means that no step ran, or that the run could not be recorded.
    pub async fn run_workflow(&self, path: impl AsRef<Path>) -> Result<Run, Error> {
        self.run_workflow_with_inputs(path, []).await
    }

    /// Like [`Self::run_workflow`], with values for the workflow's `inputs`. Text is converted to its input's type.
    pub async fn run_workflow_with_inputs(
        &self,
        path: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Run, Error> {
        let inputs = inputs.into_iter().collect();
        let frontend = Arc::new(StepErrors::default());
        let operations = Operations::in_session(self.session.clone(), frontend.clone());
        let ending = operations.run_workflow_file(path.as_ref(), inputs).await.map_err(error)?;

        let step_errors = std::mem::take(&mut *frontend.0.lock());
        Ok(Run { answer: ending.answer, result: ending.result, error: ending.error, step_errors })
    }

    /// Stops the servers, and waits until they are gone. Dropping a gateway stops them without waiting.
    pub async fn close(self) {
        self.session.gateway.close().await;
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.session.gateway.upstream().closing.cancel();
    }
}

struct OwnTool {
    definition: Value,
    run: Box<dyn Fn(Value) -> BoxFuture<'static, Result<Value, String>> + Send + Sync>,
}

#[async_trait]
impl LocalTool for OwnTool {
    fn definition(&self) -> Value {
        self.definition.clone()
    }

    async fn call(&self, arguments: &Json, _: &Workspace) -> anyhow::Result<Output> {
        let value = (self.run)(arguments.to_value()?).await.map_err(anyhow::Error::msg)?;
        Ok(Output::text(value.as_str().map_or_else(|| value.to_string(), Into::into)))
    }
}

/// Collects each step that fails, with its error.
#[derive(Default)]
struct StepErrors(Mutex<Vec<(String, String)>>);

impl Frontend for StepErrors {
    fn name(&self) -> &str {
        CALLER_NAME
    }

    fn show(&self, event: Event) {
        if let Event::Run(event) = event
            && let Some(error) = event.error
            && event.data["status"] == "failed"
            && !event.step_id.is_empty()
        {
            self.0.lock().push((event.step_id, error));
        }
    }
}
