//! One turn: the model answers, its calls run, and it goes on with their results until it is done.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::{Call, FLOW_TOOL, Found, Grant, STARTUP_TIMEOUT, Session, Tool};
use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::wire::{ContextUse, Tokens};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::compaction::compact;
use super::content::{Page, blank_secrets, fit, parts_of_result};
use super::provider::{Completion, ErrorKind, ModelClient, Question};
use super::system_prompt::SystemPrompt;
use super::toolbox::Toolbox;
use super::transcript::{Answer, estimate_tokens};
use super::turn_options::TurnOptions;
use super::{Chat, Entry, Model, Part, ToolUse, text_of};
use crate::pipeline::Pipeline;

const MAX_STEPS: usize = 50;
const MAX_PARALLEL_CALLS: usize = 8;
const MAX_RESULT_BYTES: usize = 50_000;
/// Later calls may depend on what these do, so each runs alone and in its place.
const RUNS_ALONE: [&str; 4] = ["bash", "edit", "write", FLOW_TOOL];
const BLANKED: &str = "[Each [secret] above stands for a credential. Edit around it, and never write it into a file.]";

/// Whoever watches a turn.
pub trait TurnObserver: Send + Sync {
    fn show(&self, update: Update);

    /// The caller that one of the model's calls reports to; with `None`, the turn itself.
    fn caller(&self, call: Option<&ToolUse>) -> Box<dyn Caller>;
}

