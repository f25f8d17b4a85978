//! Starts turns, and bounds how many run and for how long. Each is a task of its own, so that one whose caller has
//! gone still leaves its conversation fit to continue.

use std::collections::HashMap;
use std::sync::Arc;

use clotho_gateway_base::error::catch_panic;
use clotho_gateway_base::traces::Span;
use clotho_gateway_engine::Ending;
use clotho_gateway_engine::ops::{AgentChat, AgentFailure, AgentTurn, BundleAgent};
use clotho_shared::bundle_agent::{AgentSettings, MAX_STEPS_VARIABLE, MAX_TURNS_VARIABLE, TIMEOUT_VARIABLE};
use futures::{FutureExt, Stream};
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::conversation::Conversation;
use super::progress::{Log, MAX_OUTPUT, Outcome, Piece, Progress, Results};
use super::responses::ApiError;
use crate::mcp::HttpCaller;

pub(super) struct Turns {
    pub(super) agent: BundleAgent,
    settings: AgentSettings,
    /// How many turns each holder has in flight.
    in_flight: Mutex<HashMap<String, usize>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// One place among the turns in flight. The turn and its reader share it, since both hold the turn's memory.
struct Slot {
    turns: Arc<Turns>,
    holder: String,
}

/// A message that has passed its checks, and has a place.
pub(super) struct AdmittedTurn {
    slot: Arc<Slot>,
    caller: HttpCaller,
    message: String,
}

/// Dropping it cancels the turn.
pub(super) struct RunningTurn {
    pub(super) progress: Arc<Progress>,
    cancel_on_drop: DropGuard,
    _slot: Arc<Slot>,
}

impl Turns {
    pub(super) fn new(agent: BundleAgent, settings: &AgentSettings) -> Self {
        let settings = settings.clone();
        Self {
            agent,
            settings,
            in_flight: Mutex::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    pub(super) fn admit(self: &Arc<Self>, caller: HttpCaller, message: String) -> Result<AdmittedTurn, ApiError> {
        self.agent.check_message(&message)?;

        let limit = self.settings.max_turns;
        let mut in_flight = self.in_flight.lock();
        if in_flight.values().sum::<usize>() >= limit {
            let message = format!(
                "the agent has reached its limit of turns in flight, {limit} ({MAX_TURNS_VARIABLE}); try again later"
            );
            return Err(ApiError::busy(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        // One member of a team must not lock the others out.
        let share = limit.div_ceil(2);
        let own = in_flight.entry(caller.holder.clone()).or_default();
        if caller.session.client.subject.is_some() && *own >= share {
            let message = format!("you have reached one user's limit of turns in flight, {share}; try again later");
            return Err(ApiError::busy(StatusCode::TOO_MANY_REQUESTS, message));
        }

        *own += 1;
        let slot = Arc::new(Slot { turns: self.clone(), holder: caller.holder.clone() });
        Ok(AdmittedTurn { slot, caller, message })
    }

    pub(super) fn end_all(&self) {
        self.stopping.cancel();
    }

    pub(super) async fn wait_for_all(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn run(&self, caller: HttpCaller, chat: &mut AgentChat, message: String, progress: &Progress) -> Outcome {
        let HttpCaller { session, grant, .. } = caller;
        let turn = AgentTurn { session: &session, grant, frontend: progress, cancel: &progress.cancel };
        let mut work = Box::pin(catch_panic(self.agent.take_turn(turn, chat, message)));

        let (ending, is_late) = match tokio::time::timeout(self.settings.timeout, &mut work).await {
            Ok(ending) => (ending, false),
            Err(_) => {
                progress.cancel.cancel();
                (work.await, true)
            }
        };
        self.outcome_of(ending.unwrap_or(Err(AgentFailure::Other)), is_late, progress.read(Log::is_over_limit))
    }

    fn outcome_of(&self, ending: Result<Ending, AgentFailure>, is_late: bool, is_over_limit: bool) -> Outcome {
        let AgentSettings { max_steps, timeout, .. } = self.settings;
        let failed = |status, message: String| Outcome::Failed(ApiError::new(status, message));
        match ending {
            _ if is_over_limit => {
                let message = format!("the model said more than the limit of {} MiB in one turn", MAX_OUTPUT >> 20);
                failed(StatusCode::BAD_GATEWAY, message)
            }
            Ok(Ending::Done) => Outcome::Answered,
            Ok(Ending::OutOfTokens) => Outcome::Truncated,
            Ok(Ending::Refused) => Outcome::Refused,
            // Its calls have run, so this is not a status that proxies and clients try again.
            Ok(Ending::OutOfSteps) => {
                let message = format!("the turn reached its limit of steps, {max_steps} ({MAX_STEPS_VARIABLE})");
                failed(StatusCode::UNPROCESSABLE_ENTITY, message)
            }
            Ok(Ending::Cancelled) if is_late => {
                let message = format!("the turn reached its limit of {} s ({TIMEOUT_VARIABLE})", timeout.as_secs_f64());
                failed(StatusCode::GATEWAY_TIMEOUT, message)
            }
            Ok(Ending::Cancelled) if self.stopping.is_cancelled() => {
                failed(StatusCode::SERVICE_UNAVAILABLE, "the server stopped before the turn had ended".into())
            }
            Ok(Ending::Cancelled) => Outcome::Cancelled,
            Err(failure) => Outcome::Failed(failure.into()),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut in_flight = self.turns.in_flight.lock();
        match in_flight.get_mut(&self.holder) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = in_flight.remove(&self.holder),
        }
    }
}

impl AdmittedTurn {
    pub(super) fn caller(&self) -> &HttpCaller {
        &self.caller
    }

    pub(super) fn start(self, conversation: Arc<Conversation>, results: Results) -> Result<RunningTurn, ApiError> {
        let Self { slot, caller, message } = self;
        let turns = slot.turns.clone();
        let cancel = turns.stopping.child_token();
        let progress = Arc::new(Progress::new(caller.holder.clone(), results, cancel.clone()));
        let mut chat = conversation.begin_turn(&progress)?;
        let running =
            RunningTurn { progress: progress.clone(), cancel_on_drop: cancel.drop_guard(), _slot: slot.clone() };

        let work = async move {
            let outcome = slot.turns.run(caller, &mut chat, message, &progress).await;
            let (input_tokens, output_tokens) = progress.read(|log| (log.input_tokens, log.output_tokens));
            tracing::info!(caller = %slot.holder, outcome = outcome.name(), input_tokens, output_tokens, "turn");

            // Before the caller hears of the end, since it may send its next message at once.
            conversation.end_turn(chat);
            drop(slot);
            progress.end(outcome);
        };
        // The request's span stays open for as long as the turn runs, which a stream's does past its reply's head.
        turns.tasks.spawn(Span::current().scope(work).boxed());
        Ok(running)
    }
}

impl RunningTurn {
    pub(super) fn follow(self) -> impl Stream<Item = Piece> + Send {
        self.progress.clone().follow(self)
    }

    /// Lets the turn go on with nobody waiting for it.
    pub(super) fn detach(self) {
        self.cancel_on_drop.disarm();
    }
}
