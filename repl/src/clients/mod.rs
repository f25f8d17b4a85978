//! Other MCP clients: where they keep their servers, and in what form.

mod contents;
mod file;
mod places;
mod shape;
mod switches;
mod syntax;
mod tool_rules;
mod translate;
mod yaml_file;

use std::time::Duration;

pub(crate) use contents::{Contents, Section, TheirServer};
pub(crate) use file::ClientFile;
pub(crate) use places::{Place, Source};
pub(crate) use shape::{at, servers_in};
pub(crate) use syntax::read;
pub(crate) use translate::{command_line, is_clotho};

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
    Opencode,
    Zed,
    Goose,
    Cline,
    Mcporter,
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
            Self::Opencode => "opencode",
            Self::Zed => "Zed",
            Self::Goose => "goose",
            Self::Cline => "Cline",
            Self::Mcporter => "mcporter",
        }
    }

    /// A little less than the time after which it gives up on a call, where it does.
    pub(crate) fn detach_after(self) -> Option<Duration> {
        match self {
            Self::ClaudeDesktop | Self::Cursor | Self::Windsurf | Self::Opencode | Self::Zed | Self::Cline => {
                Some(Duration::from_secs(50))
            }
            // Gemini CLI waits ten minutes, and our entry has the other two do the same.
            Self::Gemini | Self::Codex | Self::Goose => Some(Duration::from_secs(540)),
            // mcporter disconnects after each call, which would cancel one that has been detached.
            Self::ClaudeCode | Self::Vscode | Self::Mcporter => None,
        }
    }

    /// Whether it starts a stdio server in the project that is open, or gives it that project as a root.
    pub(crate) fn runs_servers_in_project(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Windsurf | Self::Cline | Self::Mcporter)
    }
}
