//! A request's line in the call log. It is written on drop, so a cancelled request has one too.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use clotho_gateway_base::redact::{Redactor, replace_text};
use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::wire::CallOutcome;

use super::request::Target;
use super::resolve::Destination;
use super::{Access, CallError};
use crate::call_log::Entry;
use crate::tool::Tool;

const MAX_NAME: usize = 200;
const MAX_PAYLOAD: usize = 64 << 10;

pub(super) struct Record<'a> {
    access: Access<'a>,
    began: SystemTime,
    timer: Instant,
    method: Option<&'static str>,
    /// As it was asked for, until `tool` is known.
    name: Cow<'a, str>,
    server: Option<&'a str>,
    tool: Option<Arc<Tool>>,
    arguments: &'a Json,
    result: Option<Json>,
    outcome: CallOutcome,
}

impl<'a> Record<'a> {
    pub(super) fn begin(access: Access<'a>, target: &Target<'a>, arguments: &'a Json) -> Self {
        let (method, name, server) = match *target {
            Target::ToolNamed(name) | Target::MetaTool { name, .. } => (None, name.into(), None),
            Target::Tool(id) => (None, id.dotted().into(), None),
            Target::Item { server, method, name } => {
                // A URI may carry a token.
                let name = access.session.redactor().apply(name);
                (Some(method.name()), name.into(), Some(server.name.as_str()))
            }
        };
        Self {
            access,
            began: SystemTime::now(),
            timer: Instant::now(),
            method,
            name,
            server,
            tool: None,
            arguments,
            result: None,
            outcome: CallOutcome::Cancelled,
        }
    }

    pub(super) fn resolved(&mut self, destination: &Destination) {
        if let Destination::ServerTool { tool, .. } | Destination::LocalTool { tool, .. } = destination {
            self.tool = Some(tool.clone());
        }
    }

    pub(super) fn end(mut self, outcome: &Result<Reply, CallError>) {
        self.outcome = match outcome {
            Ok(reply) if reply.is_error => CallOutcome::Error,
            Ok(_) => CallOutcome::Ok,
            Err(error) => error.outcome(),
        };
        self.result = outcome.as_ref().ok().map(|reply| reply.json.clone());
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
        let session = self.access.session;
        let log = &session.gateway.calls;
        let mut entry = Entry {
            began: self.began,
            duration: self.timer.elapsed(),
            caller: self.access.caller.name(),
            method: self.method,
            name: &self.name[..self.name.floor_char_boundary(MAX_NAME)],
            server: self.server,
            outcome: self.outcome,
            arguments: None,
            result: None,
        };
        if let Some(tool) = &self.tool {
            entry.name = &tool.identity.exposed;
            entry.server = tool.identity.server.as_deref();
        }
        if log.keeps_payloads() {
            let redactor = session.redactor();
            entry.arguments = Some(self.payload(self.arguments, &redactor));
            entry.result = self.result.as_ref().map(|result| self.payload(result, &redactor));
        }
        log.append(entry);
    }
}
