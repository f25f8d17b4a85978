//! The tool that reads a file, and the reading that other tools share.

use std::fs::File;
use std::io::{BufRead, BufReader, Read as _};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, Output, Workspace, blocking};

pub(super) const MAX_BYTES: usize = 16 << 20;
const IMAGE_TYPES: [(&str, &str); 5] =
    [("png", "image/png"), ("jpg", "image/jpeg"), ("jpeg", "image/jpeg"), ("gif", "image/gif"), ("webp", "image/webp")];

/// Reads a text file or an image.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    path: String,
    /// The first line to read, counting from 1.
    offset: Option<usize>,
    /// How many lines to read.
    limit: Option<usize>,
}

impl Builtin for Read {
    const NAME: &'static str = "read";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        blocking(move || {
            let path = workspace.path(&self.path);
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            match IMAGE_TYPES.iter().find(|(known, _)| extension == *known) {
                Some((_, mime_type)) => {
                    let data = BASE64_STANDARD.encode(read_bytes(&path)?);
                    Ok(Output::of(json!({"type": "image", "data": data, "mimeType": mime_type}), false))
                }
                None => {
                    let skipped = self.offset.unwrap_or(1).saturating_sub(1);
                    // Models send 0 for "not set".
                    let wanted = self.limit.filter(|lines| *lines > 0).unwrap_or(usize::MAX);
                    as_text(read_lines(&path, skipped, wanted)?, &path).map(Output::text)
                }
            }
        })
        .await
    }

    fn only_reads(&self) -> Option<&str> {
        Some(&self.path)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    as_text(read_bytes(path)?, path)
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_lines(path, 0, usize::MAX)
}

fn as_text(bytes: Vec<u8>, path: &Path) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| anyhow!("{} is not UTF-8 text", path.display()))
}

fn read_lines(path: &Path, skipped: usize, wanted: usize) -> Result<Vec<u8>> {
    let read = || {
        // Opening a pipe or reading a device may never end.
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let mut file = BufReader::new(File::open(path)?);
        for _ in 0..skipped {
            if file.skip_until(b'\n')? == 0 {
                break;
            }
        }
        let mut rest = file.take(MAX_BYTES as u64 + 1);
        let mut bytes = Vec::new();
        for _ in 0..wanted {
            if rest.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        ensure!(
            bytes.len() <= MAX_BYTES,
            "it is larger than the limit of {} MiB; read a part with `offset` and `limit`",
            MAX_BYTES >> 20
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
