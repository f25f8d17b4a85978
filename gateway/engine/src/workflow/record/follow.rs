//! Following a run.
//!
//! Its steps are read from its file, at the follower's own pace, so that works late, after the end, and for a run in
//! another process. What the file does not keep comes from the run itself, and is put in its place between them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_base::journal::{self, Listed};
use clotho_gateway_core::active_runs::{ActiveRun, LiveEvent};
use clotho_shared::backlog::Backlog;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{EventKind, RunEnding, RunEvent, RunState};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::events::{self, Conclusion};
use super::output::StepOutcome;
use super::stored::{Line, StoredRun};
use super::tail::Tail;
use crate::workflow::RunObserver;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Shows the run from its start, and returns once it has ended. `active` is the run, if this gateway has it.
pub(crate) async fn follow(file: &Listed, active: Option<&ActiveRun>, observer: &dyn RunObserver) -> Result<RunEnding> {
    let live = active.map(ActiveRun::follow);
    let run = run_blocking(|| StoredRun::read_header(&file.id, &file.path))?;
    let mut tail = run_blocking(|| Tail::open(&file.path))?;
    let mut follower = Follower { observer, run, live, next_live: None, last_number: None };

    let info = &follower.run.info;
    follower
        .show("", RunEvent { timestamp: info.started.clone(), ..events::workflow_start(&info.workflow, json!({})) });
    loop {
        // Asked first, so that every line of a run that has ended is read.
        let is_running = run_blocking(|| journal::has_writer(&file.path));
        while let Some(line) = run_blocking(|| tail.next_line())? {
            follower.show_live_events().await?;
            follower.show_line(line, &file.path).await?;
        }
        follower.show_live_events().await?;
        if !is_running {
            return Ok(follower.conclude().report(observer).await);
        }
        follower.wait_for_more().await;
    }
}

struct Follower<'a> {
    observer: &'a dyn RunObserver,
    run: StoredRun,
    live: Option<Arc<Backlog<LiveEvent>>>,
    /// It waits for the entries that came before it.
    next_live: Option<LiveEvent>,
    last_number: Option<u64>,
}

impl Follower<'_> {
    fn show(&self, step: &str, event: RunEvent) {
        self.observer.show(RunEvent { run_id: self.run.info.id.clone(), step_id: step.into(), ..event });
    }

    async fn show_line(&mut self, line: Line, path: &Path) -> Result<()> {
        self.observer.ready().await;
        let has_ended = self.run.info.status != RunState::Running;
        if has_ended || matches!(line, Line::Resumed(_)) {
            self.show("", RunEvent::message("the run stopped here, and was resumed"));
        }

        if let Some(step) = self.run.apply(line, path)? {
            step.output.run_sized(|| self.show(&step.record.id, step_event(&step, self.observer.omits_outputs())));
        }
        Ok(())
    }

    /// Shows those that happened before the next entry of the file.
    async fn show_live_events(&mut self) -> Result<()> {
        let Some(live) = self.live.clone() else { return Ok(()) };
        while let Some(next) = self.next_live.take().or_else(|| live.try_next()) {
            if next.entries_before > self.run.entry_count {
                self.next_live = Some(next);
                break;
            }

            self.observer.ready().await;
            let missed = self.last_number.replace(next.number).map_or(0, |last| next.number.saturating_sub(last + 1));
            if missed > 0 {
                self.show("", RunEvent::message(format!("events were read too slowly, so {missed} are left out")));
            }
            self.observer.show(next.event.read()?);
        }
        Ok(())
    }

    async fn wait_for_more(&mut self) {
        match &self.live {
            Some(live) if self.next_live.is_none() => self.next_live = timeout(POLL_INTERVAL, live.next()).await.ok(),
            _ => sleep(POLL_INTERVAL).await,
        }
    }

    fn conclude(self) -> Conclusion {
        let info = &self.run.info;
        let status = if info.status == RunState::Running { RunState::Interrupted } else { info.status };
        let error = match status {
            RunState::Completed => None,
            RunState::Failed => Some("the run failed".into()),
            status => Some(format!("the run was {status}")),
        };
        if status == RunState::Completed && self.run.answer.is_none() {
            let hint = format!("`clotho runs {} --json` has the output of each step", info.id);
            self.show("", RunEvent::message(format!("an older clotho did not record the run's answer; {hint}")));
        }

        Conclusion {
            id: info.id.clone(),
            status,
            error: info.error.clone().or(error),
            tokens: info.tokens,
            elapsed: Duration::from_millis(info.duration_ms),
            parts: self.run.answer.unwrap_or_default(),
        }
    }
}

/// It has the time at which it happened, if the step ran.
fn step_event(step: &StepOutcome, omit_output: bool) -> RunEvent {
    let record = &step.record;
    let mut event = match record.status {
        RunState::Running => RunEvent { agent: record.agent.clone(), ..RunEvent::new(EventKind::StepStart, json!({})) },
        _ => events::step_end(step, omit_output),
    };

    let started = record.started.as_ref().and_then(|started| started.parse::<jiff::Timestamp>().ok());
    if let Some(time) = started.and_then(|started| started.checked_add(Duration::from_millis(record.duration_ms)).ok())
    {
        event.timestamp = format!("{time:.3}");
    }
    event
}
