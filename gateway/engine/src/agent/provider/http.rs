//! One HTTP request to a model, and the reading of its streamed answer.

use std::time::Duration;

use clotho_gateway_base::net;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tokio::time::timeout;

use super::adapters::{self, Adapter};
use super::draft::Draft;
use super::errors::{ErrorReply, Failure, ModelError, quote};
use super::events::{Event, EventParser};
use super::meter::Meter;
use super::prompt::Prompt;
use super::{Completion, Show, Stop};
use crate::agent::Model;
use crate::agent::transcript::Api;

/// A local model may think for minutes before its first word.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(600);
/// After its stop reason, an answer has only its token counts left to send.
const TAIL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_BODY: usize = 1 << 20;
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub(super) async fn ask(http: &reqwest::Client, prompt: &Prompt<'_>, show: Show<'_>) -> Result<Completion, ModelError> {
    let mut meter = Meter::new(prompt.model, show);
    let outcome = ask_into(&mut meter.draft, http, prompt).await;
    meter.finish(outcome.is_ok());
    outcome
}

async fn ask_into(
    draft: &mut Draft<'_>,
    http: &reqwest::Client,
    prompt: &Prompt<'_>,
) -> Result<Completion, ModelError> {
    let model = prompt.model;
    let mut adapter = adapters::new(model.api);
    let request = authorize(http.post(adapter.url(model)), model).json(&adapter.body(prompt));
    let response = send(request).await.map_err(|failure| ModelError::new(failure, model))?;
    read_answer(response, &mut *adapter, draft, model).await
}

pub(super) async fn read_answer(
    response: Response,
    adapter: &mut dyn Adapter,
    draft: &mut Draft<'_>,
    model: &Model,
) -> Result<Completion, ModelError> {
    match read_stream(response, adapter, draft).await {
        Ok(()) => {}
        // The answer is whole, and only its token counts can be missing.
        Err(Failure::Connection(_) | Failure::Timeout) if draft.stop.is_some() => {}
        Err(failure) if draft.has_text() => return Err(ModelError::interrupted(Some(failure), model)),
        Err(failure) => return Err(ModelError::new(failure, model)),
    }

    let raw = adapter.finish(draft);
    match draft.stop.take() {
        Some(Stop::Refused(Some(reason))) => {
            Ok(draft.take_completion(model, raw, Stop::Refused(Some(quote(&reason, model)))))
        }
        Some(stop) => Ok(draft.take_completion(model, raw, stop)),
        None if draft.has_text() || draft.has_calls() => Err(ModelError::interrupted(None, model)),
        None => Err(ModelError::new(Failure::EndedEarly, model)),
    }
}

fn authorize(mut request: RequestBuilder, model: &Model) -> RequestBuilder {
    if model.api == Api::Anthropic {
        request = request.header("anthropic-version", ANTHROPIC_VERSION);
    }

    let Some(key) = &model.key else { return request };
    match model.api {
        Api::Anthropic => request.header("x-api-key", key.expose()),
        Api::Gemini => request.header("x-goog-api-key", key.expose()),
        Api::Responses | Api::ChatCompletions | Api::Ollama => request.bearer_auth(key.expose()),
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = timeout(READ_TIMEOUT, request.send()).await??;
    if response.status().is_success() {
        return Ok(response);
    }

    let status = response.status();
    let headers = response.headers().clone();
    // Without its body, the status still says what went wrong.
    let body = timeout(TAIL_TIMEOUT, net::read_body(response, MAX_ERROR_BODY)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(ErrorReply::of_response(status, &headers, &String::from_utf8_lossy(&body)).into())
}

async fn read_stream(mut response: Response, adapter: &mut dyn Adapter, draft: &mut Draft<'_>) -> Result<(), Failure> {
    let mut parser = EventParser::new();
    loop {
        let wait = if draft.stop.is_some() { TAIL_TIMEOUT } else { READ_TIMEOUT };
        let chunk = timeout(wait, response.chunk()).await??;
        match &chunk {
            Some(chunk) => parser.push(chunk),
            None => parser.close(),
        }

        while let Some(event) = parser.next_event()? {
            match event {
                Event::Json(event) if is_error(&event) => return Err(ErrorReply::of_event(&event).into()),
                Event::Json(event) => adapter.read(&event, draft)?,
                Event::Done => adapter.read_done(draft),
            }
            draft.check_size()?;
            if draft.is_complete {
                return Ok(());
            }
        }
        if chunk.is_none() {
            return Ok(());
        }
    }
}

/// Each API reports an error in a stream in one of these ways. Some servers send an empty `error` with each event.
fn is_error(event: &Value) -> bool {
    let has_error = match &event["error"] {
        Value::String(message) => !message.is_empty(),
        Value::Object(error) => !error.is_empty(),
        _ => false,
    };
    has_error || event["type"] == "error" || event["object"] == "error"
}
