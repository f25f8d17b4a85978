//! Reads a child's output, through a pipe that grows once the child sends a large message.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures::Stream;
use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

const READ_BYTES: usize = 64 << 10;
/// Linux limits the size of all of a user's pipes together, so only a server that sends this much gets a larger one.
const LARGE_MESSAGE_BYTES: usize = 1 << 20;
#[cfg(target_os = "linux")]
const LARGE_PIPE_BYTES: usize = 256 << 10;

/// A `BufReader` would fill its buffer with zeros, so that even a quiet server had all of it in memory.
pub(super) struct Chunks<P> {
    pipe: P,
    buffer: BytesMut,
    /// What has been read since a chunk ended with a line break.
    unfinished_bytes: usize,
}

impl<P> Chunks<P> {
    pub(super) fn new(pipe: P) -> Self {
        Self { pipe, buffer: BytesMut::new(), unfinished_bytes: 0 }
    }
}

impl<P: AsyncRead + AsFd + Unpin> Stream for Chunks<P> {
    type Item = io::Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { pipe, buffer, unfinished_bytes } = self.get_mut();
        if buffer.capacity() == 0 {
            buffer.reserve(READ_BYTES);
        }
        let length = ready!(poll_read_buf(Pin::new(&mut *pipe), context, buffer))?;

        if (*unfinished_bytes..*unfinished_bytes + length).contains(&LARGE_MESSAGE_BYTES) {
            enlarge(pipe);
        }
        *unfinished_bytes = if buffer.ends_with(b"\n") { 0 } else { *unfinished_bytes + length };
        Poll::Ready((length > 0).then(|| Ok(buffer.split().freeze())))
    }
}

/// With the usual size, the child and the gateway take turns and wait to be woken each time. A failure only costs speed.
#[cfg(target_os = "linux")]
fn enlarge(pipe: &impl AsFd) {
    _ = rustix::pipe::fcntl_setpipe_size(pipe, LARGE_PIPE_BYTES);
}

#[cfg(not(target_os = "linux"))]
fn enlarge(_: &impl AsFd) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use futures::TryStreamExt;
    use rustix::pipe::fcntl_getpipe_size;
    use tokio::io::AsyncWriteExt;
    use tokio::net::unix::pipe::pipe;

    use super::*;

    #[tokio::test]
    async fn a_pipe_grows_only_for_a_large_message_and_loses_nothing() {
        for (length, grows) in [(LARGE_MESSAGE_BYTES - 1, false), (LARGE_MESSAGE_BYTES, true)] {
            let (mut writer, reader) = pipe().unwrap();
            let first_size = fcntl_getpipe_size(&reader).unwrap();
            let line = "x".repeat(length) + "\n";
            let sent = line.clone();
            tokio::spawn(async move { writer.write_all(sent.as_bytes()).await.unwrap() });

            let mut chunks = Chunks::new(reader);
            let read: Vec<_> = (&mut chunks).try_collect().await.unwrap();
            assert!(read.concat() == line.as_bytes());
            assert_eq!(fcntl_getpipe_size(&chunks.pipe).unwrap(), if grows { LARGE_PIPE_BYTES } else { first_size });
        }
    }
}
