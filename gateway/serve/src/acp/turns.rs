//! `session/prompt`, and cancelling it.

use agent_client_protocol_schema::v1::*;
use anyhow::Result;
use clotho_gateway_engine::Ending;
use clotho_gateway_engine::ops::PendingTurn;
use clotho_shared::json::Json;
use clotho_shared::wire::{GetTurnUsage, ORIGIN, Origin};
use serde_json::{Value, json};

use super::{AcpConnection, commands};
use clotho_gateway_engine::requests::{decode, encode};

pub(super) struct QueuedPrompt {
    turn: PendingTurn,
    blocks: Vec<Value>,
    origin: Origin,
}

impl AcpConnection {
    pub(super) fn queue_turn(&self, params: &Json) -> Result<QueuedPrompt> {
        let request: PromptRequest = decode(params)?;
        let turn = self.operations.queue_turn(&request.session_id.to_string())?;
        let origin = match request.meta.as_ref().and_then(|meta| meta.get(ORIGIN)) {
            Some(origin) => decode(&Json::of(origin))?,
            // An older client of ours does not say.
            None if self.frontend.is_ours() => Origin::Script,
            None => Origin::Typed,
        };
        // ACP's content blocks are MCP's.
        Ok(QueuedPrompt { turn, blocks: request.prompt.iter().map(|block| json!(block)).collect(), origin })
    }

    pub(super) async fn prompt(&self, prompt: QueuedPrompt) -> Result<Json> {
        let chat = prompt.turn.chat().to_owned();
        let typed = prompt.blocks.first().and_then(|block| block["text"].as_str());
        if let Some((command, argument)) = typed.and_then(commands::parse).filter(|_| !self.frontend.is_ours()) {
            let done =
                prompt.turn.run_instead(Box::pin(self.run_command(&chat, command, argument))).await.transpose()?;
            return encode(PromptResponse::new(done.map_or(StopReason::Cancelled, |()| StopReason::EndTurn)));
        }

        let ending = self.operations.take_turn(prompt.turn, &prompt.blocks, prompt.origin).await?;
        // The turn may have started a server, or written a skill.
        self.offer_commands(&chat, false).await;

        let reason = match ending {
            Ending::Done => StopReason::EndTurn,
            Ending::Cancelled => StopReason::Cancelled,
            Ending::OutOfSteps => StopReason::MaxTurnRequests,
            Ending::OutOfTokens => StopReason::MaxTokens,
            Ending::Refused => StopReason::Refusal,
        };
        encode(self.with_usage(PromptResponse::new(reason), chat))
    }

    /// The field is not stable in ACP yet. It has no way to say that a count is partial, so such a one is left out.
    fn with_usage(&self, response: PromptResponse, chat: String) -> Value {
        let mut response = json!(response);
        let turn = self.operations.turn_usage(&GetTurnUsage { chat }).ok().and_then(|last| last.turn);
        if let Some(usage) = turn.map(|turn| turn.usage).filter(|usage| usage.unreported == 0) {
            response["usage"] = json!({
                "totalTokens": usage.total(),
                "inputTokens": usage.input,
                "outputTokens": usage.output,
                "cachedReadTokens": usage.cached,
            });
        }
        response
    }

    pub(super) fn cancel(&self, params: &Json) {
        match decode::<CancelNotification>(params) {
            Ok(cancel) => self.operations.cancel_turns(&cancel.session_id.to_string()),
            Err(error) => tracing::info!("ignored a session/cancel: {error}"),
        }
    }
}
