//! Config files that come with a project, and the user's trust in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ServerEntry, TOOLFLOW_FILE};
use crate::files::{self, Stored};
use crate::skills::Skill;
use crate::{Home, digest};

/// From the weakest to the strongest.
const FILE_NAMES: [&str; 4] = [TOOLFLOW_FILE, ".mcp.json", ".zenflow/settings.json", ".clotho/config.json"];

/// `folder` and, inside a git repository, each folder above it up to the root.
pub fn project_folders(folder: &Path) -> Vec<&Path> {
    let depth = folder.ancestors().position(|ancestor| ancestor.join(".git").exists()).unwrap_or(0);
    folder.ancestors().take(depth + 1).collect()
}

/// How far the links and imports of the files in `folder` may lead: to the root of its repository. A repository that
/// has the user's folder in it, as one of dotfiles does, is no project, so then they stay in `folder`. This blocks.
pub fn project_root<'a>(folder: &'a Path, user_folder: Option<&Path>) -> &'a Path {
    let root = project_folders(folder).pop().unwrap_or(folder);
    let user_folder = user_folder.and_then(|user| user.canonicalize().ok());
    let has_user_folder = root.canonicalize().is_ok_and(|root| user_folder.is_some_and(|user| user.starts_with(root)));
    if has_user_folder { folder } else { root }
}

/// A place where a project's config may be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectFile {
    pub path: PathBuf,
    pub project: PathBuf,
}

impl ProjectFile {
    /// Every place to look, whether or not a file is there: in `folder` and, inside a git
    /// repository, up to its root. A later one is laid over an earlier one.
    pub fn around(folder: &Path, home: &Home) -> Vec<Self> {
        let canonical = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let default_config = Home::usual().map(|usual| usual.config());
        let user_configs: Vec<_> = [home.config()].into_iter().chain(default_config).map(canonical).collect();

        let mut candidates = Vec::new();
        for project in project_folders(folder).into_iter().rev() {
            for name in FILE_NAMES {
                let path = project.join(name);
                if !user_configs.contains(&canonical(path.clone())) {
                    candidates.push(Self { path, project: project.into() });
                }
            }
        }
        candidates
    }
}

/// The servers and skills of projects that the user has seen and accepted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trust {
    /// Each config file's entries and each folder's skills, by name, as digests.
    files: BTreeMap<PathBuf, BTreeMap<String, String>>,
}

impl Stored for Trust {
    const VERSION: u32 = 1;
}

impl Trust {
    pub fn read(home: &Home) -> Result<Self> {
        Ok(Self::load(&home.trust())?.unwrap_or_default())
    }

    pub fn covers(&self, file: &Path, name: &str, entry: &ServerEntry) -> bool {
        self.files.get(file).and_then(|entries| entries.get(name)) == Some(&fingerprint(entry))
    }

    pub(crate) fn covers_skill(&self, skill: &Skill) -> bool {
        let (folder, name, digest) = skill.fingerprint();
        self.files.get(folder).and_then(|skills| skills.get(&name)) == Some(&digest)
    }

    pub fn grant<'a>(
        home: &Home,
        entries: impl IntoIterator<Item = (&'a Path, &'a str, &'a ServerEntry)>,
    ) -> Result<()> {
        Self::add(home, entries.into_iter().map(|(file, name, entry)| (file, name.into(), fingerprint(entry))))
    }

    pub fn grant_skills(home: &Home, skills: &[Skill]) -> Result<()> {
        Self::add(home, skills.iter().map(Skill::fingerprint))
    }

    fn add<'a>(home: &Home, digests: impl Iterator<Item = (&'a Path, String, String)>) -> Result<()> {
        let _lock = files::lock_folder_of(&home.trust())?;
        let mut trust = Self::read(home)?;
        for (path, name, digest) in digests {
            trust.files.entry(path.into()).or_default().insert(name, digest);
        }
        trust.save(&home.trust())
    }

    /// Returns how many entries were trusted in these files, or skills in these folders.
    pub fn revoke<'a>(home: &Home, files: impl Iterator<Item = &'a Path>) -> Result<usize> {
        let _lock = files::lock_folder_of(&home.trust())?;
        let mut trust = Self::read(home)?;
        let mut count = 0;
        for file in files {
            if let Some(entries) = trust.files.remove(file) {
                count += entries.len();
            }
        }
        trust.save(&home.trust())?;
        Ok(count)
    }
}

/// Keys at their defaults do not count, so that a release which adds one keeps the trust given.
fn fingerprint(entry: &ServerEntry) -> String {
    let mut written = entry.to_json();
    written.sort_all_objects();
    digest(Value::to_string(&written))
}
