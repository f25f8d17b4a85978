//! Converts MCP content to what a model accepts. Anything else is replaced with a note.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clotho_gateway_base::journal;
use clotho_gateway_core::Session;
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::{Home, files};
use serde_json::Value;

use super::{Part, text_of};

/// Anthropic's limit, which is the lowest.
const MAX_IMAGE_BASE64: usize = 5 << 20;
pub(super) const MAX_IMAGES: usize = 8;
/// The image types that every provider accepts, with the bytes that their files start with.
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x89PNG", "image/png"), (b"\xFF\xD8\xFF", "image/jpeg"), (b"GIF8", "image/gif"), (b"RIFF", "image/webp")];

pub(super) const REDACTED: &str =
    "[Each [secret] above stands for a credential. Edit around it, and never write it into a file.]";

/// Redacts the secrets in the text parts, and returns whether there were any.
pub(super) fn redact_secrets(parts: &mut [Part], session: &Session) -> bool {
    let redactor = session.redactor();
    let mut had_any = false;
    for part in parts {
        let Part::Text { text } = part else { continue };
        let safe = redactor.apply(text);
        had_any |= safe != *text;
        *text = safe;
    }
    had_any
}

pub(super) fn parts_of_result(result: &Json) -> Vec<Part> {
    let result = result.object().unwrap_or_default();
    let blocks = result.get("content").and_then(Json::items).unwrap_or_default();
    let mut parts: Vec<_> = blocks.iter().flat_map(|block| parts_of_block(&block.to_value_lossy())).collect();
    for (key, label) in [("structuredContent", "Structured content"), ("_meta", "Metadata")] {
        let Some(data) = result.get(key) else { continue };
        let value = data.to_value_lossy();
        let is_protocol_only = key == "_meta"
            && value.as_object().is_some_and(|meta| meta.keys().all(|key| key.starts_with("io.modelcontextprotocol/")));
        if !value.is_null() && !is_protocol_only && !repeats_text(&value, &text_of(&parts)) {
            // The raw text is used, so that a long number keeps every digit.
            parts.push(Part::text(format!("{label}: {data}")));
        }
    }
    parts
}

/// Whether the value only wraps the text, or the text is the value as JSON.
fn repeats_text(value: &Value, text: &str) -> bool {
    let is_wrapper =
        value.as_object().is_some_and(|members| members.len() == 1 && members.values().all(|only| only == text));
    is_wrapper || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Converts one block of MCP or ACP content, which have the same shapes.
pub(super) fn parts_of_block(block: &Value) -> Vec<Part> {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    match field("type") {
        "text" => vec![Part::text(field("text"))],
        "image" => vec![binary_part(field("data"), field("mimeType"))],
        "audio" => vec![Part::text(format!("[Audio of type {}, which you cannot be given.]", field("mimeType")))],
        "resource" => parts_of_resource(&block["resource"]),
        _ => vec![Part::text(block.to_string())],
    }
}

pub(super) fn parts_of_resource(resource: &Value) -> Vec<Part> {
    let field = |key: &str| resource[key].as_str().unwrap_or_default();
    match resource["text"].as_str() {
        Some(text) => vec![Part::text(format!("The resource {}:\n{text}", field("uri")))],
        None => {
            vec![Part::text(format!("The resource {}:", field("uri"))), binary_part(field("blob"), field("mimeType"))]
        }
    }
}

/// A provider refuses an image whose stated type is wrong, so the bytes decide.
fn binary_part(base64: &str, stated_type: &str) -> Part {
    match image_type(base64) {
        Some(mime_type) => Part::Image { mime_type: mime_type.into(), data: base64.into() },
        None => Part::text(format!("[{} bytes of {stated_type}, which you cannot be given.]", base64.len() / 4 * 3)),
    }
}

/// Returns `None` unless the data is an image that every provider accepts.
fn image_type(base64: &str) -> Option<&'static str> {
    if base64.len() > MAX_IMAGE_BASE64 {
        return None;
    }

    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let (signature, mime_type) = SIGNATURES.into_iter().find(|(signature, _)| bytes.starts_with(signature))?;
    // Other formats start with RIFF too.
    if signature == b"RIFF" && bytes.get(8..12) != Some(b"WEBP") {
        return None;
    }
    Some(mime_type)
}

/// Cuts a long result to a marked preview, and leaves the whole of it in a private file.
pub(super) fn fit(parts: Vec<Part>, budget: usize, home: Option<&Home>) -> (Vec<Part>, Option<String>) {
    let text = text_of(&parts);
    let mut images: Vec<_> = parts.into_iter().filter(|part| matches!(part, Part::Image { .. })).collect();
    if images.len() > MAX_IMAGES {
        images.truncate(MAX_IMAGES);
        images.push(Part::text(format!("[Only the first {MAX_IMAGES} images are shown.]")));
    }

    let mut fitted = Vec::new();
    let mut warning = None;
    if text.len() > budget {
        // A command's summary, and often an error, comes last.
        let start = &text[..text.floor_char_boundary(budget / 2)];
        let end = &text[text.ceil_char_boundary(text.len() - budget / 2)..];
        let mut note = format!("cut to the first and last {} of {} bytes", budget / 2, text.len());
        if let Some(home) = home {
            let path = home.results().join(format!("{}.txt", journal::new_id()));
            if run_blocking(|| files::write_atomically(&path, text.as_bytes())).is_ok() {
                note += &format!("; all of it is in {}", path.display());
            }
        }
        fitted.push(Part::text(format!("{start}\n[This was {note}]\n{end}")));
        warning = Some(note);
    } else if !text.is_empty() {
        fitted.push(Part::text(text));
    }

    fitted.extend(images);
    (fitted, warning)
}
