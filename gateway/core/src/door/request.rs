//! What can be asked for.

use std::sync::OnceLock;

use clotho_gateway_upstream::{Passthrough, Reply, Watch};
use clotho_shared::json::{Json, Object};
use futures::future::BoxFuture;

use super::CallError;
use crate::session::SessionServer;
use crate::tool::ToolId;

pub struct Request<'a> {
    pub(super) target: Target<'a>,
    /// A tool's arguments, or else all of the request's parameters.
    pub(super) arguments: Json,
    pub(super) passthrough: Passthrough,
}

pub(super) enum Target<'a> {
    ToolNamed(&'a str),
    Tool(&'a ToolId),
    MetaTool { name: &'a str, work: MetaWork<'a> },
    Item { server: &'a SessionServer, method: ItemMethod<'a>, name: &'a str },
}

pub(super) type MetaWork<'a> = BoxFuture<'a, Result<Reply, CallError>>;

/// A request about one of a server's prompts or resources.
#[derive(Clone, Copy)]
pub enum ItemMethod<'a> {
    GetPrompt,
    ReadResource,
    Complete,
    /// The subscription is put here, and lasts until it is dropped.
    Subscribe(&'a OnceLock<Watch>),
}

impl ItemMethod<'_> {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::GetPrompt => "prompts/get",
            Self::ReadResource => "resources/read",
            Self::Complete => "completion/complete",
            Self::Subscribe(_) => "resources/subscribe",
        }
    }
}

impl<'a> Request<'a> {
    /// Calls the tool that goes by a name which a user or a client wrote.
    pub fn tool_named(name: &'a str, arguments: Json) -> Self {
        Self::new(Target::ToolNamed(name), arguments)
    }

    /// Calls a tool that has been found already.
    pub fn tool(id: &'a ToolId, arguments: Json) -> Self {
        Self::new(Target::Tool(id), arguments)
    }

    /// Calls one of the [`meta_tools`](crate::meta_tools). Its `work` starts only if no rule denies it. It never
    /// asks for permission, since each call that it makes comes through the door again.
    pub fn meta_tool(
        name: &'a str,
        arguments: Json,
        work: impl Future<Output = Result<Reply, CallError>> + Send + 'a,
    ) -> Self {
        Self::new(Target::MetaTool { name, work: Box::pin(work) }, arguments)
    }

    /// `name` is the prompt's name or the resource's URI at its server, and `params` go to the server as they are.
    pub fn item(server: &'a SessionServer, method: ItemMethod<'a>, name: &'a str, params: &Object) -> Self {
        Self::new(Target::Item { server, method, name }, params.to_json())
    }

    pub fn with_passthrough(self, passthrough: Passthrough) -> Self {
        Self { passthrough, ..self }
    }

    fn new(target: Target<'a>, arguments: Json) -> Self {
        Self { target, arguments, passthrough: Passthrough::default() }
    }
}
