//! Which files are this home's, and so may be deleted. No link in a home is followed.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result};
use clotho_shared::Home;
use clotho_shared::config::TOOLFLOW_SECRETS_FILE;
use clotho_shared::files::{self, entries_of};
use clotho_shared::jobs::{self, JobFile};
use clotho_shared::variables::Environment;
use serde_json::Value;

const MAX_NAMES_SHOWN: usize = 12;

/// What is in a home's folder, which other programs may use too.
pub(super) struct HomeFiles {
    folder: PathBuf,
    own: Vec<PathBuf>,
    /// The entries of the folder that stay, whole or in part.
    kept: Vec<PathBuf>,
}

impl HomeFiles {
    pub(super) fn of(home: &Home) -> Self {
        let entries: BTreeSet<_> = entries_of(home.path()).collect();
        let known = [state_files(home), stored_files(home).into(), commonly_named(home)].concat();
        let (own, kept): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(|path| known.contains(path));
        if !is_shared(home, &kept) {
            return Self { folder: home.path().into(), own, kept };
        }

        let own = certainly_own(home);
        let kept = entries.into_iter().filter(|path| !is_covered(path, &own)).collect();
        Self { folder: home.path().into(), own, kept }
    }

    pub(super) fn keep(&mut self, path: &Path) {
        self.kept.extend(self.own.extract_if(.., |own| own == path));
    }

    /// What the user was told would stay must stay, even if the folder no longer looks shared.
    pub(super) fn keep_as_in(&mut self, shown: &Self) {
        for path in &shown.kept {
            self.keep(path);
        }
    }

    pub(super) fn delete(&self) -> Result<()> {
        let deleted = delete(&self.own);
        // These succeed only for a folder that is now empty.
        for folder in self.own.iter().filter_map(|path| path.parent()).filter(|folder| *folder != self.folder) {
            _ = fs::remove_dir(folder);
        }
        if !holds_user_folder(&self.folder) && self.folder.canonicalize().and_then(fs::remove_dir).is_ok() {
            // The home may have been a link to that folder.
            _ = fs::remove_file(&self.folder);
        }
        deleted
    }
}

impl fmt::Display for HomeFiles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kept.is_empty() {
            return write!(out, "{} and all that is in it", self.folder.display());
        }
        let names: Vec<_> = self.kept.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy())).collect();
        let (shown, rest) = names.split_at(names.len().min(MAX_NAMES_SHOWN));
        write!(out, "clotho's own files in {}, but not {}", self.folder.display(), shown.join(", "))?;
        if rest.is_empty() { Ok(()) } else { write!(out, " and {} more", rest.len()) }
    }
}

/// Whether the folder is also another program's. `~/.clotho` is, once Python Clotho has used it.
fn is_shared(home: &Home, unknown: &[PathBuf]) -> bool {
    if home.is_default() {
        let has_its_folders = unknown.iter().any(|path| path.ends_with("projects") || path.ends_with("workspace"));
        return has_its_folders || has_python_job(home);
    }
    !unknown.is_empty() || holds_user_folder(home.path())
}

/// Both programs keep jobs in one folder. Only Python Clotho delivers to Discord by itself.
fn has_python_job(home: &Home) -> bool {
    JobFile::read_all(&jobs::paths(home).unwrap_or_default()).iter().any(|file| file.unsupported.is_some())
}

fn holds_user_folder(folder: &Path) -> bool {
    let user_folder = files::user_folder().and_then(|user| user.canonicalize().ok());
    user_folder.zip(folder.canonicalize().ok()).is_some_and(|(user, folder)| user.starts_with(folder))
}

/// The daemon's own files.
fn state_files(home: &Home) -> Vec<PathBuf> {
    let logs = [home.log(), home.calls()];
    let logs = logs.iter().flat_map(|log| files::generations(log));
    let others = [home.daemon_stderr(), home.lock(), home.socket_key(), home.job_state()];
    logs.chain(others).chain([home.dashboard(), home.dashboard_redirect()]).chain(home.socket()).collect()
}

fn stored_files(home: &Home) -> [PathBuf; 6] {
    [home.secrets(), home.trust(), home.last_permissions(), home.service(), home.access_tokens(), home.switched_off()]
}

