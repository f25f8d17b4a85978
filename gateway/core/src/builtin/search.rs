//! The tools that find files and lines. Both skip what `.gitignore` lists.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::read::read_text;
use super::{Builtin, Output, Workspace, blocking};

const MAX_MATCHES: usize = 1000;
const MAX_LINE: usize = 400;

/// Lists the files whose paths match a glob, such as `src/**/*.rs`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Glob {
    pattern: String,
    /// The folder to search; the working folder by default.
    path: Option<String>,
}

/// Finds the lines that match a regular expression, as `path:line:text`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Grep {
    pattern: String,
    /// The file or folder to search; the working folder by default.
    path: Option<String>,
    /// Search only files whose name or path matches this glob.
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

impl Builtin for Glob {
    const NAME: &'static str = "glob";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        let glob = matcher(&self.pattern)?;
        search(workspace, self.path, move |file| {
            let is_match = glob.is_match(file.below_root) || glob.is_match(file.path);
            if is_match { vec![file.shown.display().to_string()] } else { Vec::new() }
        })
        .await
    }

    fn only_reads(&self) -> Option<&str> {
        Some(self.path.as_deref().unwrap_or("."))
    }
}

impl Builtin for Grep {
    const NAME: &'static str = "grep";

    async fn run(self, workspace: Workspace) -> Result<Output> {
        let regex = RegexBuilder::new(&self.pattern).case_insensitive(self.ignore_case).build()?;
        let glob = self.glob.as_deref().map(matcher).transpose()?;
        search(workspace, self.path, move |file| {
            let is_wanted = |glob: &GlobMatcher| {
                glob.is_match(file.below_root) || file.path.file_name().is_some_and(|name| glob.is_match(name))
            };
            if !glob.as_ref().is_none_or(is_wanted) {
                return Vec::new();
            }
            // Binary and unreadable files have no lines to match.
            let Ok(text) = read_text(file.path) else { return Vec::new() };
            let matching = text.lines().enumerate().filter(|(_, line)| regex.is_match(line)).take(MAX_MATCHES + 1);
            let describe = |(index, line): (usize, &str)| {
                let (kept, cut) = line.split_at(line.floor_char_boundary(MAX_LINE));
                format!("{}:{}:{kept}{}", file.shown.display(), index + 1, if cut.is_empty() { "" } else { "…" })
            };
            matching.map(describe).collect()
        })
        .await
    }

    fn only_reads(&self) -> Option<&str> {
        Some(self.path.as_deref().unwrap_or("."))
    }
}

struct Visited<'a> {
    path: &'a Path,
    below_root: &'a Path,
    /// As another tool would be given it.
    shown: &'a Path,
}

async fn search(
    workspace: Workspace,
    root: Option<String>,
    examine: impl Fn(Visited) -> Vec<String> + Send + 'static,
) -> Result<Output> {
    let cancelled = CancellationToken::new();
    let _on_cancel = cancelled.clone().drop_guard();
    blocking(move || {
        let root = workspace.path(root.as_deref().unwrap_or("."));
        let root = root.canonicalize().with_context(|| format!("cannot search {}", root.display()))?;
        let folder = workspace.folder.canonicalize().unwrap_or_default();
        let private: Option<PathBuf> = workspace.home.and_then(|home| home.path().canonicalize().ok());
        let walk = ignore::WalkBuilder::new(&root)
            .hidden(false)
            .require_git(false)
            .filter_entry(move |entry| entry.file_name() != ".git" && Some(entry.path()) != private.as_deref())
            .sort_by_file_name(Ord::cmp)
            .build();
        let files = walk
            .take_while(|_| !cancelled.is_cancelled())
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let mut matches = files.flat_map(|entry| {
            let path = entry.path();
            examine(Visited {
                path,
                below_root: path.strip_prefix(&root).unwrap_or(path),
                shown: path.strip_prefix(&folder).unwrap_or(path),
            })
        });
        let mut text = String::new();
        for line in matches.by_ref().take(MAX_MATCHES) {
            writeln!(text, "{line}")?;
        }
        if matches.next().is_some() {
            writeln!(text, "[only the first {MAX_MATCHES} matches are shown; narrow the search]")?;
        }
        Ok(Output::text(if text.is_empty() { "No matches.".into() } else { text }))
    })
    .await
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    Ok(GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build()?.compile_matcher())
}
