//! Operations on chats.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use clotho_gateway_base::caller::CallerId;
use clotho_gateway_base::journal;
use clotho_gateway_core::{ApprovalMode, Client, Grant, Session, prompts_and_resources};
use clotho_shared::blocking::{run_blocking, spawn_blocking};
use clotho_shared::config::Config;
use clotho_shared::json::Json;
use clotho_shared::wire::{ContextUse, Origin, PromptInfo};
use clotho_shared::{UsageError, bail_usage};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::chat_observer::ChatObserver;
use super::conversation::Conversation;
use super::{Event, Operations};
use crate::agent::{
    Chat, Ending, Entry, SavedChat, Turn, TurnObserver, TurnOptions, TurnWarning, Update, read_message, text_of,
    typed_text,
};

const MAX_OPEN_CHATS: usize = 1024;
static GRANT: LazyLock<Grant> = LazyLock::new(|| Grant::all(ApprovalMode::AskUser));

/// Where a chat works.
pub struct ChatPlace {
    pub folder: PathBuf,
    /// Servers that the client brings for this chat alone.
    pub config: Config,
}

/// A turn that has been asked for. It can be cancelled from then on, even before it begins.
pub struct PendingTurn {
    conversation: Arc<Conversation>,
    cancel: CancellationToken,
}

impl PendingTurn {
    pub fn chat(&self) -> &str {
        &self.conversation.id
    }

    /// For a command that takes the turn's place. Returns `None` if it was cancelled.
    pub async fn run_instead<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.cancel.run_until_cancelled(work).await
    }
}

impl Operations {
    /// Returns the chat's id.
    pub async fn new_chat(&self, place: ChatPlace) -> Result<String> {
        let id = journal::new_id();
        self.open_chat(&id, place).await?;
        Ok(id)
    }

    /// Opens a chat for turns. Its file is read only when one is taken.
    pub async fn open_chat(&self, id: &str, place: ChatPlace) -> Result<()> {
        let ChatPlace { folder, config } = place;
        if !folder.is_absolute() || !run_blocking(|| folder.is_dir()) {
            bail_usage!("the session's cwd, {}, must be the full path of a folder", folder.display());
        }

        // Loading it again must not end its background commands, or forget what can be undone.
        let is_same_place = |open: &Client| open.folder == folder && open.own_config.servers == config.servers;
        if self.conversation(id).is_ok_and(|open| is_same_place(&open.session.client)) {
            return Ok(());
        }
        self.cancel_turns(id);

        let session = if folder == self.client.folder && config.servers.is_empty() {
            self.session().await?.clone()
        } else {
            let client = Client { id: CallerId::unique(), folder, own_config: config, ..self.client.clone() };
            Session::open(&self.gateway, client).await?
        };
        let conversation = Conversation::new(id.into(), session);
        conversation.state.lock().was_saved = self.is_chat_saved(id)?;

        let mut chats = self.chats.lock();
        let has_room = chats.len() < MAX_OPEN_CHATS || chats.contains_key(id);
        ensure!(has_room, "this client has reached the limit of {MAX_OPEN_CHATS} open chats; close one first");
        chats.insert(id.into(), conversation);
        Ok(())
    }

    /// Shows everything that was said in a saved chat, holding only a few entries at a time.
    pub async fn show_history(&self, chat: &str) -> Result<()> {
        let home = self.home()?;
        let id = chat.to_owned();
        let (sender, mut entries) = mpsc::channel(4);
        let reading = spawn_blocking(move || {
            for entry in SavedChat::require(&home, &id)?.history()? {
                sender.blocking_send(entry?)?;
            }
            anyhow::Ok(())
        });

        while let Some(entry) = entries.recv().await {
            self.show_entry(chat, &entry);
            self.frontend.ready().await;
        }
        reading.await?
    }

    pub fn queue_turn(&self, chat: &str) -> Result<PendingTurn> {
        let conversation = self.conversation(chat)?;
        let cancel = conversation.cancel.lock().clone();
        Ok(PendingTurn { conversation, cancel })
    }

    pub fn cancel_turns(&self, chat: &str) {
        if let Ok(conversation) = self.conversation(chat) {
            std::mem::take(&mut *conversation.cancel.lock()).cancel();
        }
    }

