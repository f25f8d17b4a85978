//! What travels over the daemon's socket: one hello line, then ACP or MCP.

mod hello;
mod methods;
mod runs;
mod status;

use std::io;
use std::time::Duration;

use agent_client_protocol::Lines;
use futures::{Sink, Stream, TryStreamExt};
pub use hello::{Expose, Hello, Protocol, SessionOptions};
pub use methods::*;
pub use runs::{EventKind, IfUnknown, RUN_EVENT, RunEvent, RunInfo, RunState, StepRecord, Tokens};
pub use status::{
    CallOutcome, CallRecord, ChatInfo, ContextUse, LoginStatus, PromptInfo, ResourceInfo, ServerState, ServerStatus,
    ToolChange, ToolInfo, VerbInfo,
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LinesCodec};

/// The largest message to or from a server.
pub const MAX_MESSAGE: usize = 64 << 20;
/// A result travels as a string inside a message, and escaping can double it.
pub const MAX_ACP_MESSAGE: usize = 2 * MAX_MESSAGE + 4096;

/// Set for each child: the homes of the gateways that it serves, so that a loop can be refused.
pub const UPSTREAM_OF: &str = "CLOTHO_UPSTREAM_OF";

/// ACP over a pair of byte streams. The library queues without bound, so a peer that leaves a
/// message unread for `time_limit` is cut off.
pub fn acp_lines(
    reader: impl AsyncRead + Send + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
    time_limit: Duration,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let incoming = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_ACP_MESSAGE));
    let outgoing = futures::sink::unfold(writer, move |mut writer, mut line: String| async move {
        line.push('\n');
        tokio::time::timeout(time_limit, writer.write_all(line.as_bytes())).await??;
        Ok(writer)
    });
    Lines::new(outgoing, incoming.map_err(io::Error::other))
}

/// Whether the other end belongs to the same user. Both ends check: a hello holds an environment.
pub fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
