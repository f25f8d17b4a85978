//! What one turn has done so far. Readers follow it at their own pace, so a slow one neither holds the turn up nor
//! makes a queue grow.

use std::collections::HashMap;
use std::time::Instant;

use clotho_gateway_engine::Update;
use clotho_gateway_engine::ops::{Event, Frontend};
use futures::Stream;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::responses::ApiError;

pub(super) const MAX_OUTPUT: usize = 4 << 20;
/// Tools' results are not a reason to end a turn, so they have a budget of their own, and are left out past it.
const MAX_RESULTS: usize = 2 << 20;
/// The most text that a reader is given at once.
const MAX_PIECE: usize = 32 << 10;
/// Parts what the model said before a call from what it said after.
const TEXT_DIVIDER: &str = "\n\n";

#[derive(Clone)]
pub(super) enum TurnEvent {
    Text(String),
    ToolCall { tool: String, arguments: Value },
    ToolResult { tool: String, text: Option<String>, is_error: bool },
}

#[derive(Clone)]
pub(super) enum Outcome {
    Answered,
    /// The answer was cut at the model's limit.
    Truncated,
    /// The model or its provider would not answer.
    Refused,
    Cancelled,
    Failed(ApiError),
}

/// Whether a reader will show what tools returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Results {
    Kept,
    Dropped,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) events: Vec<TurnEvent>,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) ended: Option<(Outcome, Instant)>,
    /// The tools of the calls that are running, by the calls' ids.
    open_calls: HashMap<String, String>,
    output_bytes: usize,
    result_bytes: usize,
}

pub(super) struct Progress {
    pub(super) cancel: CancellationToken,
    /// Who asked for the turn.
    holder: String,
    results: Results,
    log: watch::Sender<Log>,
}

/// What a reader gets next.
pub(super) enum Piece {
    /// A text may come in several pieces.
    Event(TurnEvent),
    End(Outcome),
}

/// How far a reader has got: an event, and a byte in its text.
#[derive(Default)]
struct Position {
    event: usize,
    offset: usize,
}

impl TurnEvent {
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Outcome {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Answered => "done",
            Self::Truncated => "max_tokens",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
            Self::Failed(_) => "error",
        }
    }
}

impl Progress {
    pub(super) fn new(holder: String, results: Results, cancel: CancellationToken) -> Self {
        Self { cancel, holder, results, log: watch::Sender::default() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Log) -> T) -> T {
        read(&self.log.borrow())
    }

    pub(super) fn end(&self, outcome: Outcome) {
        self.log.send_modify(|log| log.ended = Some((outcome, Instant::now())));
    }

    pub(super) async fn outcome(&self) -> Outcome {
        let mut log = self.log.subscribe();
        let ended = log.wait_for(|log| log.ended.is_some()).await.ok().and_then(|log| log.outcome().cloned());
        ended.unwrap_or(Outcome::Cancelled)
    }

    pub(super) async fn cancel_and_wait(&self) {
        self.cancel.cancel();
        self.outcome().await;
    }

    /// The whole turn from its start. `held` is dropped with the stream, or just before its last piece.
    pub(super) fn follow<H: Send>(&self, held: H) -> impl Stream<Item = Piece> + Send + use<H> {
        let start = Some((self.log.subscribe(), Position::default(), held));
        futures::stream::unfold(start, |state| async move {
            let (mut log, mut position, held) = state?;
            loop {
                let piece = log.borrow_and_update().piece_at(&mut position);
                match piece {
                    Some(end @ Piece::End(_)) => return Some((end, None)),
                    Some(piece) => return Some((piece, Some((log, position, held)))),
                    None => log.changed().await.ok()?,
                }
            }
        })
    }
}

impl Frontend for Progress {
    fn name(&self) -> &str {
        &self.holder
    }

    fn show(&self, event: Event) {
        let Event::Turn { update, .. } = event else { return };
        self.log.send_modify(|log| log.add(update, self.results));
        if self.read(Log::is_over_limit) {
            self.cancel.cancel();
        }
    }
}

