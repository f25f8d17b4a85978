//! Dotted paths, such as `items.0.name`.

use anyhow::{Context, Result};
use clotho_shared::json::Json;

pub(super) fn select(value: &Json, path: &str) -> Result<Json> {
    let mut current = value.clone();
    for key in path.split('.').filter(|key| !key.is_empty()) {
        current = child(&current, key).with_context(|| format!("Path not found: {path}"))?;
    }
    Ok(current)
}

fn child(parent: &Json, key: &str) -> Option<Json> {
    match parent.items() {
        Some(items) => items.into_iter().nth(key.parse().ok()?),
        None => parent.object()?.take(key),
    }
}

pub(super) fn is_path_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '_' | '-' | '@')
}