pub enum Update<'a> {
    Offered { tools: Vec<String>, lacked: Vec<String> },
    Text(&'a str),
    Thought(&'a str),
    Warning(&'a str),
    CallBegan { id: &'a str, tool: &'a str, arguments: &'a Json },
    CallEnded { id: &'a str, is_error: bool, text: &'a str },
    Usage { used: usize, window: usize, spent: Tokens },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    Cancelled,
    OutOfSteps,
    OutOfTokens,
    Refused,
}

pub struct Turn<'a> {
    pub session: &'a Session,
    pub grant: &'a Grant,
    pub model: &'a Model,
    pub observer: &'a dyn TurnObserver,
    pub turn_options: &'a TurnOptions,
}

impl Turn<'_> {
    /// However it ends, it leaves a chat that the next turn can go on with.
    pub async fn run(&self, chat: &mut Chat, message: Vec<Part>, cancel: &CancellationToken) -> Result<Ending> {
        let _busy = self.session.gateway.busy();
        let unsaved = Mutex::new(String::new());
        let outcome = cancel.run_until_cancelled(self.take_steps(chat, message, &unsaved)).await;
        let why = "The call was cancelled before it returned.";
        for id in chat.answer_open_calls(why).await? {
            self.observer.show(Update::CallEnded { id: &id, is_error: true, text: why });
        }
        let text = unsaved.into_inner();
        if !text.trim().is_empty() {
            chat.push(Entry::Assistant(Answer { text: text + " [cut off]", ..Answer::default() })).await?;
        }
        outcome.unwrap_or(Ok(Ending::Cancelled))
    }

    pub async fn compact(&self, chat: &mut Chat) -> Result<()> {
        let _busy = self.session.gateway.busy();
        compact(chat, &ModelClient::new(self.model).await?, self.model.window, 0).await.map(drop)
    }

    pub fn measure(&self, chat: &Chat) -> ContextUse {
        let system_prompt = SystemPrompt::new(self.session, self.grant)
            .parts
            .into_iter()
            .map(|(label, text)| (label, estimate_tokens(&text)));
        let tools = Toolbox::new(self).costs.into_iter().map(|(owner, tokens)| (format!("{owner} tools"), tokens));
        let (results, messages): (Vec<_>, Vec<_>) =
            chat.entries().iter().partition(|entry| matches!(entry, Entry::Result { .. }));
        let said = [("messages", messages), ("tool results", results)]
            .map(|(label, entries)| (label.into(), entries.into_iter().map(Entry::tokens).sum()));
        ContextUse {
            model: self.model.label(),
            window: self.model.window,
            parts: system_prompt.chain(tools).chain(said).collect(),
        }
    }

    async fn take_steps(&self, chat: &mut Chat, message: Vec<Part>, unsaved: &Mutex<String>) -> Result<Ending> {
        self.await_servers().await?;
        let (system_prompt, toolbox) = (SystemPrompt::new(self.session, self.grant), Toolbox::new(self));
        let tools = toolbox.specs.iter().map(|spec| spec.name.clone()).collect();
        self.observer.show(Update::Offered { tools, lacked: self.session.missing(self.grant) });
        system_prompt.warnings.iter().for_each(|warning| self.observer.show(Update::Warning(warning)));
        if toolbox.searched > 0 && chat.entries().is_empty() {
            self.observer.show(Update::Warning(&format!(
                "{} tools are too many to list for this model, so it searches them",
                toolbox.searched
            )));
        }
        // Two bytes to a token of the window is about half of it.
        chat.push(Entry::User { parts: self.fit("your message", message, self.model.window * 2) }).await?;

        let (system, client) = (system_prompt.text(self.turn_options), ModelClient::new(self.model).await?);
        let fixed_tokens = estimate_tokens(&system) + toolbox.costs.values().sum::<usize>();
        let estimate = |chat: &Chat| fixed_tokens + chat.entries().iter().map(Entry::tokens).sum::<usize>();
        // By how much the provider's last count passed our estimate.
        let mut undercount = 0;
        for _ in 0..self.turn_options.max_steps.unwrap_or(MAX_STEPS) {
            if estimate(chat) + undercount > self.model.window * 4 / 5 {
                self.make_room(chat, &client).await?;
            }
            let Completion { answer, tokens, is_cut_short, is_refused } =
                self.ask(chat, &client, &system, &toolbox, unsaved).await?;
            unsaved.lock().clear();
            // The arguments of a call that was cut short cannot be trusted.
            let answer = if is_cut_short { Answer { calls: Vec::new(), native: None, ..answer } } else { answer };
            let calls = answer.calls.clone();
            if !calls.is_empty() || !answer.text.trim().is_empty() {
                chat.push(Entry::Assistant(answer)).await?;
            } else if !is_cut_short && !is_refused {
                self.observer.show(Update::Warning("the model gave an empty answer"));
            }
            let counted = tokens.and_then(|tokens| usize::try_from(tokens.total).ok());
            undercount = counted.unwrap_or_default().saturating_sub(estimate(chat));
            let (used, spent) = (counted.unwrap_or_else(|| estimate(chat)), tokens.unwrap_or_default());
            self.observer.show(Update::Usage { used, window: self.model.window, spent });
            match (is_cut_short, is_refused) {
                (true, _) => return Ok(Ending::OutOfTokens),
                (_, true) => return Ok(Ending::Refused),
                _ if calls.is_empty() => return Ok(Ending::Done),
                _ => self.run_calls(chat, &toolbox, &calls).await?,
            }
            if self.turn_options.submission.as_ref().is_some_and(|submission| submission.result().is_some()) {
                return Ok(Ending::Done);
            }
        }
        Ok(Ending::OutOfSteps)
    }

    async fn await_servers(&self) -> Result<()> {
        let caller = self.observer.caller(None);
        let is_granted = |name: &str, prefix: &str| self.grant.may_cover_server(name, prefix);
        self.session
            .wait_for_startup(
                STARTUP_TIMEOUT,
                |member| is_granted(&member.name, member.prefix()),
                |names| caller.waiting_for(names),
            )
            .await;
        self.session
            .await_required(self.grant, &*caller)
            .await
            .map_err(|problem| anyhow!("{problem}, so the turn was not started"))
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
        match client.ask(Question { system, entries: chat.entries(), tools }, &show).await {
            Err(error) if error.kind == ErrorKind::TooLong => {
                // The window is smaller than the profile says, so as little as possible is kept.
                if !compact(chat, client, chat.entries().iter().map(Entry::tokens).sum::<usize>().max(1000), 0).await? {
                    return Err(error.into());
                }
                self.observer.show(Update::Warning("the chat was too long for the model, so it was summarised"));
                Ok(client.ask(Question { system, entries: chat.entries(), tools }, &show).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    async fn make_room(&self, chat: &mut Chat, client: &ModelClient<'_>) -> Result<()> {
        if compact(chat, client, self.model.window, self.model.window / 4).await? {
            self.observer
                .show(Update::Warning("the chat was near the model's limit, so its older part was summarised"));
        }
        Ok(())
    }

    async fn run_calls(&self, chat: &mut Chat, toolbox: &Toolbox<'_>, calls: &[ToolUse]) -> Result<()> {
        let runs_alone = |call: &ToolUse| RUNS_ALONE.contains(&call.name.as_str());
        let batches: Vec<_> = calls.chunk_by(|a, b| !runs_alone(a) && !runs_alone(b)).collect();
        for batch in batches {
            let running: Vec<_> = batch.iter().map(|call| self.run_call(call, toolbox)).collect();
            let mut results = futures::stream::iter(running).buffer_unordered(MAX_PARALLEL_CALLS);
            while let Some(result) = results.next().await {
                chat.push(result).await?;
            }
        }
        Ok(())
    }

    async fn run_call(&self, call: &ToolUse, toolbox: &Toolbox<'_>) -> Entry {
        let id = call.id.as_str();
        let (mut parts, is_error) = match toolbox.resolve(call) {
            Found::Answer(_) if call.name == FLOW_TOOL && toolbox.offers(FLOW_TOOL) => {
                let arguments = &Json::of(&call.arguments);
                self.observer.show(Update::CallBegan { id, tool: FLOW_TOOL, arguments });
                self.run_pipeline(call, arguments).await
            }
            Found::Answer(output) => {
                self.observer.show(Update::CallBegan { id, tool: &call.name, arguments: &Json::of(&call.arguments) });
                (parts_of_result(&output.0), Reply::of(output.0).is_error)
            }
            Found::Call(tool, arguments) => {
                self.observer.show(Update::CallBegan { id, tool: &tool.identity.exposed, arguments: &arguments });
                self.call_tool(call, &tool, arguments).await
            }
        };
        let had_secrets = blank_secrets(&mut parts, self.session);
        let mut parts = self.fit(&format!("the result of {}", call.name), parts, self.result_budget());
        parts.extend(had_secrets.then(|| Part::text(BLANKED)));
        self.observer.show(Update::CallEnded { id, is_error, text: &text_of(&parts) });
        Entry::Result { id: id.into(), parts, is_error }
    }

    async fn call_tool(&self, call: &ToolUse, tool: &Arc<Tool>, mut arguments: Json) -> (Vec<Part>, bool) {
        let page = (tool.identity.qualified == "read").then(|| Page::bound(&mut arguments));
        let caller = self.observer.caller(Some(call));
        // Named by server and tool, since an exposed name can pass to another tool during a turn.
        let reply = match self
            .session
            .call(Call {
                tool: &tool.identity.dotted,
                arguments,
                caller: &*caller,
                grant: self.grant,
                passthrough: Default::default(),
            })
            .await
        {
            Ok(reply) => reply,
            Err(error) => return (vec![Part::text(error.to_string())], true),
        };
        let mut parts = parts_of_result(&reply.json);
        for part in &mut parts {
            let Part::Text { text } = part else { continue };
            match (tool.server(), page.as_ref().filter(|_| !reply.is_error)) {
                (Some(server), _) => *text = server.redactor.apply(text),
                (None, Some(page)) => *text = page.number(text, self.result_budget()),
                (None, None) => {}
            }
        }
        (parts, reply.is_error)
    }

    async fn run_pipeline(&self, call: &ToolUse, arguments: &Json) -> (Vec<Part>, bool) {
        let caller = &*self.observer.caller(Some(call));
        let output = Pipeline { session: self.session, grant: self.grant, caller }.handle(FLOW_TOOL, arguments).await;
        let reply = Reply::of(output.map_or(Json::NULL, |output| output.0));
        (vec![Part::text(self.session.redact(&reply.text().unwrap_or_default()))], reply.is_error)
    }

    /// One byte to a token of the window is about a quarter of it.
    fn result_budget(&self) -> usize {
        MAX_RESULT_BYTES.min(self.model.window)
    }

    fn fit(&self, what: &str, parts: Vec<Part>, budget: usize) -> Vec<Part> {
        let (parts, note) = fit(parts, budget, self.session.gateway.home.as_ref());
        note.into_iter().for_each(|note| self.observer.show(Update::Warning(&format!("{what} was {note}"))));
        parts
    }
}
