//! A glob for a path, such as `~/.ssh/**`. Matching follows links, so it blocks.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Match;
use crate::files;
use crate::selector::GLOB_CHARS;
use crate::variables::Environment;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// Linux opens no longer path.
const MAX_PATH: usize = 4096;

/// What relative paths and `~` stand for.
#[derive(Clone, Copy)]
pub struct Folders<'a> {
    pub working: &'a Path,
    pub env: &'a Environment,
}

impl Folders<'_> {
    pub fn absolute(&self, typed: impl AsRef<Path>) -> PathBuf {
        if let Ok(rest) = typed.as_ref().strip_prefix("~")
            && let Some(user_folder) = self.env.get("HOME").map(PathBuf::from).or_else(files::user_folder)
        {
            return user_folder.join(rest);
        }
        self.working.join(typed)
    }
}

#[derive(Debug)]
pub struct PathPattern {
    /// The parts before the first that has a wildcard.
    start: PathBuf,
    /// The parts from there on.
    glob: Option<GlobMatcher>,
    /// Set if a restriction holds in every folder, as for `.env`, `*.pem` and `**/secrets`.
    anywhere: Option<GlobMatcher>,
}

impl PathPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('$') || (text.starts_with('~') && Path::new(text).strip_prefix("~").is_err()) {
            return Err("its path cannot start with a variable or a user's name; write `~/` or the whole path".into());
        }
        let is_only_a_name =
            !text.trim_end_matches('/').contains('/') && !matches!(text, "~" | "~/" | "/" | "." | "./");
        let anywhere = match text.trim_end_matches("/**").trim_end_matches('/') {
            name if is_only_a_name => Some(compile(&format!("**/{name}"))?),
            glob if glob.starts_with("**/") => Some(compile(glob)?),
            _ => None,
        };

        let text = if text.ends_with('/') { format!("{text}**") } else { text.into() };
        let Some(wildcard) = text.find(GLOB_CHARS) else {
            return Ok(Self { start: text.into(), glob: None, anywhere });
        };
        let (start, glob) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        Ok(Self { start: start.into(), glob: Some(compile(glob)?), anywhere })
    }

    /// Whether the file that the path leads to is one that the pattern names.
    pub fn allows(&self, path: &Path, folders: Folders) -> bool {
        self.matched_by_glob(path, folders).is_some()
    }

    /// A wildcard does not cover `.git`, whose hooks and config name programs that git runs.
    pub fn allows_change(&self, path: &Path, folders: Folders) -> bool {
        let matched = self.matched_by_glob(path, folders);
        matched.is_some_and(|parts| !parts.iter().any(|part| part.eq_ignore_ascii_case(".git")))
    }

    pub fn ends_with_wildcard(&self) -> bool {
        self.glob.as_ref().is_some_and(|glob| glob.glob().glob().ends_with('*'))
    }

    /// Whether the path, as it is written or as it resolves, is or is under one that the pattern names.
    pub fn restricts(&self, path: &Path, folders: Folders) -> Match {
        let Some(real) = resolve_links(path) else { return Match::Unknown("the path cannot be resolved") };
        let filter = self.filter(folders);
        Match::from(filter.matches(&real) || filter.matches(&without_dots(path)))
    }

    /// For restricting many paths that are resolved already.
    pub fn filter(&self, folders: Folders) -> PathFilter<'_> {
        let start = folders.absolute(&self.start);
        PathFilter { starts: [without_dots(&start)].into_iter().chain(resolve_links(&start)).collect(), pattern: self }
    }

    /// The real path's parts after the pattern's start, if the pattern names it.
    fn matched_by_glob(&self, path: &Path, folders: Folders) -> Option<PathBuf> {
        let real = resolve_links(path)?;
        let rest = real.strip_prefix(self.trusted_start(folders)?).ok()?;
        let is_match = match &self.glob {
            Some(glob) if rest.as_os_str().is_empty() => glob.glob().glob() == "**",
            Some(glob) => glob.is_match(rest),
            None => rest.as_os_str().is_empty(),
        };
        is_match.then(|| rest.into())
    }

    /// A link in the working folder may have come with a stranger's repository, and the file that a rule names may
    /// have been replaced by one. Neither moves the rule.
    fn trusted_start(&self, folders: Folders) -> Option<PathBuf> {
        let start = folders.absolute(&self.start);
        let working = resolve_links(folders.working)?;
        if let Ok(inside) = start.strip_prefix(folders.working).or_else(|_| start.strip_prefix(&working)) {
            return Some(without_dots(&working.join(inside)));
        }
        match (&self.glob, start.parent().zip(start.file_name())) {
            (None, Some((folder, name))) => Some(resolve_links(folder)?.join(name)),
            _ => resolve_links(&start),
        }
    }
}

