//! One line of a chat of Python Clotho's. It is read as plain JSON, so that a missing field loses nothing else.

use clotho_shared::json::Json;
use serde_json::{Value, json};

use crate::agent::content::parts_of_block;
use crate::agent::transcript::Answer;
use crate::agent::{Entry, Part, ToolUse, text_of};

/// How the note starts that stands for an image given by its URL, which is never fetched.
pub(super) const LINKED_IMAGE: &str = "[An image at ";
const SUMMARY_START: &str = "[CONVERSATION SUMMARY]\n";
const FOLDER_START: &str = "Working directory: ";

pub(super) enum Turn {
    /// Its own system prompt, of which only the folder is of use.
    System {
        folder: Option<String>,
    },
    /// What follows is the whole context: a summary, and then the latest turns again.
    Compaction,
    Summary(String),
    Entries(Vec<Entry>),
}

impl Turn {
    /// Returns `None` if the line is not a turn.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(line);
        let turn = Json::parse(text.trim_start_matches('\u{feff}').trim().to_owned()).ok()?.to_value_lossy();
        let content = &turn["content"];
        let blocks = blocks_of(content);

        Some(match (turn["role"].as_str()?, content.as_str().and_then(|text| text.strip_prefix(SUMMARY_START))) {
            ("system", _) => {
                let mut lines = content.as_str().unwrap_or_default().lines();
                Self::System { folder: lines.find_map(|line| line.strip_prefix(FOLDER_START)).map(Into::into) }
            }
            ("compaction", _) => Self::Compaction,
            ("user", Some(summary)) => Self::Summary(summary.into()),
            ("user" | "tool", _) => Self::Entries(input_of(&blocks)),
            ("assistant", _) => Self::Entries(Vec::from_iter(answer_of(&blocks, text_at(&turn, "model")))),
            _ => return None,
        })
    }
}

fn blocks_of(content: &Value) -> Vec<Value> {
    match content {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(blocks_of).collect(),
        Value::Object(_) => vec![content.clone()],
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => vec![json!({"type": "text", "text": other.to_string()})],
    }
}

/// Results come first, since nothing may come between them and their calls.
fn input_of(blocks: &[Value]) -> Vec<Entry> {
    let (results, others): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block["type"] == "tool_result");
    let result_of = |block: &Value| Entry::Result {
        id: text_at(block, "tool_use_id"),
        parts: blocks_of(&block["content"]).iter().flat_map(parts_of).collect(),
        is_error: block["is_error"] == true,
    };

    let mut entries: Vec<_> = results.into_iter().map(result_of).collect();
    if !others.is_empty() {
        entries.push(Entry::User { parts: others.into_iter().flat_map(parts_of).collect() });
    }
    entries
}

/// Returns `None` for an empty answer, which providers refuse.
fn answer_of(blocks: &[Value], model: String) -> Option<Entry> {
    let (calls, others): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block["type"] == "tool_use");
    let call_of = |block: &Value| ToolUse {
        id: text_at(block, "id"),
        name: block["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("unnamed").into(),
        arguments: block["arguments"].clone(),
    };

    let calls: Vec<_> = calls.into_iter().map(call_of).collect();
    let text = text_of(&others.into_iter().flat_map(parts_of).collect::<Vec<_>>());
    let is_empty = calls.is_empty() && text.trim().is_empty();
    (!is_empty).then(|| Entry::Assistant(Answer { text, calls, model, ..Answer::default() }))
}

fn parts_of(block: &Value) -> Vec<Part> {
    match block["type"].as_str() {
        Some("text") => vec![Part::text(text_at(block, "text"))],
        Some("image") if block["source_type"] == "url" => {
            vec![Part::text(format!("{LINKED_IMAGE}{}]", text_at(block, "data")))]
        }
        Some("image") => {
            let stated_type = block["media_type"].as_str().unwrap_or("an image");
            parts_of_block(&json!({"type": "image", "data": block["data"], "mimeType": stated_type}))
        }
        _ => vec![Part::text(block.to_string())],
    }
}

fn text_at(object: &Value, key: &str) -> String {
    object[key].as_str().unwrap_or_default().into()
}
