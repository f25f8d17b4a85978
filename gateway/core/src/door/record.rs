//! A request's line in the call log, and its span. They are written on drop, so a cancelled request has them too.

use std::borrow::Cow;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use clotho_gateway_base::redact::{Redactor, replace_text};
use clotho_gateway_base::traces::Span;
use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::wire::CallOutcome;
use futures::FutureExt;

use super::approval_clock::ApprovalClock;
use super::cause::Cause;
use super::request::Target;
use super::resolve::Destination;
use super::{Access, CallError, spans, summary};
use crate::call_log::Entry;
use crate::tool::{Tool, meta_tools};

const MAX_PAYLOAD: usize = 64 << 10;

pub(super) struct Record<'a> {
    access: Access<'a>,
    began: SystemTime,
    timer: Instant,
    /// Only a request that may wait for a user has one.
    approval_clock: Option<ApprovalClock>,
    method: Option<&'static str>,
    /// As it was asked for, until `tool` is known.
    name: Cow<'a, str>,
    server: Option<&'a str>,
    tool: Option<Arc<Tool>>,
    arguments: Cow<'a, Json>,
    result: Option<Json>,
    outcome: CallOutcome,
    cause: Option<Box<Cause>>,
    /// Only a tool's call has one.
    span: Option<Span>,
}

impl<'a> Record<'a> {
    pub(super) fn begin(access: Access<'a>, target: &Target<'a>, arguments: &'a Json) -> Self {
        let (method, name, server): (_, Cow<str>, _) = match *target {
            Target::ToolNamed(name) | Target::MetaTool { name, .. } => (None, name.into(), None),
            Target::Tool(id) => (None, id.dotted().into(), None),
            Target::Item { server, method, name } => (Some(method.name()), name.into(), Some(server.name.as_str())),
        };
        Self {
            span: method.is_none().then(|| spans::begin_call(access.session, &name)),
            access,
            began: SystemTime::now(),
            timer: Instant::now(),
            approval_clock: None,
            method,
            name,
            server,
            tool: None,
            arguments: Cow::Borrowed(arguments),
            result: None,
            outcome: CallOutcome::Cancelled,
            cause: None,
        }
    }

    /// The span that the request runs in.
    pub(super) fn span(&self) -> Span {
        self.span.clone().unwrap_or_else(Span::current)
    }

    /// A meta tool waits for a user whenever one of its calls does.
    pub(super) fn count_approvals_inside<'t>(&mut self, target: Target<'t>) -> Target<'t> {
        let Target::MetaTool { name, work } = target else { return target };
        let clock = self.approval_clock.get_or_insert_default().clone();
        Target::MetaTool { name, work: Box::pin(clock.enclose(work)) }
    }

    pub(super) fn resolved(&mut self, destination: &Destination) {
        if let Destination::ServerTool { tool, .. } | Destination::LocalTool { tool, .. } = destination {
            self.tool = Some(tool.clone());
        }
    }

    pub(super) fn replace_arguments(&mut self, arguments: Json) {
        self.arguments = Cow::Owned(arguments);
    }

    /// Rules answer at once, so a check that does not is waiting for a user.
    pub(super) async fn time_approval<F: Future>(&mut self, mut check: Pin<&mut F>) -> F::Output {
        if let Some(answer) = check.as_mut().now_or_never() {
            return answer;
        }
        let _waiting = self.approval_clock.get_or_insert_default().start();
        check.await
    }

    pub(super) fn end(mut self, outcome: &Result<Reply, CallError>) {
        match outcome {
            Ok(reply) => {
                self.outcome = if reply.is_error { CallOutcome::Error } else { CallOutcome::Ok };
                self.result = Some(reply.json.clone());
            }
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn fail(mut self, error: &CallError) {
        let mut cause = Cause::of(error, self.access, &self.name);
        self.outcome = cause.outcome;
        self.tool = self.tool.take().or(cause.tool.take());
        self.cause = Some(Box::new(cause));
    }

    /// A name that is not the catalog's is a caller's own text, and a URI may carry a token.
    fn name_to_log(&self) -> Cow<'_, str> {
        match &self.tool {
            Some(tool) => Cow::Borrowed(&tool.identity.exposed),
            None if meta_tools::ALL.contains(&&*self.name) => Cow::Borrowed(&self.name),
            None => Cow::Owned(summary::clean(self.access.session, &self.name)),
        }
    }

    fn payload(&self, json: &Json, redactor: &Redactor) -> Json {
        let size = json.as_bytes().len();
        if size > MAX_PAYLOAD {
            return Json::of(&format!("[{size} bytes, not kept]"));
        }
        let redacted = replace_text(json, |text| redactor.apply(&self.access.session.redact(text)));
        // JSON has line breaks only between its tokens.
        Json::parse(redacted.to_string().replace(['\n', '\r'], "")).unwrap_or(redacted)
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let Access { session, caller, .. } = self.access;
        let log = &session.gateway.calls;
        let approval = self.approval_clock.as_ref().map(ApprovalClock::total).unwrap_or_default();
        let duration = self.timer.elapsed().saturating_sub(approval);

        let tool = self.tool.as_deref();
        let cause = self.cause.as_deref();
        let server = match tool {
            Some(tool) => tool.identity.server.as_deref(),
            None => self.server.or_else(|| cause?.server.as_deref()),
        };
        let is_prefixed_otherwise = |tool: &&Tool| tool.identity.exposed != tool.identity.qualified;
        let mut entry = Entry {
            began: self.began,
            duration,
            approval,
            caller: caller.name(),
            subject: session.client.subject.as_deref(),
            activity: caller.activity(),
            method: self.method,
            name: &self.name_to_log(),
            server,
            own_name: tool.filter(is_prefixed_otherwise).map(|tool| tool.identity.own.as_str()),
            summary: None,
            command: None,
            outcome: self.outcome,
            rule: cause.and_then(|cause| cause.rule.as_deref()),
            reason: cause.and_then(|cause| cause.reason),
            arguments: None,
            result: None,
        };
        if let Some(span) = &self.span {
            spans::end_call(span, session, &entry);
        }
        if log.keeps_summaries() && self.method.is_none() {
            entry.summary = summary::summarise(session, &self.name, tool, &self.arguments);
            if let (Some(tool), Some(summary)) = (tool, &entry.summary) {
                entry.command = summary::whole_command(session, tool, &self.arguments, summary);
            }
        }
        if log.keeps_payloads() {
            let redactor = session.redactor();
            entry.arguments = Some(self.payload(&self.arguments, &redactor));
            entry.result = self.result.as_ref().map(|result| self.payload(result, &redactor));
        }
        log.append(&entry);
    }
}
