//! Another client's config, open for an edit that keeps its comments and layout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::config::Editor;
use clotho_shared::files;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table};

use super::{OtherClient, is_toml};

pub(crate) struct ClientFile {
    pub(crate) path: PathBuf,
    pub(crate) original: String,
    section: &'static str,
    syntax: Syntax,
}

enum Syntax {
    Json(Editor),
    Toml(DocumentMut),
}

impl OtherClient {
    /// The key that it keeps its servers under.
    pub(crate) fn section(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }

    /// A whole config with only this entry in it.
    pub(crate) fn snippet(self, name: &str, entry: &Value) -> Result<String> {
        if self != Self::Codex {
            return Ok(format!("{:#}", json!({self.section(): {name: entry}})));
        }

        let mut document = DocumentMut::new();
        set_in_toml(&mut document, self.section(), name, entry)?;
        Ok(document.to_string())
    }
}

impl ClientFile {
    pub(crate) fn open(client: OtherClient, path: &Path) -> Result<Self> {
        let original = files::read_text(path)?.unwrap_or_default();
        let syntax = if is_toml(path) { Syntax::Toml(original.parse()?) } else { Syntax::Json(Editor::open(path)?) };
        Ok(Self { path: path.into(), original, section: client.section(), syntax })
    }

    pub(crate) fn set(&mut self, name: &str, entry: &Value) -> Result<()> {
        match &mut self.syntax {
            Syntax::Json(editor) => editor.set(&[self.section, name], entry),
            Syntax::Toml(document) => set_in_toml(document, self.section, name, entry)?,
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) {
        match &mut self.syntax {
            Syntax::Json(editor) => _ = editor.remove(&[self.section, name]),
            Syntax::Toml(document) => {
                if let Some(servers) = document.get_mut(self.section).and_then(Item::as_table_like_mut) {
                    servers.remove(name);
                }
            }
        }
    }

    pub(crate) fn text(&self) -> String {
        match &self.syntax {
            Syntax::Json(editor) => editor.text(),
            Syntax::Toml(document) => document.to_string(),
        }
    }

    pub(crate) fn save(self) -> Result<()> {
        files::save_edit(&self.path, &self.text())
    }
}

fn set_in_toml(document: &mut DocumentMut, section: &str, name: &str, entry: &Value) -> Result<()> {
    // An implicit table is written without a header line of its own.
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document.entry(section).or_insert(Item::Table(implicit)).as_table_like_mut();
    let servers = servers.ok_or_else(|| anyhow::anyhow!("`{section}` in its config is not a table"))?;
    servers.insert(name, Item::Table(toml_edit::ser::to_document(entry)?.into_table()));
    Ok(())
}
