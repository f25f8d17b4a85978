//! The tools that find files and lines. Both skip what `.gitignore` lists.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::rules::{PathFilter, ValuePattern};
use globset::{GlobBuilder, GlobMatcher};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::read::read_text;
use super::{Builtin, Output, Workspace, blocking};
use crate::secret_files::{has_private_key, has_secret_name};

const MAX_MATCHES: usize = 1000;
const MAX_LINE: usize = 400;
const MAX_NAMED_SECRET_FILES: usize = 10;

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
        search(Self::NAME, workspace, self.path, move |file| {
            let is_match = glob.is_match(file.below_root) || glob.is_match(file.path);
            Found::Lines(Vec::from_iter(is_match.then(|| file.shown.display().to_string())))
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
        search(Self::NAME, workspace, self.path, move |file| {
            let is_wanted = |glob: &GlobMatcher| {
                glob.is_match(file.below_root) || file.path.file_name().is_some_and(|name| glob.is_match(name))
            };
            if !glob.as_ref().is_none_or(is_wanted) {
                return Found::Lines(Vec::new());
            }
            if has_secret_name(file.path) {
                return Found::Secret;
            }
            // Binary and unreadable files have no lines to match.
            let Ok(text) = read_text(file.path) else { return Found::Lines(Vec::new()) };
            if has_private_key(text.as_bytes()) {
                return Found::Secret;
            }
            let matching = text.lines().enumerate().filter(|(_, line)| regex.is_match(line)).take(MAX_MATCHES + 1);
            let describe = |(index, line): (usize, &str)| {
                let (kept, cut) = line.split_at(line.floor_char_boundary(MAX_LINE));
                format!("{}:{}:{kept}{}", file.shown.display(), index + 1, if cut.is_empty() { "" } else { "…" })
            };
            Found::Lines(matching.map(describe).collect())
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

enum Found {
    Lines(Vec<String>),
    /// It is left out whether it matches or not, or its text could be guessed piece by piece.
    Secret,
}

async fn search(
    tool: &'static str,
    workspace: Workspace,
    root: Option<String>,
    examine: impl Fn(Visited) -> Found + Send + 'static,
) -> Result<Output> {
    let cancelled = CancellationToken::new();
    let _on_cancel = cancelled.clone().drop_guard();
    blocking(move || {
        let root = workspace.path(root.as_deref().unwrap_or("."));
        let is_secret_link = has_secret_name(&root);
        let root = root.canonicalize().with_context(|| format!("cannot search {}", root.display()))?;
        let folder = workspace.folder.canonicalize().unwrap_or_default();
        let private: Option<PathBuf> = workspace.home.as_ref().and_then(|home| home.path().canonicalize().ok());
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
        let restrictions = restrictions_below(&root, tool, &workspace);

        let mut results = Results::default();
        for entry in files {
            let path = entry.path();
            if restrictions.iter().any(|restriction| restriction.matches(path)) {
                results.restricted += 1;
                continue;
            }
            let shown = path.strip_prefix(&folder).unwrap_or(path);
            match examine(Visited { path, below_root: path.strip_prefix(&root).unwrap_or(path), shown }) {
                Found::Lines(lines) if !is_secret_link => results.lines.extend(lines),
                _ => results.add_secret_file(shown),
            }
            if results.lines.len() > MAX_MATCHES {
                break;
            }
        }
        Ok(Output::text(results.text()))
    })
    .await
}

/// One that also holds for the root has been answered at the door.
fn restrictions_below<'a>(root: &Path, tool: &'a str, workspace: &'a Workspace) -> Vec<PathFilter<'a>> {
    let filters = workspace.restrictions_on(tool).filter_map(|(_, pattern)| match pattern {
        ValuePattern::Path(pattern) => Some(pattern.filter(workspace.folders())),
        _ => None,
    });
    filters.filter(|filter| !filter.matches(root)).collect()
}

#[derive(Default)]
struct Results {
    lines: Vec<String>,
    secret_files: Vec<String>,
    restricted: usize,
}

impl Results {
    fn add_secret_file(&mut self, path: &Path) {
        match self.secret_files.len().cmp(&MAX_NAMED_SECRET_FILES) {
            Ordering::Less => self.secret_files.push(path.display().to_string()),
            Ordering::Equal => self.secret_files.push("and more".into()),
            Ordering::Greater => {}
        }
    }

    fn text(self) -> String {
        let Self { mut lines, secret_files, restricted } = self;
        if lines.is_empty() && secret_files.is_empty() && restricted == 0 {
            return "No matches.".into();
        }

        if lines.is_empty() {
            lines.push("No matches.".into());
        } else if lines.len() > MAX_MATCHES {
            lines.truncate(MAX_MATCHES);
            lines.push(format!("[only the first {MAX_MATCHES} matches are shown; narrow the search]"));
        }
        if !secret_files.is_empty() {
            lines.push(format!("[not searched, since they may hold secrets: {}]", secret_files.join(", ")));
        }
        if restricted > 0 {
            lines.push(format!("[files that a permission rule leaves out: {restricted}]"));
        }
        lines.join("\n") + "\n"
    }
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    Ok(GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build()?.compile_matcher())
}
