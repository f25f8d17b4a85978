//! A command that outlives its turn. It is an ordinary `bash` call through the door, in a task of its own.

use std::sync::{Arc, Weak};

use anyhow::{Result, bail};
use async_trait::async_trait;
use clotho_gateway_base::caller::{Approval, Caller, CallerId, Unattended, Verdict};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::traces::Span;
use clotho_gateway_base::watcher::{CallWatcher, WrittenFile};
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, Grant, HeadAndTail, Output, Session, ToolId};
use clotho_shared::json::Json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// This much is kept from the start of the unread output, and as much from its end.
const KEPT: usize = 64 << 10;

pub(super) struct Command {
    pub(super) line: String,
    state: watch::Sender<State>,
    stop: CancellationToken,
}

struct State {
    has_started: bool,
    unread: HeadAndTail,
    /// How it ended, for the model.
    end: Option<String>,
}

impl Command {
    /// Returns once it is permitted and has started. Until then, dropping the future cancels it.
    pub(super) async fn start(
        session: Arc<Session>,
        grant: Grant,
        caller: Arc<dyn Caller>,
        arguments: Json,
    ) -> Result<Arc<Self>> {
        // A gateway that closes stops the command and waits for it, so that the call log has it.
        let upstream = session.gateway.upstream().clone();
        let command = Arc::new(Self {
            line: arguments.object().and_then(|arguments| arguments.text("command")).unwrap_or_default(),
            state: watch::Sender::new(State { has_started: false, unread: HeadAndTail::new(KEPT), end: None }),
            stop: upstream.closing.child_token(),
        });
        let own_caller = BackgroundCaller {
            identity: Unattended { id: caller.id(), name: caller.name().into(), activity: caller.activity().cloned() },
            turn_caller: Arc::downgrade(&caller),
            command: command.clone(),
        };

        let work = Span::current().scope(run(session, grant, own_caller, arguments));
        let task = AbortOnDropHandle::new(upstream.tasks.spawn(work));
        command.wait_until(|state| state.has_started || state.end.is_some()).await;
        if !command.state.borrow().has_started {
            bail!(command.end().unwrap_or_default());
        }
        task.detach();
        if let Some(watcher) = caller.watcher() {
            watcher.command_started();
        }
        Ok(command)
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) async fn stop_and_wait(&self) {
        self.stop();
        self.ended().await;
    }

    pub(super) fn end(&self) -> Option<String> {
        self.state.borrow().end.clone()
    }

    pub(super) async fn ended(&self) {
        self.wait_until(|state| state.end.is_some()).await;
    }

    pub(super) async fn printed_or_ended(&self) {
        self.wait_until(|state| !state.unread.is_empty() || state.end.is_some()).await;
    }

    /// Its unread output, and whether it has ended.
    pub(super) fn take_report(&self) -> Output {
        let mut report = String::new();
        self.state.send_modify(|state| {
            report = state.unread.take();
            if !report.is_empty() && !report.ends_with('\n') {
                report.push('\n');
            }
            report.push_str(state.end.as_deref().unwrap_or("[still running]"));
        });
        Output::text(report)
    }

    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        _ = self.state.subscribe().wait_for(condition).await;
    }
}

impl CallWatcher for Command {
    fn command_started(&self) {
        self.state.send_modify(|state| state.has_started = true);
    }

    fn command_printed(&self, bytes: &[u8]) {
        self.state.send_modify(|state| state.unread.push(bytes));
    }

    fn file_written(&self, _: WrittenFile) {}

    fn background_stop(&self) -> Option<CancellationToken> {
        Some(self.stop.clone())
    }
}

async fn run(session: Arc<Session>, grant: Grant, caller: BackgroundCaller, arguments: Json) {
    let bash = ToolId { server: None, name: "bash".into() };
    let access = Access { session: &session, grant: &grant, caller: &caller };
    let outcome = catch_panic(Box::pin(door::send(access, Request::tool(&bash, arguments)))).await;

    let end = match outcome {
        Ok(Ok(reply)) if reply.is_error => reply.text().unwrap_or_default(),
        Ok(Ok(_)) if caller.command.stop.is_cancelled() => "[stopped]".into(),
        Ok(Ok(_)) => "[exit status: 0]".into(),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic.to_string(),
    };
    caller.command.state.send_modify(|state| state.end = Some(end));
}

struct BackgroundCaller {
    identity: Unattended,
    /// Weak, or the command would keep its chat open, and so never be ended.
    turn_caller: Weak<dyn Caller>,
    command: Arc<Command>,
}

#[async_trait]
impl Caller for BackgroundCaller {
    fn id(&self) -> CallerId {
        self.identity.id
    }

    fn name(&self) -> &str {
        &self.identity.name
    }

    fn inner(&self) -> Option<&dyn Caller> {
        Some(&self.identity)
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        let Some(caller) = self.turn_caller.upgrade() else { return Verdict::NoUser };
        self.command.stop.run_until_cancelled(caller.approve(approval)).await.unwrap_or(Verdict::NoUser)
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        Some(self.command.clone())
    }
}
