//! The blocks of a result, such as images, that are not part of its value.

use clotho_gateway_upstream::Reply;
use clotho_shared::json::Json;
use clotho_shared::text::count;

use super::MAX_VALUE;

#[derive(Default)]
pub(crate) struct Attachments {
    pub(crate) blocks: Vec<Json>,
    size: usize,
    /// How many did not fit. That does not fail a pipeline, which may only want the values.
    pub(crate) left_out: usize,
}

impl Attachments {
    /// A result that has nothing but such blocks has them as its value.
    pub(crate) fn of(reply: &Reply) -> Self {
        let mut attachments = Self::default();
        if reply.is_plain {
            return attachments;
        }

        let blocks = reply.json.get("content").and_then(|content| content.items()).unwrap_or_default();
        let (texts, others): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|block| block.get("text").is_some());
        let is_structured = reply.json.get("structuredContent").is_some_and(|data| data != Json::NULL);
        if is_structured || !texts.is_empty() {
            attachments.add(Self { blocks: others, ..Self::default() });
        }
        attachments
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.left_out += more.left_out;
        for block in more.blocks {
            self.push(block);
        }
    }

    pub(crate) fn push(&mut self, block: Json) {
        if self.size + block.as_bytes().len() <= MAX_VALUE {
            self.size += block.as_bytes().len();
            self.blocks.push(block);
        } else {
            self.left_out += 1;
        }
    }

    /// What the trace says of those that the caller does not get.
    pub(crate) fn note(&self, is_last_step: bool) -> Option<String> {
        let (missing, cause) = if is_last_step {
            (self.left_out, format!("they pass the limit of {} MiB", MAX_VALUE >> 20))
        } else {
            (self.left_out + self.blocks.len(), "only those of the last step are returned".into())
        };
        (missing > 0).then(|| format!("left out {}, such as images: {cause}", count(missing, "attachment")))
    }
}