impl Log {
    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.ended.as_ref().map(|(outcome, _)| outcome)
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.output_bytes > MAX_OUTPUT
    }

    pub(super) fn has_calls(&self) -> bool {
        self.events.iter().any(|event| matches!(event, TurnEvent::ToolCall { .. }))
    }

    /// What the model said after its last call.
    pub(super) fn answer(&self) -> &str {
        let text = self.events.last().and_then(TurnEvent::as_text).unwrap_or_default();
        text.strip_prefix(TEXT_DIVIDER).unwrap_or(text)
    }

    /// All that the model said.
    pub(super) fn whole_text(&self) -> String {
        self.events.iter().filter_map(TurnEvent::as_text).collect()
    }

    fn add(&mut self, update: Update, results: Results) {
        match update {
            Update::Text(more) if !more.is_empty() && self.count_output(more.len()) => self.add_text(more),
            Update::CallBegan { id, tool, arguments, .. }
                if self.count_output(tool.len() + arguments.as_bytes().len()) =>
            {
                self.open_calls.insert(id.into(), tool.into());
                self.events.push(TurnEvent::ToolCall { tool: tool.into(), arguments: arguments.to_value_lossy() });
            }
            Update::CallEnded { id, is_error, text, .. } => {
                let Some(tool) = self.open_calls.remove(id) else { return };
                self.result_bytes += text.len();
                let text = (results == Results::Kept && self.result_bytes <= MAX_RESULTS).then(|| text.into());
                self.events.push(TurnEvent::ToolResult { tool, text, is_error });
            }
            Update::Spent { tokens, .. } => {
                self.input_tokens = self.input_tokens.saturating_add(tokens.input);
                self.output_tokens = self.output_tokens.saturating_add(tokens.output);
            }
            _ => {}
        }
    }

    fn add_text(&mut self, more: &str) {
        if let Some(TurnEvent::Text(text)) = self.events.last_mut() {
            return text.push_str(more);
        }
        let has_spoken = self.events.iter().any(|event| event.as_text().is_some());
        let divider = if has_spoken { TEXT_DIVIDER } else { "" };
        self.events.push(TurnEvent::Text(format!("{divider}{more}")));
    }

    /// Returns whether there is room for it.
    fn count_output(&mut self, bytes: usize) -> bool {
        self.output_bytes += bytes;
        !self.is_over_limit()
    }

    /// Moves the position past the piece that it returns. `None` if there is nothing new yet.
    fn piece_at(&self, position: &mut Position) -> Option<Piece> {
        while let Some(event) = self.events.get(position.event) {
            let Position { event: index, offset } = *position;
            let TurnEvent::Text(text) = event else {
                position.event += 1;
                return Some(Piece::Event(event.clone()));
            };
            if offset < text.len() {
                position.offset = text.floor_char_boundary(offset + MAX_PIECE);
                return Some(Piece::Event(TurnEvent::Text(text[offset..position.offset].into())));
            }
            // The last text may yet grow.
            if index + 1 == self.events.len() {
                break;
            }
            *position = Position { event: index + 1, offset: 0 };
        }
        self.outcome().cloned().map(Piece::End)
    }
}

#[cfg(test)]
mod tests {
    use clotho_shared::json::Json;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_reader_gets_all_of_a_turn_in_order_however_seldom_it_reads(
            steps in prop::collection::vec((prop::option::of(0..20_000usize), 0..3usize), 0..12),
        ) {
            let mut log = Log::default();
            let mut position = Position::default();
            let mut written = String::new();
            let mut read = String::new();
            let mut read_some = |log: &Log, count| {
                for piece in std::iter::from_fn(|| log.piece_at(&mut position)).take(count) {
                    match piece {
                        Piece::Event(TurnEvent::Text(text)) => read += &text,
                        _ => read.push('!'),
                    }
                }
            };

            for (length, reads) in steps {
                let text = length.map_or("!".into(), |length| "€".repeat(length));
                let call = Update::CallBegan { id: "", tool: "", arguments: &Json::EMPTY_OBJECT, parent: None };
                log.add(if length.is_some() { Update::Text(&text) } else { call }, Results::Kept);
                written += &text;
                read_some(&log, reads);
            }
            read_some(&log, usize::MAX);
            prop_assert!(read.replace(TEXT_DIVIDER, "") == written);
            prop_assert!(read.replace('!', "") == log.whole_text());
        }
    }
}
