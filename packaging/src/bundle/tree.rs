//! Which files go into an archive, and under which names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::config::TOOLFLOW_SECRETS_FILE;
use clotho_shared::files;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{Match, WalkBuilder};

use super::manifest::Bundle;

const IGNORE_FILE: &str = ".bundleignore";
const EXAMPLE_ENDINGS: [&str; 3] = [".example", ".sample", ".template"];

/// A folder that is packed: the project's, or one server's source.
#[derive(Clone)]
pub(super) struct Tree {
    pub(super) folder: PathBuf,
    pub(super) packed_as: PathBuf,
    /// Names that are left out at its top level only.
    left_out: &'static [&'static str],
    /// What is packed elsewhere, or must not be.
    excluded: Vec<PathBuf>,
    ignore_rules: Gitignore,
    /// The project's, for a source in its folder. The source's own come first.
    outer_rules: Gitignore,
}

impl Bundle {
    /// The project's tree, and then one for each server with a source.
    pub(super) fn trees(&self, excluded: &[&Path]) -> Result<Vec<Tree>> {
        let canonical = |path: &Path| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
        let root = canonical(&self.root)?;
        let excluded: Vec<_> = excluded.iter().filter_map(|path| path.canonicalize().ok()).collect();

        let mut trees = vec![Tree::new(root.clone(), PathBuf::new(), &["dist", ".venv"], &excluded)?];
        for server in &self.tools.mcp_servers {
            let Some(source) = &server.source else { continue };
            let folder = canonical(&root.join(&source.value))?;
            let mut tree = Tree::new(folder, server.packed_folder(), &["src"], &excluded)?;
            if tree.folder.starts_with(&root) {
                tree.outer_rules = trees[0].ignore_rules.clone();
            }
            for folder in [tree.folder.clone(), root.join(&tree.packed_as)] {
                if folder != root {
                    trees[0].excluded.push(folder);
                }
            }
            trees.push(tree);
        }
        Ok(trees)
    }
}

impl Tree {
    fn new(folder: PathBuf, packed_as: PathBuf, left_out: &'static [&str], excluded: &[PathBuf]) -> Result<Self> {
        let ignore_rules = read_ignore_file(&folder)?;
        let outer_rules = Gitignore::empty();
        Ok(Self { ignore_rules, outer_rules, folder, packed_as, left_out, excluded: excluded.into() })
    }

    /// Its files, folders and links in order of name, each with its name in the archive.
    pub(super) fn walk(&self) -> impl Iterator<Item = Result<(ignore::DirEntry, PathBuf)>> {
        let tree = self.clone();
        let mut walk = WalkBuilder::new(&self.folder);
        walk.standard_filters(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| tree.keeps(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir())));
        walk.build().skip(1).map(|entry| {
            let entry = entry?;
            let name = self.packed_as.join(entry.path().strip_prefix(&self.folder)?);
            Ok((entry, name))
        })
    }

    /// The part of a file's path that keeps it out, if one does.
    pub(super) fn excluded_part<'a>(&self, relative: &'a Path) -> Option<&'a Path> {
        let mut parts = relative.ancestors().filter(|part| part.file_name().is_some());
        parts.find(|part| {
            let path: PathBuf = self.folder.join(part).components().collect();
            let is_folder = *part != relative;
            !self.keeps(&path, is_folder)
        })
    }

    fn keeps(&self, path: &Path, is_folder: bool) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lower = name.to_lowercase();
        let is_example = EXAMPLE_ENDINGS.iter().any(|ending| lower.ends_with(ending));
        let holds_secrets =
            lower == ".env" || (lower.starts_with(".env.") && !is_example) || name == TOOLFLOW_SECRETS_FILE;
        if holds_secrets || name == ".git" || self.excluded.iter().any(|excluded| excluded == path) {
            return false;
        }

        match self.ignore_rules.matched(path, is_folder).or(self.outer_rules.matched(path, is_folder)) {
            Match::None if is_folder => !self.skips_folder_by_default(path, &name),
            Match::None => {
                lower.strip_suffix(".env").is_none_or(|stem| EXAMPLE_ENDINGS.contains(&format!(".{stem}").as_str()))
            }
            ignore_rules => !ignore_rules.is_ignore(),
        }
    }

    fn skips_folder_by_default(&self, path: &Path, name: &str) -> bool {
        // A package may be called `test`, as @playwright/test is.
        let is_tests = matches!(name, "test" | "tests") && !is_package(path);
        let is_build_context = [".gcloudignore", "Dockerfile", "clotho"].iter().all(|file| path.join(file).exists());
        let is_left_out = path.parent() == Some(&self.folder) && self.left_out.contains(&name);
        is_tests || is_build_context || is_left_out || name == "__pycache__"
    }
}

fn read_ignore_file(folder: &Path) -> Result<Gitignore> {
    let file = folder.join(IGNORE_FILE);
    let text = files::read_text(&file)?.unwrap_or_default();

    let mut rules = GitignoreBuilder::new(folder);
    for (index, line) in text.lines().map(str::trim).enumerate() {
        // To Zil, a plain name means the top level. At any depth, `lib` would also match inside node_modules.
        let (sign, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
        let is_plain = !pattern.is_empty() && !pattern.starts_with(['#', '/']) && !pattern.contains(['*', '?', '[']);
        let rule = if is_plain { format!("{sign}/{}", pattern.trim_start_matches("./")) } else { line.into() };
        rules.add_line(None, &rule).with_context(|| format!("{}:{}:1", file.display(), index + 1))?;
    }
    Ok(rules.build()?)
}

fn is_package(folder: &Path) -> bool {
    folder.ancestors().skip(1).take(2).any(|parent| parent.ends_with("node_modules"))
        && folder.join("package.json").exists()
}
