//! Dotted paths, such as `items.0.name`.

use anyhow::{Context, Result};
use clotho_shared::json::Json;

pub(super) fn select(value: &Json, path: &str) -> Result<Json> {
    let child = |parent: Json, key: &str| match parent.items() {
        Some(items) => items.into_iter().nth(key.parse().ok()?),
        None => parent.object()?.take(key),
    };
    let mut keys = path.split('.').filter(|key| !key.is_empty());
    keys.try_fold(value.clone(), child).with_context(|| format!("Path not found: {path}"))
}

pub(super) fn is_path_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '_' | '-' | '@')
}
