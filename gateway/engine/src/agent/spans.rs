//! The spans of a turn and of its requests to a model, by OpenTelemetry's conventions for generative AI.

use anyhow::Result;
use clotho_gateway_base::caller::Activity;
use clotho_gateway_base::traces::{Span, SpanKind};
use clotho_gateway_core::door::spans::{redacted, tool_span};
use clotho_shared::profiles::Provider;
use parking_lot::Mutex;

use super::provider::{Completion, ErrorKind, ModelError, Stop};
use super::transcript::Api;
use super::{Ending, Model, TokenCounts, ToolUse, Turn, Update};

impl Turn<'_> {
    pub(super) fn begin_span(&self) -> Span {
        let name = self.turn_options.agent_name.as_deref();
        let span = self.session.span(SpanKind::Internal, format_args!("invoke_agent {}", name.unwrap_or_default()));
        if !span.is_recorded() {
            return span;
        }

        span.set("gen_ai.operation.name", "invoke_agent");
        describe_model(&span, self.model);
        if let Some(name) = name {
            span.set("gen_ai.agent.name", name);
        }
        if let Some(Activity::Chat(id)) = self.observer.caller(None).activity() {
            span.set("gen_ai.conversation.id", id);
        }
        span
    }

    pub(super) fn end_span(&self, span: &Span, outcome: Option<&Result<Ending>>) {
        match outcome {
            Some(Ok(Ending::Done)) => span.finish(),
            Some(Ok(Ending::OutOfSteps)) => span.fail("max_steps"),
            Some(Ok(Ending::OutOfTokens)) => span.fail("max_tokens"),
            Some(Ok(Ending::Refused)) => span.fail("refused"),
            Some(Ok(Ending::Cancelled)) | None => span.fail("cancelled"),
            Some(Err(error)) => {
                span.fail_because("failed", || redacted(self.session, &format!("{error:#}")).to_string())
            }
        }
    }

    pub(super) fn begin_call_span(&self, call: &ToolUse) -> Span {
        let span = tool_span(self.session, &call.name);
        span.set("gen_ai.tool.call.id", &call.id);
        span.set("gen_ai.tool.type", "function");
        span.await_call();
        span
    }
}

/// A call that went through the door says itself how it ended, and one that the turn answered has not.
pub(super) fn end_call_span(span: Span, has_succeeded: bool) {
    match span.take_for_call() {
        Some(span) if has_succeeded => span.finish(),
        Some(span) => span.fail("tool_error"),
        None => {}
    }
}

/// The span of one answer, with all of its attempts.
pub(super) struct ModelSpan {
    span: Span,
    spent: Mutex<TokenCounts>,
}

impl ModelSpan {
    pub(super) fn begin(model: &Model) -> Self {
        let operation = if model.api == Api::Gemini { "generate_content" } else { "chat" };
        let span = Span::current().child(SpanKind::Client, format_args!("{operation} {}", model.name));
        span.set("gen_ai.operation.name", operation);
        describe_model(&span, model);
        span.set_server(&model.base_url);
        span.set_flag("gen_ai.request.stream");
        if let Some(limit) = model.max_output_tokens {
            span.set_count("gen_ai.request.max_tokens", limit);
        }
        if let Some(temperature) = model.tuning.temperature {
            span.set_float("gen_ai.request.temperature", temperature);
        }
        if let Some(top_p) = model.tuning.top_p {
            span.set_float("gen_ai.request.top_p", top_p);
        }
        Self { span, spent: Mutex::default() }
    }

    /// Adds up what the attempts spend. A provider that gives no counts gets no attributes, rather than zeros.
    pub(super) fn observe(&self, update: &Update) {
        let Update::Spent { tokens, .. } = update else { return };
        if tokens.total() == 0 {
            return;
        }

        let spent = &mut *self.spent.lock();
        let counts = [
            ("gen_ai.usage.input_tokens", &mut spent.input, tokens.input),
            ("gen_ai.usage.output_tokens", &mut spent.output, tokens.output),
            ("gen_ai.usage.cache_read.input_tokens", &mut spent.cached, tokens.cached),
            ("gen_ai.usage.cache_write.input_tokens", &mut spent.cache_write, tokens.cache_write),
        ];
        for (key, sum, more) in counts {
            *sum = sum.saturating_add(more);
            self.span.set_count(key, *sum);
        }
    }

    /// An error's text is left to the turn's span, which can redact it.
    pub(super) fn end(&self, outcome: &Result<Completion, ModelError>) {
        match outcome {
            Ok(completion) => {
                self.span.set_list("gen_ai.response.finish_reasons", finish_reason(completion));
                self.span.finish();
            }
            Err(error) => self.span.fail(match error.kind {
                ErrorKind::Busy(_) => "busy",
                ErrorKind::Unreachable => "unavailable",
                ErrorKind::TooLong => "too_long",
                ErrorKind::Final => "failed",
            }),
        }
    }
}

fn describe_model(span: &Span, model: &Model) {
    let provider = match model.provider {
        Provider::Anthropic => "anthropic",
        Provider::Openai => "openai",
        Provider::Gemini => "gcp.gemini",
        Provider::Ollama => "ollama",
    };
    span.set("gen_ai.provider.name", provider);
    span.set("gen_ai.request.model", &model.name);
}

fn finish_reason(completion: &Completion) -> &'static str {
    match completion.stop {
        Stop::Done if completion.answer.calls.is_empty() => "stop",
        Stop::Done => "tool_call",
        Stop::Truncated => "length",
        Stop::Refused(_) => "content_filter",
    }
}
