//! What the daemon and the interpreter say to each other, as one line of JSON for each message.
//!
//! The daemon sends the script as a string, and then an [`Answer`] to each call. No message to the daemon is parsed into
//! a list, whose many small items could take far more memory than their text.

use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::{Json, write_on_one_line};
use serde::{Deserialize, Serialize};

use super::failure::Failure;

/// From the interpreter. `Returned` or `Failed` is its last.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Message {
    Call(Call),
    Log(String),
    /// A block, such as an image, of the value that is about to be returned.
    Attachment(Json),
    Returned(Returned),
    Failed(Failure),
}

#[derive(Deserialize)]
pub(super) struct Call {
    pub(super) id: u64,
    /// The names after `tools`.
    pub(super) path: Json,
    pub(super) arguments: Json,
    pub(super) stack: String,
}

#[derive(Deserialize)]
pub(super) struct Returned {
    /// `None` for `undefined`, which JSON lacks.
    pub(super) value: Option<[Json; 1]>,
    /// How many attachments belong to results that were not returned.
    pub(super) left_out: usize,
    /// How many calls had not ended when the function returned.
    pub(super) unawaited: usize,
    /// The first rejection that nothing handled.
    pub(super) unhandled: Option<Failure>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Answer {
    Value { id: u64, value: Json, attachments: Vec<Json> },
    Error { id: u64, error: String },
}

impl Answer {
    pub(super) fn to_line(&self) -> Vec<u8> {
        let size = match self {
            Self::Value { value, attachments, .. } => {
                attachments.iter().chain([value]).map(|json| json.as_bytes().len()).sum()
            }
            Self::Error { error, .. } => error.len(),
        };
        run_blocking_if_large(size, || line_of(self))
    }
}

pub(super) fn line_of(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    write_on_one_line(Json::of(message).as_bytes(), &mut line);
    line.push(b'\n');
    line
}
