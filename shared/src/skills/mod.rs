//! Skills in the Agent Skills format: where they are, and which of them may be used. Everything here blocks.

mod frontmatter;
mod skill;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use self::skill::Skill;
use crate::Home;
use crate::config::{Trust, project_folders, project_root};

/// From the strongest to the weakest.
const FOLDERS: [&str; 3] = [".clotho/skills", ".agents/skills", ".claude/skills"];
const MAX_PER_FOLDER: usize = 200;
const MAX_ENTRIES: usize = 2000;

/// A place where skills may be, each in a folder of its own.
pub struct SkillsFolder {
    pub path: PathBuf,
    /// The root of the project that it came with.
    pub project: Option<PathBuf>,
}

impl SkillsFolder {
    /// Every place to look, the strongest first: the project's from `folder` up, and then the user's.
    pub fn around(folder: &Path, home: &Home, user_folder: Option<&Path>) -> Vec<Self> {
        let mut own = vec![home.skills()];
        own.extend(user_folder.into_iter().flat_map(|user| FOLDERS[1..].iter().map(|name| user.join(name))));

        let real_user_folder = user_folder.and_then(|user| user.canonicalize().ok());
        let mut places = Vec::new();
        for project in project_folders(folder) {
            // A chat in the user's own folder has no project's skills there.
            if project.canonicalize().ok() == real_user_folder {
                continue;
            }
            let root = project_root(project, user_folder);
            let paths = FOLDERS.iter().map(|name| project.join(name)).filter(|path| !own.contains(path));
            places.extend(paths.map(|path| Self { path, project: Some(root.into()) }));
        }
        places.extend(own.into_iter().map(|path| Self { path, project: None }));
        places
    }

    /// Each `SKILL.md`, in order of name.
    fn files(&self, warnings: &mut Vec<String>) -> Vec<PathBuf> {
        let place = self.path.display();
        let entries = match self.path.read_dir() {
            Ok(entries) => entries,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Vec::new(),
            Err(error) => {
                warnings.push(format!("cannot read the skills in {place}: {error}"));
                return Vec::new();
            }
        };

        let mut folders = entries.flatten().map(|entry| entry.path());
        let mut found: Vec<_> =
            folders.by_ref().take(MAX_ENTRIES).filter_map(|folder| Skill::file_in(&folder)).collect();
        if folders.next().is_some() {
            warnings.push(format!("{place} has more than the limit of {MAX_ENTRIES} entries; the rest are not read"));
        }

        found.sort();
        if found.len() > MAX_PER_FOLDER {
            found.truncate(MAX_PER_FOLDER);
            warnings.push(format!("{place} has more than the limit of {MAX_PER_FOLDER} skills; the rest are not used"));
        }
        found
    }
}

#[derive(Default)]
pub struct Skills {
    pub usable: Vec<Skill>,
    /// A project's that are new or have changed since they were trusted.
    pub untrusted: Vec<Skill>,
    /// Those whose name a stronger one has.
    pub replaced: Vec<Skill>,
    pub broken: Vec<BrokenSkill>,
    /// Problems that belong to no one skill.
    pub warnings: Vec<String>,
}

pub struct BrokenSkill {
    pub name: String,
    pub path: PathBuf,
    pub cause: String,
}

impl Skills {
    /// `why_withheld` says why a model may not be given a file.
    pub fn find(places: &[SkillsFolder], home: &Home, why_withheld: impl Fn(&Path) -> Option<String>) -> Self {
        let mut skills = Self::default();
        let mut trust = None;
        for place in places {
            for path in place.files(&mut skills.warnings) {
                let read = match why_withheld(&path) {
                    Some(reason) => Err(reason),
                    None => Skill::read(&path, place.project.as_deref()).map_err(|error| format!("{error:#}")),
                };
                match read {
                    Ok(skill) if place.project.is_none() => skills.add(skill, true),
                    Ok(skill) => {
                        let is_trusted = trust.get_or_insert_with(|| skills.read_trust(home)).covers_skill(&skill);
                        skills.add(skill, is_trusted);
                    }
                    Err(cause) => skills.add_broken(path, cause),
                }
            }
        }
        skills
    }

    /// The skills in one folder of a bundle. Whoever serves a bundle trusts it, but no skill may lead out of its `root`.
    pub fn of_bundle(folder: &Path, root: &Path) -> Self {
        let mut skills = Self::default();
        let place = SkillsFolder { path: folder.into(), project: Some(root.into()) };
        for path in place.files(&mut skills.warnings) {
            match Skill::read(&path, Some(root)) {
                Ok(skill) => skills.add(skill, true),
                Err(error) => skills.add_broken(path, format!("{error:#}")),
            }
        }
        skills
    }

    pub fn named(&self, name: &str) -> Option<&Skill> {
        self.usable.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
    }

    fn add(&mut self, skill: Skill, is_trusted: bool) {
        // Installers link one skill into each program's folder.
        let is_same = |other: &Skill| other.real_path == skill.real_path;
        if self.usable.iter().any(is_same) || (!is_trusted && self.untrusted.iter().any(is_same)) {
            return;
        }

        if !is_trusted {
            self.untrusted.push(skill);
        } else if self.named(&skill.name).is_some() {
            self.replaced.push(skill);
        } else {
            self.usable.push(skill);
        }
    }

    fn add_broken(&mut self, path: PathBuf, cause: String) {
        self.broken.push(BrokenSkill { name: skill::default_name(&path), path, cause });
    }

    /// A file that cannot be read trusts nothing.
    fn read_trust(&mut self, home: &Home) -> Trust {
        Trust::read(home).unwrap_or_else(|error| {
            self.warnings.push(format!("{error:#}"));
            Trust::default()
        })
    }
}
