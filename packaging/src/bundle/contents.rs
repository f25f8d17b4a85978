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
    listed: Gitignore,
}

impl Bundle {
    /// The project's tree, and then one for each server with a source.
    pub(super) fn trees(&self, excluded: &[&Path]) -> Result<Vec<Tree>> {
        let real = |path: &Path| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
        let (root, excluded) =
            (real(&self.root)?, excluded.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>());
        let mut trees = vec![Tree::new(root.clone(), PathBuf::new(), &["dist", ".venv"], &excluded)?];
        for (server, source) in
            self.tools.mcp_servers.iter().filter_map(|server| Some((server, server.source.as_ref()?)))
        {
            let tree = Tree::new(real(&root.join(&source.value))?, server.packed_folder(), &["src"], &excluded)?;
            trees[0]
                .excluded
                .extend([tree.folder.clone(), root.join(&tree.packed_as)].into_iter().filter(|folder| *folder != root));
            trees.push(tree);
        }
        Ok(trees)
    }
}

impl Tree {
    fn new(folder: PathBuf, packed_as: PathBuf, left_out: &'static [&str], excluded: &[PathBuf]) -> Result<Self> {
        let (file, mut listed) = (folder.join(IGNORE_FILE), GitignoreBuilder::new(&folder));
        for (index, line) in files::read_text(&file)?.unwrap_or_default().lines().map(str::trim).enumerate() {
            // To Zil a plain name means the top level. At any depth, `lib` would gut node_modules.
            let (sign, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
            let is_plain =
                !pattern.is_empty() && !pattern.starts_with(['#', '/']) && !pattern.contains(['*', '?', '[']);
            let line = if is_plain { format!("{sign}/{}", pattern.trim_start_matches("./")) } else { line.into() };
            listed.add_line(None, &line).with_context(|| format!("{}:{}:1", file.display(), index + 1))?;
        }
        Ok(Self { listed: listed.build()?, folder, packed_as, left_out, excluded: excluded.into() })
    }

    /// Its files, folders and links in order of name, each with its name in the archive.
    pub(super) fn walk(&self) -> impl Iterator<Item = Result<(ignore::DirEntry, PathBuf)>> {
        let (tree, mut walk) = (self.clone(), WalkBuilder::new(&self.folder));
        walk.standard_filters(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| tree.keeps(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir())));
        walk.build().skip(1).map(|entry| {
            let entry = entry?;
            let name = self.packed_as.join(entry.path().strip_prefix(&self.folder)?);
            Ok((entry, name))
        })
    }

    /// The part of a file's path that keeps it out, if one does.
    pub(super) fn obstacle<'a>(&self, relative: &'a Path) -> Option<&'a Path> {
        let mut parts = relative.ancestors().filter(|part| part.file_name().is_some());
        parts.find(|part| !self.keeps(&self.folder.join(part).components().collect::<PathBuf>(), *part != relative))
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
        match self.listed.matched(path, is_folder) {
            Match::None if is_folder => {
                // A package may be called `test`, as @playwright/test is.
                let is_tests = ["test", "tests"].contains(&&*name) && !is_package(path);
                let is_at_top = path.parent() == Some(&self.folder);
                let is_build_context =
                    [".gcloudignore", "Dockerfile", "clotho"].iter().all(|file| path.join(file).exists());
                !(is_tests
                    || is_build_context
                    || name == "__pycache__"
                    || (is_at_top && self.left_out.contains(&&*name)))
            }
            Match::None => {
                lower.strip_suffix(".env").is_none_or(|stem| EXAMPLE_ENDINGS.contains(&&*format!(".{stem}")))
            }
            listed => !listed.is_ignore(),
        }
    }
}

fn is_package(folder: &Path) -> bool {
    folder.ancestors().skip(1).take(2).any(|parent| parent.ends_with("node_modules"))
        && folder.join("package.json").exists()
}
