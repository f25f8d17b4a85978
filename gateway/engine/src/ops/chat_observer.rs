//! Passes a chat's turn on to the frontend, and records what it spends.

use std::sync::{Arc, Once};

use clotho_gateway_base::caller::{Activity, Caller};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::WindowUse;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::conversation::Conversation;
use super::{Event, Operations};
use crate::agent::{ChatModel, Ledger, Model, TokenCounts, ToolUse, TurnObserver, TurnWarning, Update};

pub(super) struct ChatObserver<'a> {
    operations: &'a Arc<Operations>,
    conversation: &'a Arc<Conversation>,
    model: &'a ChatModel,
    ledger: Ledger,
    /// What the whole chat has cost, if that is known in full.
    cost: Mutex<Option<f64>>,
    save_model: Once,
    report_failure: Once,
}

impl<'a> ChatObserver<'a> {
    pub(super) fn new(
        operations: &'a Arc<Operations>,
        conversation: &'a Arc<Conversation>,
        model: &'a ChatModel,
    ) -> Self {
        let ledger = Ledger::of_chat(operations.gateway.home.as_ref(), &conversation.id);
        Self {
            operations,
            conversation,
            model,
            ledger,
            cost: Mutex::default(),
            save_model: Once::new(),
            report_failure: Once::new(),
        }
    }

    pub(super) fn warn(&self, text: &str) {
        self.show(Update::Warning(TurnWarning::Setup(text)));
    }

    fn record(&self, model: &Model, tokens: TokenCounts) {
        self.conversation.state.lock().last_turn.get_or_insert_default().usage += tokens.priced_for(model);

        let total = self.ledger.record(model, tokens);
        *self.cost.lock() = total.as_ref().ok().and_then(|total| total.whole_cost());
        if let Err(error) = total {
            self.report_failure.call_once(|| self.warn(&format!("{error:#}")));
        }

        // Not sooner, so that a model which the provider does not know is not kept.
        self.save_model.call_once(|| {
            if let Err(error) = run_blocking(|| self.model.save()) {
                self.warn(&format!("{error:#}"));
            }
        });
    }

    fn show_window(&self, window: WindowUse) {
        self.conversation.state.lock().last_turn.get_or_insert_default().window = Some(window);
        let cost = *self.cost.lock();
        self.operations.frontend.show(Event::Usage { chat: &self.conversation.id, window, cost });
    }
}

impl TurnObserver for ChatObserver<'_> {
    fn show(&self, update: Update) {
        if !self.operations.reports.lock().should_show(&self.conversation.id, &update) {
            return;
        }
        match update {
            Update::Spent { model, tokens } => self.record(model, tokens),
            Update::Usage { used, window } => self.show_window(WindowUse { used, size: window }),
            update => self.operations.frontend.show(Event::Turn { chat: &self.conversation.id, update }),
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.operations.frontend.ready()
    }

    fn caller(&self, call: Option<&ToolUse>) -> Box<dyn Caller> {
        let id = &self.conversation.id;
        let call = call.map(|call| call.id.clone());
        let activity = Some(Activity::Chat(id.clone()));
        Box::new(self.operations.caller_in(self.conversation, &format!("chat {id}"), call, activity))
    }
}
