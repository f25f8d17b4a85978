//! One client's ACP connection: the REPL, a command or an editor.

mod logins;
mod observer;
mod operations;
mod sessions;
mod workflows;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_client_protocol::v1::schema::{CancelNotification, InitializeRequest};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, UntypedMessage, on_receive_notification, on_receive_request};
use anyhow::{Result, anyhow};
use clotho_gateway_core::Session;
use clotho_gateway_upstream::auth::PendingLogin;
use clotho_shared::UsageError;
use clotho_shared::wire::{self, Hello, Notice, NoticeKind, SessionOptions};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OnceCell, Semaphore};

use self::sessions::AcpSession;
use super::daemon::Daemon;

const READER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUESTS_IN_FLIGHT: usize = 1024;

struct AcpConnection {
    daemon: Arc<Daemon>,
    client: clotho_gateway_core::Client,
    /// Opened on first use: `status` and `stop` must start no server.
    session: OnceCell<Arc<Session>>,
    introduction: OnceLock<InitializeRequest>,
    link: OnceLock<ConnectionTo<Client>>,
    /// The client's options, with the profile that it has switched to.
    model_options: Mutex<SessionOptions>,
    sessions: Mutex<HashMap<String, Arc<AcpSession>>>,
    pending_login: Mutex<Option<(String, PendingLogin)>>,
    /// A person answers one question at a time.
    attention: tokio::sync::Mutex<()>,
}

pub(super) async fn serve(
    daemon: Arc<Daemon>,
    hello: Hello,
    reader: impl AsyncRead + Send + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    let connection = Arc::new(AcpConnection {
        daemon,
        model_options: Mutex::new(hello.options.clone()),
        client: clotho_gateway_core::Client::new(hello.cwd, hello.env, hello.options),
        session: OnceCell::new(),
        introduction: OnceLock::new(),
        link: OnceLock::new(),
        sessions: Mutex::default(),
        pending_login: Mutex::default(),
        attention: tokio::sync::Mutex::default(),
    });
    let (asked, told, slots) =
        (connection.clone(), connection.clone(), Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT)));
    let on_request = async move |request: UntypedMessage, responder: Responder, link: ConnectionTo<Client>| {
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            return responder.respond_with_error(to_wire(&anyhow!(
                "a client may have {MAX_REQUESTS_IN_FLIGHT} requests in flight"
            )));
        };
        let (connection, (method, params)) = (asked.clone(), request.into_parts());
        connection.link.get_or_init(|| link.clone());
        // Here, in order of arrival, so that a cancel which follows at once finds its turn.
        let turn = (method == "session/prompt").then(|| connection.arm_cancel(&params)).flatten();
        // A handler holds up every later message, answers to its own questions included.
        link.spawn(async move {
            let work = async { connection.dispatch(&method, params, turn).await.map_err(|error| to_wire(&error)) };
            let outcome = responder.cancellation().run_until_cancelled(work).await;
            drop(slot);
            responder.respond_with_result(outcome)
        })
    };
    let on_cancel = async move |cancel: CancelNotification, _: ConnectionTo<Client>| {
        told.cancel(&cancel.session_id.to_string());
        Ok(())
    };
    let served = Agent
        .v1()
        .on_receive_request(on_request, on_receive_request!())
        .on_receive_notification(on_cancel, on_receive_notification!())
        .connect_with(wire::acp_lines(reader, writer, READER_TIMEOUT), async |link: ConnectionTo<Client>| {
            tokio::select! {
                () = link.incoming_closed() => Ok(()),
                () = connection.pass_on_events() => Ok(()),
            }
        })
        .await;
    served.map_err(|error| anyhow!("{error}"))
}

