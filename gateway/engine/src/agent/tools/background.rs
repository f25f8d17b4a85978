//! A chat's background commands, and the tools that read and stop them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::meta_tools::{BASH_OUTPUT, BASH_STOP};
use clotho_gateway_core::{Grant, Output, Session};
use clotho_shared::json::Json;
use clotho_shared::wire::BackgroundInfo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::background_command::Command;

const MAX_COMMANDS: usize = 16;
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
pub(crate) struct BackgroundCommands {
    commands: Mutex<Commands>,
    /// Held during a start, so that sub-agents do not pass the limit together.
    starting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Commands {
    by_id: BTreeMap<u64, Arc<Command>>,
    last_id: u64,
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
        let _one_at_a_time = self.starting.lock().await;
        self.commands.lock().make_room()?;
        let command = Command::start(session, grant, caller, arguments).await?;

        let mut commands = self.commands.lock();
        commands.last_id += 1;
        let id = commands.last_id;
        commands.by_id.insert(id, command);
        Ok(Output::text(format!("Started background command {id}.")))
    }

    pub(super) async fn read(&self, arguments: &Json) -> Result<Output> {
        let command = self.find(id_in(arguments)?)?;
        match number_in(arguments, "wait") {
            Some(seconds) => _ = timeout(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS)), command.ended()).await,
            None => _ = timeout(WAIT_FOR_OUTPUT, command.printed_or_ended()).await,
        }
        Ok(command.take_report())
    }

    pub(super) async fn stop(&self, arguments: &Json) -> Result<Output> {
        let command = self.find(id_in(arguments)?)?;
        command.stop_and_wait().await;
        Ok(command.take_report())
    }

    /// Returns once it has ended.
    pub(crate) async fn stop_by_id(&self, id: u64) -> Result<()> {
        self.find(id)?.stop_and_wait().await;
        Ok(())
    }

    pub(crate) fn list(&self) -> Vec<BackgroundInfo> {
        let describe = |(id, command): (&u64, &Arc<Command>)| BackgroundInfo {
            id: *id,
            command: command.line.clone(),
            state: command.end().as_deref().unwrap_or("running").trim_matches(['[', ']']).into(),
        };
        self.commands.lock().by_id.iter().map(describe).collect()
    }

    fn find(&self, id: u64) -> Result<Arc<Command>> {
        let found = self.commands.lock().by_id.get(&id).cloned();
        found.with_context(|| format!("there is no background command {id}; they end when their chat is closed"))
    }
}

impl Drop for BackgroundCommands {
    fn drop(&mut self) {
        for command in self.commands.get_mut().by_id.values() {
            command.stop();
        }
    }
}

impl Commands {
    /// Forgets the oldest command that has ended, if need be.
    fn make_room(&mut self) -> Result<()> {
        if self.by_id.len() < MAX_COMMANDS {
            return Ok(());
        }
        let ended = self.by_id.iter().find(|(_, command)| command.end().is_some()).map(|(id, _)| *id);
        let is_freed = ended.and_then(|id| self.by_id.remove(&id)).is_some();
        ensure!(is_freed, "a chat may have {MAX_COMMANDS} background commands; stop one with {BASH_STOP} first");
        Ok(())
    }
}

fn id_in(arguments: &Json) -> Result<u64> {
    number_in(arguments, "id").context("expected {id}, the number of a background command")
}

/// Models write a number as text too.
fn number_in(arguments: &Json, name: &str) -> Option<u64> {
    let value = arguments.get(name)?.to_value_lossy();
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