    /// `blocks` are the user's message, as MCP content blocks.
    pub async fn take_turn(self: &Arc<Self>, pending: PendingTurn, blocks: &[Value], origin: Origin) -> Result<Ending> {
        let PendingTurn { conversation, cancel } = pending;
        let session = &*conversation.session;
        self.gateway.refresh(false).await;
        conversation.begin_turn();

        conversation.state.lock().last_turn = None;
        let chat_model = run_blocking(|| self.model_of(&conversation))?;
        let model = &chat_model.model;
        let observer = ChatObserver::new(self, &conversation, &chat_model);
        if let Some(warning) = &chat_model.warning {
            observer.warn(warning);
        }

        let message = cancel.run_until_cancelled(read_message(session, &GRANT, &observer, blocks, origin)).await;
        let message = message.transpose()?.unwrap_or_default();

        let mut chat = self.lock_chat(&conversation).await?;
        if let Some(warning) = chat.warning() {
            observer.warn(warning);
        }
        // The message is stored even if no answer comes, and must not go to another service when the chat is resumed.
        if run_blocking(|| chat_model.changes_address(session, &conversation.id)) {
            run_blocking(|| chat_model.save())?;
        }
        // Not before the lock, or a message that is refused would split the changes of the turn that holds it.
        conversation.undo.begin_turn();

        let turn_options = &TurnOptions { chat_tools: Some(conversation.chat_tools()), ..TurnOptions::default() };
        let turn = Turn { session, grant: &GRANT, model, observer: &observer, turn_options };
        let ending = turn.run(&mut chat, message, &cancel).await;
        conversation.state.lock().was_saved = chat.is_saved();
        let ending = ending?;

        if ending == Ending::OutOfSteps {
            observer.show(Update::Warning(TurnWarning::OutOfSteps(&self.client.options.step_limit_message())));
        }

        Ok(ending)
    }

    /// The servers' prompts that can be used in a chat. With `wait`, servers that are starting get a few seconds.
    pub async fn list_prompts(&self, chat: &str, wait: bool) -> Result<Vec<PromptInfo>> {
        let session = self.conversation(chat)?.session.clone();
        if wait {
            self.wait_for_servers(&session).await;
        }
        Ok(prompts_and_resources::list(&session).prompts)
    }

    pub async fn measure_context(self: &Arc<Self>, chat: &str, compact_first: bool) -> Result<ContextUse> {
        let conversation = self.conversation(chat)?;
        let session = &*conversation.session;
        self.wait_for_servers(session).await;

        let chat_model = run_blocking(|| self.model_of(&conversation))?;
        let model = &chat_model.model;
        let observer = ChatObserver::new(self, &conversation, &chat_model);
        let mut chat = self.lock_chat(&conversation).await?;
        let turn_options = &TurnOptions { chat_tools: Some(conversation.chat_tools()), ..TurnOptions::default() };
        let turn = Turn { session, grant: &GRANT, model, observer: &observer, turn_options };
        if compact_first {
            conversation.state.lock().last_turn = None;
            turn.compact(&mut chat).await?;
        }
        Ok(turn.measure(&chat))
    }

    /// Cancels its turns and ends its background commands. It stays saved.
    pub fn close_chat(&self, id: &str) {
        self.cancel_turns(id);
        self.chats.lock().remove(id);
        self.reports.lock().forget_chat(id);
    }

    /// Opens the chat's file for a turn. A chat that was deleted does not start again without its history.
    pub(super) async fn lock_chat(&self, conversation: &Conversation) -> Result<Chat> {
        let folder = &conversation.session.client.folder;
        let chat = Chat::open(self.gateway.home.as_ref(), &conversation.id, folder).await?;
        ensure!(
            chat.is_saved() || !conversation.state.lock().was_saved,
            "this chat was deleted; /clear starts a new one"
        );
        Ok(chat)
    }

    pub(super) fn conversation(&self, id: &str) -> Result<Arc<Conversation>> {
        let unknown = || UsageError(format!("there is no session {id}; open one with session/new or session/load"));
        Ok(self.chats.lock().get(id).cloned().ok_or_else(unknown)?)
    }

    fn show_entry(&self, chat: &str, entry: &Entry) {
        let show = |update: Update| self.frontend.show(Event::Turn { chat, update });
        match entry {
            Entry::User { parts } => self.frontend.show(Event::UserMessage { chat, text: &typed_text(parts) }),
            Entry::Assistant(answer) => {
                show(Update::Text(&answer.text));
                for call in &answer.calls {
                    let arguments = &Json::of(&call.arguments);
                    show(Update::CallBegan { id: &call.id, tool: &call.name, arguments, parent: None });
                }
            }
            Entry::Result { id, parts, is_error } => {
                show(Update::CallEnded { id, is_error: *is_error, text: &text_of(parts), change: None });
            }
            Entry::Summary { .. } => {}
        }
    }
}