impl AcpConnection {
    async fn dispatch(self: &Arc<Self>, method: &str, params: Value, turn: Option<sessions::Armed>) -> Result<Value> {
        use wire::*;
        match method {
            "initialize" => reply(self.initialize(read(params)?)),
            "session/new" => reply(self.new_session(read(params)?).await?),
            "session/load" => reply(self.load_session(read(params)?).await?),
            "session/prompt" => reply(self.prompt(read(params)?, turn).await?),
            GetStatus::NAME => reply(self.status()),
            Stop::NAME => reply(self.stop(&read(params)?)),
            Reload::NAME => reply(self.reload().await?),
            ListServers::NAME => reply(self.list_servers(read(params)?).await?),
            RestartServers::NAME => reply(self.restart_servers(read(params)?).await?),
            ListTools::NAME => reply(self.list_tools(read(params)?).await?),
            ReviewTools::NAME => reply(self.review_tools(read(params)?).await?),
            CallTool::NAME => reply(self.call_tool(read(params)?).await?),
            RunPipeline::NAME => reply(self.run_pipeline(read(params)?).await?),
            ListVerbs::NAME => reply(self.list_verbs(read(params)?).await?),
            CheckWorkflow::NAME => reply(self.check_workflow(read(params)?).await?),
            RunWorkflow::NAME => reply(self.run_workflow(read(params)?).await?),
            PlanGoal::NAME => reply(self.plan_goal(read(params)?).await?),
            ListRuns::NAME => reply(self.list_runs(read(params)?).await?),
            ListCalls::NAME => reply(self.list_calls(read(params)?).await?),
            ListOffers::NAME => reply(self.list_offers(read(params)?).await?),
            ReadResource::NAME => reply(self.read_resource(read(params)?).await?),
            BeginLogin::NAME => reply(self.begin_login(read(params)?).await?),
            FinishLogin::NAME => reply(self.finish_login(read(params)?).await?),
            Logout::NAME => reply(self.log_out(read(params)?).await?),
            ChangeSecrets::NAME => reply(self.change_secrets(read(params)?).await?),
            NameSecrets::NAME => reply(self.name_secrets(read(params)?).await?),
            ChooseModel::NAME => reply(self.choose_model(read(params)?).await?),
            ListChats::NAME => reply(self.list_chats(read(params)?).await?),
            MeasureContext::NAME => reply(self.measure_context(&read::<MeasureContext>(params)?.chat, false).await?),
            Compact::NAME => reply(self.measure_context(&read::<Compact>(params)?.chat, true).await?),
            _ => Err(Error::method_not_found().into()),
        }
    }

    /// The client's view, with any edit that it has just made to a file applied.
    async fn session(&self) -> Result<&Arc<Session>> {
        let gateway = &self.daemon.gateway;
        if self.session.initialized() {
            gateway.refresh(false).await;
        }
        self.session.get_or_try_init(|| Session::open(gateway, self.client.clone())).await
    }

    /// Whether this is clotho's own client, which knows `_clotho/notice`.
    fn is_ours(&self) -> bool {
        self.name() == "clotho"
    }

    fn name(&self) -> &str {
        self.introduction
            .get()
            .and_then(|introduction| introduction.client_info.as_ref())
            .map_or("editor", |info| &info.name)
    }

    fn notice(&self, kind: NoticeKind, text: String) {
        if self.is_ours() {
            self.tell(wire::NOTICE, Notice { kind, text });
        }
    }

    fn tell(&self, method: &str, params: impl Serialize) {
        if let (Some(link), Ok(message)) = (self.link.get(), UntypedMessage::new(method, params)) {
            _ = link.send_notification(message);
        }
    }

    async fn pass_on_events(&self) {
        let mut events = self.daemon.gateway.upstream().events.subscribe();
        loop {
            match events.recv().await {
                Ok(event) if self.session.get().is_some_and(|session| session.can_see(&event)) => {
                    self.notice(NoticeKind::Event, describe(event.event))
                }
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}

fn describe(event: clotho_gateway_upstream::Event) -> String {
    use clotho_gateway_upstream::{Event, describe_changes};
    match event {
        Event::ServerLost { server, error } => {
            format!("lost {server}: {}", clotho_shared::text::one_line(&error.to_string(), 200))
        }
        Event::ServerBack { server, tools } => format!("{server} is back, with {tools} tools"),
        Event::NeedsLogin { server, error } => format!("{server}: {error}"),
        Event::ToolsChanged { server, tools, are_held } => {
            format!("{server}: {}", describe_changes(&server, &tools, are_held))
        }
        Event::ConfigProblem(problem) => problem,
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T> {
    Ok(serde_json::from_value(params).map_err(|error| UsageError(format!("the request is not valid: {error}")))?)
}

fn reply(value: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(value)?)
}

fn to_wire(error: &anyhow::Error) -> Error {
    let mut wire = match error.downcast_ref::<Error>() {
        Some(already) => return already.clone(),
        None if error.is::<UsageError>() => Error::invalid_params(),
        None => Error::internal_error(),
    };
    wire.message = format!("{error:#}");
    wire
}
