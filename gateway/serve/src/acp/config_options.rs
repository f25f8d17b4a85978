//! The setting that an editor shows beside a chat: its model.

use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::wire::{ChatModels, ChooseChatModel, ModelChoice};

use super::AcpConnection;

const MODEL: &str = "model";

pub(super) fn of(models: &ChatModels) -> Vec<SessionConfigOption> {
    let Some(current) = &models.current else { return Vec::new() };
    let unlisted = Some(current).filter(|current| !models.choices.iter().any(|choice| id_of(choice) == id_of(current)));
    let option = |choice: &ModelChoice| SessionConfigSelectOption::new(id_of(choice), choice.to_string());
    let choices: Vec<_> = unlisted.into_iter().chain(&models.choices).map(option).collect();

    let select = SessionConfigOption::select(MODEL, "Model", id_of(current), choices);
    vec![select.category(SessionConfigOptionCategory::Model)]
}

/// What `/model` takes for it.
fn id_of(choice: &ModelChoice) -> String {
    choice.profile.clone().unwrap_or_else(|| choice.model.clone())
}

impl AcpConnection {
    /// A chat opens even if no model can be used. Its first turn says why.
    pub(super) async fn config_options(&self, chat: &str) -> Option<Vec<SessionConfigOption>> {
        if self.frontend.is_ours() {
            return None;
        }
        let models = self.operations.choose_chat_model(ChooseChatModel { chat: chat.into(), name: None }).await;
        models.ok().as_ref().map(of)
    }

    pub(super) async fn set_config_option(
        &self,
        request: SetSessionConfigOptionRequest,
    ) -> Result<SetSessionConfigOptionResponse> {
        let Some(name) = request.value.as_value_id().filter(|_| request.config_id.to_string() == MODEL) else {
            bail_usage!("the only option is `{MODEL}`, whose value is a profile or provider/model");
        };
        let choice = ChooseChatModel { chat: request.session_id.to_string(), name: Some(name.to_string()) };
        Ok(SetSessionConfigOptionResponse::new(of(&self.operations.choose_chat_model(choice).await?)))
    }
}
