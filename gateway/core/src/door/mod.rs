//! The door: the one function that every request passes through, whoever makes it and whatever it asks for.

mod deliver;
mod elicitations;
mod error;
mod links;
mod permission;
mod record;
mod request;
mod resolve;

use clotho_gateway_base::caller::Caller;
use clotho_gateway_upstream::Reply;

pub use self::error::{CallError, Denial};
use self::record::Record;
pub use self::request::{ItemMethod, Request};
pub use self::resolve::find_tool;
use crate::grant::Grant;
use crate::session::Session;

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

    let outcome = async {
        let destination = resolve::resolve(access, target).await?;
        record.resolved(&destination);
        permission::check(access, &destination, &arguments).await?;
        deliver::deliver(access, destination, &arguments, passthrough).await
    }
    .await;

    record.end(&outcome);
    outcome
}
