//! Operations on the model that a chat uses.

use anyhow::Result;
use clotho_shared::blocking::run_blocking;
use clotho_shared::profiles::Profiles;
use clotho_shared::wire::{ChatModels, ChooseChatModel, ChooseModel, ChosenModel, SessionOptions};

use super::Operations;
use super::conversation::Conversation;
use crate::agent::{ChatModel, Model};

impl Operations {
    /// The model of this client's new chats and runs. A profile that is given holds for its open chats too.
    pub async fn choose_model(&self, request: ChooseModel) -> Result<ChosenModel> {
        let mut options = self.model_options.lock().clone();
        let is_switch = request.profile.is_some();
        if is_switch {
            options.profile = request.profile;
            options.model = None;
        }
        let session = self.session().await?;
        let model = run_blocking(|| Model::choose(session, &options))?;

        if is_switch {
            *self.model_options.lock() = options;
            for conversation in self.chats.lock().values() {
                conversation.state.lock().has_chosen_model = false;
            }
        }
        Ok(ChosenModel { model: model.as_ref().map(Model::label) })
    }

    /// A switch holds from the next turn on. If the model cannot be used, it fails and changes nothing.
    pub async fn choose_chat_model(&self, request: ChooseChatModel) -> Result<ChatModels> {
        let conversation = self.conversation(&request.chat)?;
        let session = &*conversation.session;
        let home = self.home()?;
        self.gateway.refresh(false).await;

        run_blocking(|| {
            let profiles = Profiles::load(&home.profiles())?;
            if let Some(name) = &request.name {
                let flags = ChatModel::flags_for(name, &profiles, self.flags_in(&conversation))?;
                ChatModel::resolve(session, &conversation.id, &flags)?.save()?;
                conversation.state.lock().has_chosen_model = true;
            }

            let (current, problem) = match self.model_of(&conversation) {
                Ok(model) => (Some(model.choice()), model.warning),
                Err(error) => (None, Some(format!("{error:#}"))),
            };
            let options = self.model_options.lock().clone();
            let default = Model::choose(session, &options).ok().flatten().as_ref().map(Model::label);
            let is_default = default.as_ref() == current.as_ref().map(|current| &current.model);
            Ok(ChatModels { current, problem, is_default, choices: ChatModel::choices(&profiles) })
        })
    }

    /// This blocks.
    pub(super) fn model_of(&self, conversation: &Conversation) -> Result<ChatModel> {
        ChatModel::resolve(&conversation.session, &conversation.id, &self.flags_in(conversation))
    }

    /// The client's flags, without those that a later `/model` has replaced.
    fn flags_in(&self, conversation: &Conversation) -> SessionOptions {
        let flags = self.model_options.lock().clone();
        if conversation.state.lock().has_chosen_model {
            return SessionOptions { profile: None, model: None, ..flags };
        }
        flags
    }
}