pub struct PathFilter<'a> {
    pattern: &'a PathPattern,
    starts: Vec<PathBuf>,
}

impl PathFilter<'_> {
    pub fn matches(&self, path: &Path) -> bool {
        let is_under = |glob: &GlobMatcher, path: &Path| path.ancestors().any(|path| glob.is_match(path));
        let mut rests = self.starts.iter().filter_map(|start| path.strip_prefix(start).ok());
        rests.any(|rest| self.pattern.glob.as_ref().is_none_or(|glob| is_under(glob, rest)))
            || self.pattern.anywhere.as_ref().is_some_and(|glob| is_under(glob, path))
    }
}

/// Where an absolute path leads. Unlike `canonicalize`, it works for a file that is yet to be written, and for a link
/// to one. `None` if there are too many links, or it is too long.
pub fn resolve_links(path: &Path) -> Option<PathBuf> {
    fn follow(mut real: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for part in path.components() {
            push(&mut real, part);
            if let Ok(target) = real.read_link() {
                *links_left = links_left.checked_sub(1)?;
                real.pop();
                real = follow(real, &target, links_left)?;
            }
        }
        Some(real)
    }

    if path.as_os_str().len() > MAX_PATH {
        return None;
    }
    let mut links_left = MAX_LINKS;
    follow(PathBuf::new(), path, &mut links_left).map(with_stored_case)
}

/// Where a file system ignores letter case, only `canonicalize` gives the stored spelling, and only of what exists.
fn with_stored_case(real: PathBuf) -> PathBuf {
    let respelt = real.ancestors().find(|ancestor| ancestor.exists()).and_then(|existing| {
        let mut stored = existing.canonicalize().ok()?;
        stored.extend(real.strip_prefix(existing).ok()?);
        Some(stored)
    });
    respelt.unwrap_or(real)
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        push(&mut plain, part);
    }
    plain
}

fn push(path: &mut PathBuf, part: Component) {
    match part {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        part => path.push(part),
    }
}

fn compile(glob: &str) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(glob).literal_separator(true).build().map_err(|error| error.to_string())?;
    Ok(glob.compile_matcher())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Whether the pattern allows the path, and whether it restricts it.
    fn check(pattern: &str, path: &str) -> (bool, bool) {
        let root = tempfile::tempdir().unwrap();
        let (user, working) = (root.path().join("user"), root.path().join("user/project"));
        fs::create_dir_all(working.join("src")).unwrap();
        fs::create_dir(user.join("keys")).unwrap();
        symlink("keys", user.join(".ssh")).unwrap();
        symlink("../keys", working.join("out")).unwrap();
        symlink("../../keys/missing", working.join("src/dangling")).unwrap();
        symlink("loop", working.join("src/loop")).unwrap();

        let env = Environment::from_iter([("HOME", user.to_str().unwrap())]);
        let folders = Folders { working: &working, env: &env };
        let (pattern, path) = (PathPattern::parse(pattern).unwrap(), folders.absolute(path));
        (pattern.allows(&path, folders), pattern.restricts(&path, folders) != Match::No)
    }

    #[test]
    fn a_path_is_matched_where_it_leads() {
        for (pattern, path, expected) in [
            ("src/**", "src/new/a.rs", (true, true)),
            ("./src/", "~/project/src", (true, true)),
            ("src/*.rs", "src/a.rs", (true, true)),
            ("src/*", "src/deep/a.rs", (false, true)),
            ("src", "src/a.rs", (false, true)),
            ("src/**", "src2/a.rs", (false, false)),
            ("src/**", "src/missing/../../a.rs", (false, false)),
            ("src/**", "src/dangling", (false, true)),
            ("src/**", "src/loop", (false, true)),
            ("out/**", "out/id", (false, true)),
            ("**", "out/../other", (false, true)),
            ("~/.ssh/**", "out/id", (true, true)),
            ("~/.ssh/**", "src/dangling", (true, true)),
            ("~/.ssh/**", "missing/../out/id", (true, true)),
            ("~/.ssh/**", "src/a.rs", (false, false)),
            (".env", "src/.env", (false, true)),
            ("*.pem", "~/keys/a.pem", (false, true)),
            ("**/keys/**", "out", (false, true)),
        ] {
            assert_eq!(check(pattern, path), expected, "{pattern} {path}");
        }
    }
}
