//! From MCP content to what a model can take. Whatever it cannot take leaves a note.

use std::fmt::Write;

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
const MAX_IMAGES: usize = 8;
const PAGE_LINES: usize = 2000;
/// The types that every provider takes, by how their files begin.
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x89PNG", "image/png"), (b"\xFF\xD8\xFF", "image/jpeg"), (b"GIF8", "image/gif"), (b"RIFF", "image/webp")];

/// Returns whether there were any.
pub(super) fn blank_secrets(parts: &mut [Part], session: &Session) -> bool {
    let (redactor, mut had_any) = (session.redactor(), false);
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
        let (value, text) = (data.to_value_lossy(), text_of(&parts));
        let is_protocol_only = key == "_meta"
            && value.as_object().is_some_and(|meta| meta.keys().all(|key| key.starts_with("io.modelcontextprotocol/")));
        let is_wrapped_text =
            value.as_object().is_some_and(|members| members.len() == 1 && members.values().all(|only| *only == text));
        // The raw text is used, so that every digit of a long number is.
        if !value.is_null()
            && !is_protocol_only
            && !is_wrapped_text
            && serde_json::from_str::<Value>(&text).ok() != Some(value)
        {
            parts.push(Part::text(format!("{label}: {data}")));
        }
    }
    parts
}

/// One block of MCP or ACP content, which have the same shapes.
pub(crate) fn parts_of_block(block: &Value) -> Vec<Part> {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    match field("type") {
        "text" => vec![Part::text(field("text"))],
        "image" => vec![binary(field("data"), field("mimeType"))],
        "audio" => vec![Part::text(format!("[Audio of type {}, which you cannot be given.]", field("mimeType")))],
        "resource" => parts_of_resource(&block["resource"]),
        _ => vec![Part::text(block.to_string())],
    }
}

pub(super) fn parts_of_resource(resource: &Value) -> Vec<Part> {
    let field = |key: &str| resource[key].as_str().unwrap_or_default();
    match resource["text"].as_str() {
        Some(text) => vec![Part::text(format!("The resource {}:\n{text}", field("uri")))],
        None => vec![Part::text(format!("The resource {}:", field("uri"))), binary(field("blob"), field("mimeType"))],
    }
}

/// A provider refuses an image whose stated type is wrong, so the bytes decide.
fn binary(base64: &str, stated_type: &str) -> Part {
    let bytes =
        (base64.len() <= MAX_IMAGE_BASE64).then(|| BASE64_STANDARD.decode(base64).ok()).flatten().unwrap_or_default();
    match SIGNATURES
        .iter()
        .find(|(start, _)| bytes.starts_with(start) && (*start != b"RIFF" || bytes.get(8..12) == Some(b"WEBP")))
    {
        Some((_, mime_type)) => Part::Image { mime_type: (*mime_type).into(), data: base64.into() },
        None => Part::text(format!("[{} bytes of {stated_type}, which you cannot be given.]", base64.len() / 4 * 3)),
    }
}

/// Cuts a long result to a marked preview, and leaves the whole of it in a private file.
pub(super) fn fit(parts: Vec<Part>, budget: usize, home: Option<&Home>) -> (Vec<Part>, Option<String>) {
    let text = text_of(&parts);
    let mut images: Vec<_> = parts.into_iter().filter(|part| matches!(part, Part::Image { .. })).collect();
    if images.len() > MAX_IMAGES {
        images
            .splice(MAX_IMAGES.., [Part::text(format!("[Only the first {MAX_IMAGES} images are shown.]"))])
            .for_each(drop);
    }
    let (preview, rest) = text.split_at(text.floor_char_boundary(budget));
    let note = (!rest.is_empty()).then(|| {
        let path = home.map(|home| home.results().join(format!("{}.txt", journal::new_id())));
        let kept = path.filter(|path| run_blocking(|| files::write_atomically(path, text.as_bytes())).is_ok());
        let place = kept.map(|path| format!("; all of it is in {}", path.display())).unwrap_or_default();
        format!("cut to the first {} of {} bytes{place}", preview.len(), text.len())
    });
    let text = note.as_ref().map_or_else(|| preview.into(), |note| format!("{preview}\n[This was {note}]"));
    ((!text.is_empty()).then(|| Part::text(text)).into_iter().chain(images).collect(), note)
}

/// A part of a file that `read` is asked for on a model's behalf.
pub(super) struct Page {
    first: usize,
    lines: usize,
}

impl Page {
    /// Bounds the arguments of a `read`. One more line is asked for, to learn whether there is more.
    pub(super) fn bound(arguments: &mut Json) -> Self {
        let asked = arguments.to_value_lossy();
        let number = |key: &str| asked[key].as_u64().and_then(|number| usize::try_from(number).ok());
        let page = Self {
            first: number("offset").unwrap_or(1).max(1),
            lines: number("limit").unwrap_or(PAGE_LINES).clamp(1, PAGE_LINES),
        };
        *arguments = arguments.object().unwrap_or_default().with("limit", Json::of(&(page.lines + 1))).to_json();
        page
    }

    pub(super) fn number(&self, text: &str, budget: usize) -> String {
        let mut page = String::new();
        for (index, line) in text.lines().enumerate() {
            let number = self.first.saturating_add(index);
            if index == self.lines || (index > 0 && page.len() + line.len() + 200 > budget) {
                _ = write!(page, "[The file goes on; read it with offset {number}.]");
                break;
            }
            _ = writeln!(page, "{number}\t{line}");
        }
        page
    }
}
