//! Running the calls that a model makes, and turning their results into what it is sent.

use std::sync::Arc;

use anyhow::{Context, Result};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, CallError, Output, SearchTools, meta_tools};
use clotho_gateway_upstream::Reply;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use futures::StreamExt;
use futures::future::BoxFuture;

use super::page::Page;
use super::toolbox::{Action, ChatAction, Resolved, Toolbox};
use super::watcher::{TurnWatcher, WatchedCaller};
use crate::agent::content::{REDACTED, parts_of_result, redact_secrets};
use crate::agent::spans::end_call_span;
use crate::agent::{Chat, Entry, Part, Persona, ToolUse, Turn, Update, text_of};
use crate::code;
use crate::pipeline::Pipeline;

const MAX_PARALLEL_CALLS: usize = 8;
const MAX_RESULT_BYTES: usize = 50_000;
/// Later calls may depend on what these do, so each runs alone and in its place.
const RUNS_ALONE: [&str; 5] = ["bash", "edit", "write", meta_tools::PIPELINE, meta_tools::BASH_STOP];

impl Turn<'_> {
    pub(in crate::agent) async fn run_calls(
        &self,
        chat: &mut Chat,
        toolbox: &Toolbox<'_>,
        calls: &[ToolUse],
    ) -> Result<()> {
        let runs_alone = |call: &ToolUse| RUNS_ALONE.contains(&call.name.as_str()) || toolbox.is_script(&call.name);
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
        let written = Json::of(&call.arguments);
        let Resolved { mut action, is_meta_tool } = toolbox.resolve(call);
        let (tool, arguments) = match &action {
            Action::Call(tool, arguments) => (&tool.identity.exposed, arguments),
            _ => (&call.name, &written),
        };
        self.observer.show(Update::CallBegan { id, tool, arguments, parent: None });
        let page = match &mut action {
            Action::Call(tool, arguments) if tool.identity.qualified == "read" => Some(Page::bound(arguments)),
            _ => None,
        };

        let watcher = self.turn_options.chat_tools.as_ref().map(|tools| TurnWatcher::new(tools.undo.clone()));
        let caller = self.caller_of(call, watcher.clone());
        let mut work = Box::pin(self.perform(id, &caller, &action, &written)) as BoxFuture<_>;
        if is_meta_tool {
            work = Box::pin(door::send(self.access(&*caller), Request::meta_tool(&call.name, written.clone(), work)));
        }
        let span = self.begin_call_span(call);
        let work = span.scope(work);
        let show_output = |text: &str| {
            self.observer.show(Update::CallOutput { id, text: &self.session.redactor().apply(text) });
        };
        let outcome = match &watcher {
            Some(watcher) => watcher.follow(work, show_output).await,
            None => work.await,
        };
        end_call_span(span, outcome.as_ref().is_ok_and(|reply| !reply.is_error));

        let (mut parts, is_error) = match outcome {
            Ok(reply) => (self.parts_of(&reply, &action, page.as_ref()), reply.is_error),
            Err(error) => {
                if error.may_have_run() {
                    self.observer.show(Update::OutcomeUnknown);
                }
                (vec![Part::text(error.to_string())], true)
            }
        };
        let had_secrets = redact_secrets(&mut parts, self.session);
        let mut parts = self.fit(&format!("the result of {}", call.name), parts, self.result_budget());
        let change = watcher.and_then(|watcher| watcher.take_change());
        self.observer.show(Update::CallEnded { id, is_error, text: &text_of(&parts), change: change.as_ref() });
        if had_secrets {
            parts.push(Part::text(REDACTED));
        }
        Entry::Result { id: id.into(), parts, is_error }
    }

    fn caller_of(&self, call: &ToolUse, watcher: Option<Arc<TurnWatcher>>) -> Arc<dyn Caller> {
        let caller = self.observer.caller(Some(call));
        match watcher {
            Some(watcher) => Arc::new(WatchedCaller { caller, watcher }),
            None => caller.into(),
        }
    }

    fn access<'a>(&'a self, caller: &'a dyn Caller) -> Access<'a> {
        Access { session: self.session, grant: self.grant, caller }
    }

    async fn perform(
        &self,
        id: &str,
        caller: &Arc<dyn Caller>,
        action: &Action,
        written: &Json,
    ) -> Result<Reply, CallError> {
        let access = self.access(&**caller);
        match action {
            Action::Answer(output) => Ok(Reply::of(output.0.clone())),
            Action::Unknown(unknown) => Ok(unknown.reject(access)),
            // By its id, since an exposed name can pass to another tool during a turn.
            Action::Call(tool, arguments) => door::send(access, Request::tool(&tool.id(), arguments.clone())).await,
            Action::Search => Ok(SearchTools::search(access, written).await.into()),
            Action::Pipeline | Action::Code => {
                let (output, is_unknown) = match action {
                    Action::Code => code::run_as_tool(access, written).await,
                    _ => Pipeline::new(access).run_as_tool(written).await,
                };
                if is_unknown {
                    self.observer.show(Update::OutcomeUnknown);
                }
                Ok(output.into())
            }
            Action::LoadSkill => {
                let persona = self.turn_options.persona.as_ref();
                let load = |persona: &Persona| persona.load_skill(written.to_value_lossy(), self.result_budget());
                Ok(run_blocking(|| persona.map_or_else(|| Output::failure("there are no skills"), load)).into())
            }
            Action::Chat(action) => {
                let output = self.perform_in_chat(id, caller, *action, written).await;
                Ok(output.unwrap_or_else(|error| Output::failure(format!("{error:#}"))).into())
            }
        }
    }

    async fn perform_in_chat(
        &self,
        id: &str,
        caller: &Arc<dyn Caller>,
        action: ChatAction,
        arguments: &Json,
    ) -> Result<Output> {
        let tools = self.turn_options.chat_tools.as_ref().context("this tool works only in a chat")?;
        match action {
            ChatAction::StartCommand => {
                tools
                    .background
                    .start(tools.session.clone(), self.grant.clone(), caller.clone(), arguments.clone())
                    .await
            }
            ChatAction::ReadCommand => tools.background.read(arguments).await,
            ChatAction::StopCommand => tools.background.stop(arguments).await,
            ChatAction::RunSubAgent => self.run_sub_agent(tools, id, arguments).await,
        }
    }

    fn parts_of(&self, reply: &Reply, action: &Action, page: Option<&Page>) -> Vec<Part> {
        let server = match action {
            Action::Pipeline => return vec![Part::text(self.session.redact(&reply.text().unwrap_or_default()))],
            Action::Call(tool, _) => self.session.server_of(tool),
            _ => None,
        };
        let mut parts = parts_of_result(&reply.json);
        for part in &mut parts {
            let Part::Text { text } = part else { continue };
            if let Some(server) = &server {
                *text = server.redactor.apply(text);
            } else if matches!(action, Action::Code) {
                *text = self.session.redact(text);
            } else if let Some(page) = page.filter(|_| !reply.is_error) {
                *text = page.number(text, self.result_budget());
            }
        }
        parts
    }

    /// One byte to a token of the window is about a quarter of it.
    fn result_budget(&self) -> usize {
        MAX_RESULT_BYTES.min(self.model.window)
    }
}
