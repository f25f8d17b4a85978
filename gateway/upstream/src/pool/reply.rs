//! A server's result, unparsed.

use anyhow::{Result, bail};
use clotho_shared::blocking::run_blocking_if_large;
use clotho_shared::json::Json;

/// A result, with the two things in it that the gateway itself must know.
#[derive(Debug, Clone)]
pub struct Reply {
    pub json: Json,
    pub is_error: bool,
    pub needs_input: bool,
    has_type: bool,
}

impl Reply {
    pub fn of(json: Json) -> Self {
        run_blocking_if_large(json.as_bytes().len(), || Self::read(json))
    }

    fn read(json: Json) -> Self {
        let mut is_error = false;
        let mut needs_input = false;
        let mut has_type = false;
        for (key, value) in json.members() {
            match &*key {
                "isError" => is_error = value == Json::literal("true"),
                "resultType" if value != Json::NULL => {
                    has_type = true;
                    needs_input = value.as_str().as_deref() == Some("input_required");
                }
                _ => {}
            }
        }
        Self { json, is_error, needs_input, has_type }
    }

    /// Its text blocks, joined; `None` if it has none.
    pub fn text(&self) -> Option<String> {
        let blocks = self.json.object()?.take("content")?.items()?;
        let texts: Vec<_> = blocks.iter().filter_map(|block| block.object()?.text("text")).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// A tool's own failure as an error, with the tool's text as its message.
    pub fn succeeded(self) -> Result<Self> {
        if self.is_error {
            bail!(self.text().unwrap_or_else(|| self.json.to_string()));
        }
        Ok(self)
    }

    /// The result with the `resultType` that the stateless protocol requires.
    pub fn typed(self) -> Json {
        if self.has_type { self.json } else { self.json.with_first_member(r#""resultType":"complete""#) }
    }
}
