//! Which problems a client has shown its user, in each of its chats.

use std::collections::HashMap;

use anyhow::Result;
use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_core::ServerProblem;
use clotho_gateway_upstream::Event;
use clotho_shared::wire::{Done, MarkShown};

use super::Operations;
use crate::agent::{Reported, TurnWarning, Update};

#[derive(Default)]
pub(super) struct Reports {
    /// Only the REPL does.
    shows_events: bool,
    /// What the REPL has shown before its first turn.
    before_chats: Reported,
    by_chat: HashMap<String, Reported>,
}

impl Reports {
    /// Whether an update of a turn says anything new.
    pub(super) fn should_show(&mut self, chat: &str, update: &Update) -> bool {
        match update {
            Update::Offered { .. } => self.of_chat(chat).begin_turn(),
            Update::Warning(warning) => return self.of_chat(chat).add(warning),
            _ => {}
        }
        true
    }

    pub(super) fn note_event(&mut self, event: &Event) {
        match event {
            Event::ServerBack { server, .. } => self.all().for_each(|reported| reported.forget_server(server)),
            _ if !self.shows_events => {}
            Event::ServerLost { server, error } | Event::NeedsLogin { server, error } => {
                self.note_server(&ServerProblem::Down { server: server.clone(), error: Some(error.clone()) });
            }
            Event::ConfigProblem(problem) => self.note(&TurnWarning::Setup(problem)),
            Event::ToolsChanged { .. } | Event::JobFailed { .. } => {}
        }
    }

    pub(super) fn forget_chat(&mut self, chat: &str) {
        self.by_chat.remove(chat);
    }

    fn note_server(&mut self, problem: &ServerProblem) {
        self.note(&TurnWarning::Unavailable { problem, style: CommandStyle::Repl });
    }

    fn note(&mut self, warning: &TurnWarning) {
        for reported in self.all() {
            reported.add(warning);
        }
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Reported> {
        let before_chats = self.by_chat.is_empty().then_some(&mut self.before_chats);
        self.by_chat.values_mut().chain(before_chats)
    }

    fn of_chat(&mut self, chat: &str) -> &mut Reported {
        self.by_chat.entry(chat.into()).or_insert_with(|| std::mem::take(&mut self.before_chats))
    }
}

impl Operations {
    pub async fn mark_shown(&self, shown: MarkShown) -> Result<Done> {
        let servers = self.session().await?.servers();
        let mut reports = self.reports.lock();
        reports.shows_events = true;
        for server in servers.iter().filter(|server| shown.servers.contains(&server.name)) {
            if let Some(problem) = server.problem() {
                reports.note_server(&problem);
            }
        }
        for warning in &shown.warnings {
            reports.note(&TurnWarning::Setup(warning));
        }
        Ok(Done {})
    }
}