/// What a person or another program could have given the same name.
fn commonly_named(home: &Home) -> Vec<PathBuf> {
    let written = [home.config(), home.dotenv(), home.profiles(), home.history(), home.skills(), home.jobs()];
    let others = ["mcp", TOOLFLOW_SECRETS_FILE, ".DS_Store"].map(|name| home.path().join(name));
    written.into_iter().chain(others).chain(folders_of_records(home)).collect()
}

/// Each file of ours in these has an id in its name.
fn folders_of_records(home: &Home) -> [PathBuf; 5] {
    [home.chats(), home.runs(), home.usage(), home.results(), home.goals()]
}

/// What can be told from the files of others, by its name or its contents.
fn certainly_own(home: &Home) -> Vec<PathBuf> {
    let mut own = state_files(home);
    own.extend(stored_files(home).into_iter().filter(|file| has_version(file)));

    let real_folders = folders_of_records(home).into_iter().filter(|folder| !folder.is_symlink());
    own.extend(real_folders.flat_map(|folder| entries_of(&folder)).filter(|file| is_named_by_id(file)));

    let about_servers = [home.logins(), home.pins(), home.listings(), home.embeddings(), home.locks()];
    own.extend(about_servers.into_iter().filter(|folder| !folder.parent().is_some_and(Path::is_symlink)));
    own.retain(|path| path.symlink_metadata().is_ok());
    own
}

fn has_version(file: &Path) -> bool {
    let text = files::read_text(file).ok().flatten().unwrap_or_default();
    serde_json::from_str::<Value>(&text).is_ok_and(|stored| stored["version"].is_u64())
}

/// Such as `0123456789ab.model.json` or `chat-0123456789ab.jsonl`.
fn is_named_by_id(file: &Path) -> bool {
    let stem = file.file_prefix().unwrap_or_default().to_string_lossy();
    let id = stem.trim_start_matches("chat-").trim_start_matches("run-");
    file.is_file() && is_hex(id, 12)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether nothing is left of an entry once `own` is deleted.
fn is_covered(entry: &PathBuf, own: &[PathBuf]) -> bool {
    let is_parent = own.iter().any(|path| path.parent() == Some(entry));
    own.contains(entry) || (is_parent && entries_of(entry).all(|inner| own.contains(&inner)))
}

/// A service has none of this shell's variables, so it may have used the usual folder instead.
fn wherever(locate: impl Fn(&Environment) -> Option<PathBuf>) -> BTreeSet<PathBuf> {
    [Environment::current(), Environment::default()].iter().filter_map(locate).collect()
}

pub(super) fn bundles(home: &Home) -> Vec<PathBuf> {
    wherever(|env| home.installed_bundles(env)).into_iter().filter(|folder| folder.exists()).collect()
}

/// The caches that no other home uses, and this home's markers. An earlier release made no markers, so a cache without
/// any counts as the default home's.
pub(super) fn caches(home: &Home) -> Vec<PathBuf> {
    let entries: Vec<_> = wherever(Home::sandbox_caches).iter().flat_map(|folder| entries_of(folder)).collect();
    let is_cache = |path: &&PathBuf| is_hex(&path.file_name().unwrap_or_default().to_string_lossy(), 16);

    let mut own = Vec::new();
    for cache in entries.iter().filter(is_cache) {
        let markers = entries.iter().filter(|path| *path != cache && path.with_extension("") == *cache);
        let (ours, others): (Vec<_>, Vec<_>) = markers.partition(|marker| **marker == home.cache_marker(cache));
        if others.is_empty() && (!ours.is_empty() || home.is_default()) {
            own.push(cache.clone());
        }
        own.extend(ours.into_iter().cloned());
    }
    own
}

/// Deletes bundles or caches, and then our folders above them unless another home has something there.
pub(super) fn delete_outside_home(paths: &[PathBuf]) -> Result<()> {
    let deleted = delete(paths);
    for path in paths {
        let is_ours = |folder: &&Path| folder.ends_with("clotho") || folder.ends_with("clotho/bundles");
        for folder in path.ancestors().skip(1).take_while(is_ours) {
            _ = fs::remove_dir(folder);
        }
    }
    deleted
}

/// Deletes as many as it can, and returns the first failure.
fn delete(paths: &[PathBuf]) -> Result<()> {
    let delete_one = |path: &PathBuf| {
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        match if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            deleted => deleted.with_context(|| format!("cannot delete {}", path.display())),
        }
    };
    let outcomes: Vec<_> = paths.iter().map(delete_one).collect();
    outcomes.into_iter().collect()
}
