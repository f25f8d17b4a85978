//! The door: the one function that every request passes through, whoever makes it and whatever it asks for.

mod approval_clock;
mod cause;
mod deliver;
mod elicitations;
mod error;
mod links;
mod permission;
mod record;
mod request;
mod resolve;
pub mod spans;
mod summary;

use std::pin::pin;
use std::sync::Arc;

use clotho_gateway_base::caller::Caller;
use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;

pub use self::error::{CallError, Denial};
use self::record::Record;
use self::request::Target;
pub use self::request::{ItemMethod, Request};
pub use self::resolve::{check_tool_name, check_tool_name_now};
use crate::grant::Grant;
use crate::session::Session;
use crate::tool::Tool;

/// Who makes a request, in which session, and what they were granted.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub session: &'a Session,
    pub grant: &'a Grant,
    pub caller: &'a dyn Caller,
}

/// Resolves a request, checks that it is permitted, sends it, and records how it ended. Dropping the future
/// cancels the request, and that is recorded too.
pub async fn send(access: Access<'_>, request: Request<'_>) -> Result<Reply, CallError> {
    let _busy = access.session.gateway.busy();
    let Request { target, arguments, passthrough } = request;
    let mut record = Record::begin(access, &target, &arguments);
    let target = record.count_approvals_inside(target);

    let span = record.span();
    let outcome = span
        .scope(pin!(async {
            let destination = resolve::resolve(access, target).await?;
            record.resolved(&destination);
            let fixed = destination.fix_arguments(&arguments)?;
            let (shown, sent) = match &fixed {
                Some(fixed) => {
                    record.replace_arguments(fixed.shown.clone());
                    (&fixed.shown, &fixed.sent)
                }
                None => (&arguments, &arguments),
            };
            record.time_approval(pin!(permission::check(access, &destination, shown))).await?;
            deliver::deliver(access, destination, sent, passthrough).await
        }))
        .await;

    record.end(&outcome);
    outcome
}

/// The tool that a call is about to be made to, for a caller that needs its schema first. If there is none, that is
/// recorded as the call's end.
pub async fn find_tool(access: Access<'_>, name: &str) -> Result<Arc<Tool>, CallError> {
    let found = check_tool_name(access, name).await;
    found.inspect_err(|error| Record::begin(access, &Target::ToolNamed(name), &Json::EMPTY_OBJECT).fail(error))
}

/// Records a call that is not sent, because its caller was offered no tool of that name.
pub fn record_unknown_tool(access: Access, name: &str, arguments: &Json) {
    let error = CallError::NoSuchTool { name: String::new(), hint: String::new() };
    Record::begin(access, &Target::ToolNamed(name), arguments).fail(&error);
}
