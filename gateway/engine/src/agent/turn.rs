//! One turn: the model answers, its calls run, and it continues with their results until it is done.

use anyhow::{Result, anyhow};
use clotho_gateway_base::traces::SpanKind;
use clotho_gateway_core::{Grant, STARTUP_TIMEOUT, Session, SessionServer, diagnostics};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::ContextUse;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::compaction::compact;
use super::content::fit;
use super::instructions::system_prompt::SystemPrompt;
use super::provider::{Completion, ErrorKind, ModelClient, ModelRequest, Stop};
use super::tools::toolbox::Toolbox;
use super::transcript::{Answer, CANCELLED, estimate_tokens};
use super::turn_options::TurnOptions;
use super::{Chat, Entry, Model, Part, TurnObserver, TurnWarning, Update};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    Cancelled,
    OutOfSteps,
    OutOfTokens,
    Refused,
}

pub(crate) struct Turn<'a> {
    pub session: &'a Session,
    pub grant: &'a Grant,
    pub model: &'a Model,
    pub observer: &'a dyn TurnObserver,
    pub turn_options: &'a TurnOptions,
}

impl Turn<'_> {
    /// However it ends, it leaves the chat in a state that the next turn can continue from.
    pub(crate) async fn run(&self, chat: &mut Chat, message: Vec<Part>, cancel: &CancellationToken) -> Result<Ending> {
        let _busy = self.session.gateway.busy();
        let unsaved = Mutex::new(String::new());
        let span = self.begin_span();
        let outcome = cancel.run_until_cancelled(span.scope(self.take_steps(chat, message, &unsaved))).await;
        self.end_span(&span, outcome.as_ref());

        for id in chat.answer_open_calls(CANCELLED).await? {
            self.observer.show(Update::CallEnded { id: &id, is_error: true, text: CANCELLED, change: None });
        }

        let text = unsaved.into_inner();
        if !text.trim().is_empty() {
            chat.push(Entry::Assistant(Answer { text: text + " [cut off]", ..Answer::default() })).await?;
        }
        outcome.unwrap_or(Ok(Ending::Cancelled))
    }

    pub(crate) fn step_limit(&self) -> usize {
        self.turn_options.max_steps.unwrap_or(self.session.client.options.step_limit())
    }

    pub(crate) async fn compact(&self, chat: &mut Chat) -> Result<()> {
        let _busy = self.session.gateway.busy();
        let client = ModelClient::new(self.model).await?;
        let span = self.session.span(SpanKind::Internal, "compact");
        let outcome = span.scope(compact(self, chat, &client, self.model.window, 0)).await;
        span.finish_or_fail(outcome.is_ok());
        outcome.map(drop)
    }

    pub(crate) fn measure(&self, chat: &Chat) -> ContextUse {
        let system_prompt = run_blocking(|| SystemPrompt::new(self));
        let system_prompt = system_prompt.parts.into_iter().map(|(label, text)| (label, estimate_tokens(&text)));
        let tools = Toolbox::new(self).costs.into_iter().map(|(owner, tokens)| (format!("{owner} tools"), tokens));

        let (results, messages): (Vec<_>, Vec<_>) =
            chat.entries().iter().partition(|entry| matches!(entry, Entry::Result { .. }));
        let history = [("messages", messages), ("tool results", results)]
            .map(|(label, entries)| (label.into(), entries.into_iter().map(Entry::tokens).sum()));
        ContextUse {
            model: self.model.label(),
            window: self.model.window,
            parts: system_prompt.chain(tools).chain(history).collect(),
        }
    }

    async fn take_steps(&self, chat: &mut Chat, message: Vec<Part>, unsaved: &Mutex<String>) -> Result<Ending> {
        self.wait_for_servers().await?;
        let system_prompt = run_blocking(|| SystemPrompt::new(self));
        let toolbox = Toolbox::new(self);

        self.report_setup(chat, &system_prompt, &toolbox);

        chat.push(Entry::User { parts: self.fit("your message", message, self.model.max_message()) }).await?;

        let system = system_prompt.text(self.turn_options);
        let client = ModelClient::new(self.model).await?;
        let fixed_tokens = estimate_tokens(&system) + toolbox.costs.values().sum::<usize>();
        let estimate = |chat: &Chat| fixed_tokens + chat.entries().iter().map(Entry::tokens).sum::<usize>();

        // By how much the provider's last token count exceeded our estimate.
        let mut undercount = 0;
        for _ in 0..self.step_limit() {
            self.observer.ready().await;
            if estimate(chat) + undercount > self.model.window * 4 / 5 {
                self.compact_older_part(chat, &client).await?;
            }

            let Completion { answer, tokens, stop } = self.ask(chat, &client, &system, &toolbox, unsaved).await?;
            unsaved.lock().clear();

            // The arguments of a call that was cut short cannot be trusted.
            let answer = if stop == Stop::Done { answer } else { Answer { calls: Vec::new(), raw: None, ..answer } };
            let calls = answer.calls.clone();
            if !calls.is_empty() || !answer.text.trim().is_empty() {
                chat.push(Entry::Assistant(answer)).await?;
            } else if stop == Stop::Done {
                self.warn(TurnWarning::EmptyAnswer);
            }

            let counted = tokens.and_then(|tokens| usize::try_from(tokens.total).ok());
            undercount = counted.unwrap_or_default().saturating_sub(estimate(chat));
            let used = counted.unwrap_or_else(|| estimate(chat));
            self.observer.show(Update::Usage { used, window: self.model.window });

            match stop {
                Stop::Truncated => return Ok(Ending::OutOfTokens),
                Stop::Refused(reason) => {
                    if let Some(reason) = &reason {
                        self.warn(TurnWarning::Blocked(reason));
                    }
                    return Ok(Ending::Refused);
                }
                Stop::Done if calls.is_empty() => return Ok(Ending::Done),
                Stop::Done => {}
            }

            self.run_calls(chat, &toolbox, &calls).await?;
            if self.turn_options.submission.as_ref().is_some_and(|submission| submission.result().is_some()) {
                return Ok(Ending::Done);
            }
        }
        Ok(Ending::OutOfSteps)
    }

    /// Tells the observer which tools the model gets, and warns of any problems with the setup.
    fn report_setup(&self, chat: &Chat, system_prompt: &SystemPrompt, toolbox: &Toolbox<'_>) {
        let tools = toolbox.specs.iter().map(|spec| spec.name.clone()).collect();
        let lacked = diagnostics::unavailable_servers(self.session, self.grant);
        self.observer.show(Update::Offered { tools, lacked });

        for problem in &diagnostics::server_problems(self.session, self.grant) {
            self.warn(TurnWarning::Unavailable { problem, style: self.session.client.command_style });
        }
        for warning in &system_prompt.warnings {
            self.warn(TurnWarning::Setup(warning));
        }
        if toolbox.searched > 0 && chat.entries().is_empty() {
            self.warn(TurnWarning::TooManyTools(toolbox.searched));
        }
    }

    async fn wait_for_servers(&self) -> Result<()> {
        let caller = self.observer.caller(None);
        let is_granted = |server: &SessionServer| server.may_be_granted(self.grant);
        self.session.wait_for_startup(STARTUP_TIMEOUT, is_granted, |names| caller.waiting_for(names)).await;

        let required = self.session.wait_for_required(self.grant, &*caller).await;
        required.map_err(|problem| anyhow!("{problem}, so the turn was not started"))
    }

    async fn ask(
        &self,
        chat: &mut Chat,
        client: &ModelClient<'_>,
        system: &str,
        toolbox: &Toolbox<'_>,
        unsaved: &Mutex<String>,
    ) -> Result<Completion> {
        let show = |update: Update| {
            if let Update::Text(text) = update {
                unsaved.lock().push_str(text);
            }
            self.observer.show(update);
        };

        let tools = &toolbox.specs;
        match client.ask(ModelRequest { system, entries: chat.entries(), tools }, &show).await {
            Err(error) if error.kind == ErrorKind::TooLong => {
                // The window is smaller than the profile says, so as little as possible is kept.
                let chat_tokens: usize = chat.entries().iter().map(Entry::tokens).sum();
                if !compact(self, chat, client, chat_tokens.max(1000), 0).await? {
                    return Err(error.into());
                }
                self.warn(TurnWarning::SummarisedAll);
                Ok(client.ask(ModelRequest { system, entries: chat.entries(), tools }, &show).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    async fn compact_older_part(&self, chat: &mut Chat, client: &ModelClient<'_>) -> Result<()> {
        if compact(self, chat, client, self.model.window, self.model.window / 4).await? {
            self.warn(TurnWarning::SummarisedOlderPart);
        }
        Ok(())
    }

    /// Truncates parts that exceed the budget, with a warning.
    pub(super) fn fit(&self, what: &str, parts: Vec<Part>, budget: usize) -> Vec<Part> {
        let (parts, note) = fit(parts, budget, self.session.gateway.home.as_ref());
        if let Some(note) = note {
            self.warn(TurnWarning::Truncated { what, how: &note });
        }
        parts
    }

    fn warn(&self, warning: TurnWarning) {
        self.observer.show(Update::Warning(warning));
    }
}
