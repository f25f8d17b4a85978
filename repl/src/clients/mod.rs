//! Other MCP clients: where they keep their servers, and in what form.

mod file;
mod translate;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::config::Document;
use clotho_shared::{UsageError, files};
pub(crate) use file::ClientFile;
use serde_json::Value;
pub(crate) use translate::{Translated, translate};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OtherClient {
    ClaudeDesktop,
    #[value(alias = "claude")]
    ClaudeCode,
    Cursor,
    #[value(alias = "vs-code", alias = "code")]
    Vscode,
    Windsurf,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

impl OtherClient {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Windsurf => "Windsurf",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// The files with the user's own servers. The client writes new ones to the first.
    pub(crate) fn user_files(self) -> Result<Vec<PathBuf>> {
        let folders = directories::BaseDirs::new().context("cannot find your home folder")?;
        let user = folders.home_dir();
        let config = folders.config_dir();
        let env_or = |variable: &str, default: PathBuf| {
            std::env::var_os(variable).filter(|path| !path.is_empty()).map_or(default, Into::into)
        };
        Ok(match self {
            Self::ClaudeDesktop => vec![config.join("Claude/claude_desktop_config.json")],
            Self::ClaudeCode => vec![env_or("CLAUDE_CONFIG_DIR", user.into()).join(".claude.json")],
            Self::Cursor => vec![user.join(".cursor/mcp.json")],
            Self::Vscode => vec![config.join("Code/User/mcp.json"), config.join("Code/User/settings.json")],
            Self::Windsurf => vec![user.join(".codeium/windsurf/mcp_config.json")],
            Self::Codex => vec![env_or("CODEX_HOME", user.join(".codex")).join("config.toml")],
            Self::Gemini => vec![user.join(".gemini/settings.json")],
        })
    }

    /// Its file in a project, unless clotho reads that file itself.
    pub(crate) fn project_file(self) -> Option<&'static str> {
        match self {
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::Vscode => Some(".vscode/mcp.json"),
            Self::Codex => Some(".codex/config.toml"),
            Self::Gemini => Some(".gemini/settings.json"),
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Windsurf => None,
        }
    }
}

/// Reads a client's file as JSON, whichever syntax it has. A missing file gives `null`.
pub(crate) fn read(path: &Path) -> Result<Value> {
    let text = files::read_text_or_pipe(path)?.unwrap_or_default();
    if !is_toml(path) {
        return Ok(Document::parse(path, &text)?.to_value());
    }

    toml_edit::de::from_str(&text).map_err(|error| {
        let before = &text[..error.span().map_or(0, |span| span.start)];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        UsageError(format!("{}:{line}:{column}: {}", path.display(), error.message())).into()
    })
}

pub(crate) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// The servers in a file, or in one project's part of it, under any client's key for them.
pub(crate) fn servers_in(document: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let sections =
        [&document["mcpServers"], &document["servers"], &document["mcp_servers"], &document["mcp"]["servers"]];
    sections.into_iter().filter_map(Value::as_object).flatten()
}

/// Whether an entry runs clotho itself as a server.
pub(crate) fn is_clotho(entry: &Value) -> bool {
    let command = Path::new(entry["command"].as_str().unwrap_or_default());
    let runs_clotho = command.file_name().is_some_and(|name| name == "clotho");
    runs_clotho && entry["args"].as_array().is_some_and(|args| args.iter().any(|word| word == "serve"))
}
