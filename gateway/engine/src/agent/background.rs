//! Commands that outlive their turn. Each is an ordinary `bash` call through the door, in a task of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use clotho_gateway_base::caller::{Activity, Approval, Caller, CallerId, Verdict};
use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::watcher::{CallWatcher, WrittenFile};
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::meta_tools::{BASH_OUTPUT, BASH_STOP};
use clotho_gateway_core::{Access, Grant, HeadAndTail, Output, Session, ToolId};
use clotho_shared::json::Json;
use clotho_shared::wire::BackgroundInfo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const MAX_COMMANDS: usize = 16;
/// This much is kept from the start of the unread output, and as much from its end.
const KEPT: usize = 64 << 10;
/// Without it, a model that polls would use up its steps.
const WAIT_FOR_OUTPUT: Duration = Duration::from_secs(5);
const MAX_WAIT_SECONDS: u64 = 3600;

pub(super) fn definitions() -> [Value; 2] {
    let id = json!({"type": "integer"});
    let wait = json!({"type": "integer", "description": "Seconds to wait for it to end."});
    [
        json!({
            "name": BASH_OUTPUT,
            "description": "Returns what a background command has printed since the last read, and whether it has ended.",
            "inputSchema": {"type": "object", "properties": {"id": id, "wait": wait}, "required": ["id"]},
        }),
        json!({
            "name": BASH_STOP,
            "description": "Stops a background command.",
            "inputSchema": {"type": "object", "properties": {"id": id}, "required": ["id"]},
        }),
    ]
}

/// Dropping it ends them all.
#[derive(Default)]
pub(crate) struct BackgroundCommands(Mutex<Commands>);

#[derive(Default)]
struct Commands {
    by_id: BTreeMap<u64, Arc<Command>>,
    last_id: u64,
}

struct Command {
    line: String,
    state: watch::Sender<State>,
    stop: CancellationToken,
}

struct State {
    has_started: bool,
    unread: HeadAndTail,
    /// How it ended, for the model.
    end: Option<String>,
}

impl BackgroundCommands {
    /// Returns once the command is permitted and has started, or has failed to.
    pub(super) async fn start(
        &self,
        session: Arc<Session>,
        grant: Grant,
        caller: Arc<dyn Caller>,
        arguments: Json,
    ) -> Result<Output> {
        self.0.lock().make_room()?;
        let state = State { has_started: false, unread: HeadAndTail::new(KEPT), end: None };
        let line = arguments.object().and_then(|arguments| arguments.text("command")).unwrap_or_default();
        let command = Arc::new(Command { line, state: watch::Sender::new(state), stop: CancellationToken::new() });
        let own_caller = BackgroundCaller {
            id: caller.id(),
            name: caller.name().into(),
            activity: caller.activity().cloned(),
            turn_caller: Arc::downgrade(&caller),
            command: command.clone(),
        };

        let task = AbortOnDropHandle::new(tokio::spawn(run(session, grant, own_caller, arguments)));
        command.wait_until(|state| state.has_started || state.end.is_some()).await;
        if !command.state.borrow().has_started {
            return Ok(Output::failure(command.state.borrow().end.clone().unwrap_or_default()));
        }
        task.detach();
        if let Some(watcher) = caller.watcher() {
            watcher.command_started();
        }

        let mut commands = self.0.lock();
        commands.last_id += 1;
        let id = commands.last_id;
        commands.by_id.insert(id, command);
        Ok(Output::text(format!("Started background command {id}.")))
    }

    pub(super) async fn read(&self, arguments: &Json) -> Result<Output> {
        let command = self.find(id_in(arguments)?)?;
        match number_in(arguments, "wait") {
            Some(seconds) => {
                let limit = Duration::from_secs(seconds.min(MAX_WAIT_SECONDS));
                _ = timeout(limit, command.wait_until(|state| state.end.is_some())).await;
            }
            None => {
                let has_news = |state: &State| !state.unread.is_empty() || state.end.is_some();
                _ = timeout(WAIT_FOR_OUTPUT, command.wait_until(has_news)).await;
            }
        }
        Ok(command.take_report())
    }

    pub(super) async fn stop(&self, arguments: &Json) -> Result<Output> {
        let id = id_in(arguments)?;
        self.stop_by_id(id).await?;
        Ok(self.find(id)?.take_report())
    }

    /// Returns once it has ended.
    pub(crate) async fn stop_by_id(&self, id: u64) -> Result<()> {
        let command = self.find(id)?;
        command.stop.cancel();
        command.wait_until(|state| state.end.is_some()).await;
        Ok(())
    }

    pub(crate) fn list(&self) -> Vec<BackgroundInfo> {
        let describe = |(id, command): (&u64, &Arc<Command>)| BackgroundInfo {
            id: *id,
            command: command.line.clone(),
            state: command.state.borrow().end.as_deref().unwrap_or("running").trim_matches(['[', ']']).into(),
        };
        self.0.lock().by_id.iter().map(describe).collect()
    }

    fn find(&self, id: u64) -> Result<Arc<Command>> {
        let found = self.0.lock().by_id.get(&id).cloned();
        found.with_context(|| format!("there is no background command {id}; they end when their chat is closed"))
    }
}

impl Drop for BackgroundCommands {
    fn drop(&mut self) {
        for command in self.0.get_mut().by_id.values() {
            command.stop.cancel();
        }
    }
}

impl Commands {
    /// Forgets the oldest command that has ended, if need be.
    fn make_room(&mut self) -> Result<()> {
        if self.by_id.len() < MAX_COMMANDS {
            return Ok(());
        }
        let ended = self.by_id.iter().find(|(_, command)| command.state.borrow().end.is_some()).map(|(id, _)| *id);
        let is_freed = ended.and_then(|id| self.by_id.remove(&id)).is_some();
        ensure!(is_freed, "a chat may have {MAX_COMMANDS} background commands; stop one with {BASH_STOP} first");
        Ok(())
    }
}

impl Command {
    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        _ = self.state.subscribe().wait_for(condition).await;
    }

    fn take_report(&self) -> Output {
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

fn id_in(arguments: &Json) -> Result<u64> {
    number_in(arguments, "id").context("expected {id}, the number of a background command")
}

/// Models write a number as text too.
fn number_in(arguments: &Json, name: &str) -> Option<u64> {
    let value = arguments.get(name)?.to_value_lossy();
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

struct BackgroundCaller {
    id: CallerId,
    name: String,
    activity: Option<Activity>,
    /// Weak, or the command would keep its chat open, and so never be ended.
    turn_caller: Weak<dyn Caller>,
    command: Arc<Command>,
}

#[async_trait]
impl Caller for BackgroundCaller {
    fn id(&self) -> CallerId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn activity(&self) -> Option<&Activity> {
        self.activity.as_ref()
    }

    async fn approve(&self, approval: Approval<'_>) -> Verdict {
        match self.turn_caller.upgrade() {
            Some(caller) => caller.approve(approval).await,
            None => Verdict::NoUser,
        }
    }

    fn watcher(&self) -> Option<Arc<dyn CallWatcher>> {
        Some(self.command.clone())
    }
}
