//! The replies to a client's batches. The daemon gets each message by itself, so `mcp serve` gathers them.

use bytes::Bytes;
use clotho_shared::json::Json;
use clotho_shared::rpc::Message;
use clotho_shared::rpc::batch::Batch;

/// A reply that would take more than this in all is sent at once, outside its batch.
const MAX_HELD_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct OpenBatches(Vec<OpenBatch>);

struct OpenBatch {
    awaited: Vec<Json>,
    /// The replies so far, each after the bracket or comma that comes before it.
    text: Vec<u8>,
}

impl OpenBatches {
    pub(super) fn begin(&mut self, batch: &Batch) {
        let ids = batch.messages.iter().filter_map(|message| match message {
            Message::Request { id, .. } => Some(id.detached()),
            _ => None,
        });
        let mut open = OpenBatch { awaited: ids.collect(), text: Vec::new() };
        for refusal in &batch.refusals {
            open.append(&refusal.to_line());
        }
        self.0.push(open);
    }

    /// Returns whether a batch keeps this reply. If not, it is the caller's to send.
    pub(super) fn hold(&mut self, id: &Json, reply: &[u8]) -> bool {
        let has_room = self.0.iter().map(|batch| batch.text.len()).sum::<usize>() + reply.len() <= MAX_HELD_BYTES;
        for batch in &mut self.0 {
            if let Some(index) = batch.awaited.iter().position(|awaited| awaited.is_equivalent(id)) {
                batch.awaited.swap_remove(index);
                if has_room {
                    batch.append(reply);
                }
                return has_room;
            }
        }
        false
    }

    /// A cancelled request gets no reply.
    pub(super) fn cancel(&mut self, id: &Json) {
        for batch in &mut self.0 {
            batch.awaited.retain(|awaited| !awaited.is_equivalent(id));
        }
    }

    /// One line for each batch that waits for nothing more and has a reply.
    pub(super) fn take_finished(&mut self) -> impl Iterator<Item = Bytes> {
        let finished = self.0.extract_if(.., |batch| batch.awaited.is_empty());
        finished.filter(|batch| !batch.text.is_empty()).map(|batch| [&batch.text[..], b"]\n"].concat().into())
    }
}

impl OpenBatch {
    fn append(&mut self, reply: &[u8]) {
        self.text.push(if self.text.is_empty() { b'[' } else { b',' });
        self.text.extend_from_slice(reply.trim_ascii_end());
    }
}
