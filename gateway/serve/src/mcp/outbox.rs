//! The way from the endpoint to a client that may be slow to read.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use clotho_shared::backlog::Backlog;
use clotho_shared::rpc::Message;
use tokio::io::AsyncWrite;
use tokio_io_timeout::TimeoutWriter;

const OUTBOX_BYTES: usize = 1 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// The messages that wait to be written. A socket client has one outbox, and so has each HTTP request.
pub(super) type Outbox = Arc<Backlog<Message>>;

pub(super) fn new_outbox() -> Outbox {
    Arc::new(Backlog::new(OUTBOX_BYTES))
}

/// Makes a write fail once the client has taken nothing for too long. The timer runs only while a write is blocked,
/// so it costs a call nothing and never ends a quiet stream.
pub(super) fn with_write_timeout<W: AsyncWrite>(writer: W) -> Pin<Box<TimeoutWriter<W>>> {
    let mut writer = TimeoutWriter::new(writer);
    writer.set_timeout(Some(WRITE_TIMEOUT));
    Box::pin(writer)
}
