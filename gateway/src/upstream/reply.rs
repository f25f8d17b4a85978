//! A server's result, unparsed.

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::json::Json;

/// A result, with the two things in it that the gateway itself must know.
#[derive(Debug, Clone)]
pub(crate) struct Reply {
    pub(crate) json: Json,
    pub(crate) is_error: bool,
    pub(crate) needs_input: bool,
    has_type: bool,
}

impl Reply {
    pub(crate) fn of(json: Json) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Summary<'a> {
            is_error: Option<bool>,
            result_type: Option<&'a str>,
        }
        let Summary { is_error, result_type } = json.read().unwrap_or_default();
        Self {
            is_error: is_error == Some(true),
            needs_input: result_type == Some("input_required"),
            has_type: result_type.is_some(),
            json,
        }
    }

    /// Its text blocks, joined; `None` if it has none.
    pub(crate) fn text(&self) -> Option<String> {
        let blocks = self.json.object()?.take("content")?.items()?;
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.object()?.text("text")).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// A tool's own failure as an error, in the tool's words.
    pub(crate) fn succeeded(self) -> Result<Self> {
        if self.is_error { bail!(self.text().unwrap_or_else(|| self.json.to_string())) } else { Ok(self) }
    }

    /// The result with the `resultType` that the stateless era requires.
    pub(crate) fn typed(self) -> Json {
        if self.has_type { self.json } else { self.json.led_by(r#""resultType":"complete""#) }
    }
}
