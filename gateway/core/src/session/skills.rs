//! A session's skills, and the files outside its folder that a model may read because of them. These methods block.

use std::path::{Path, PathBuf};

use clotho_shared::Home;
use clotho_shared::rules::resolve_links;
use clotho_shared::skills::{Skills, SkillsFolder};

use super::Session;

impl Session {
    /// Reads the skills as they are now, and lets the built-ins read their files until the next call. Each turn calls
    /// this, so a tool call searches no folder, and a session without a model never does.
    pub fn load_skills(&self) -> Skills {
        let Some(home) = self.gateway.home.as_ref().filter(|_| !self.client.is_remote) else {
            return Skills::default();
        };
        let places = SkillsFolder::around(&self.client.folder, home, self.user_folder());
        let skills = Skills::find(&places, home, |file| self.why_withheld(file));
        *self.instruction_paths.lock() = instruction_paths(&skills, home);
        skills
    }

    /// The client's `$HOME`.
    pub fn user_folder(&self) -> Option<&Path> {
        self.client.env.get("HOME").map(Path::new).filter(|folder| folder.is_absolute())
    }

    /// A sandbox has the working folder already, and a command in it could replace a path there with a link.
    pub(crate) fn instruction_paths_for_sandbox(&self) -> Vec<PathBuf> {
        let Ok(working) = self.client.folder.canonicalize() else { return Vec::new() };
        self.instruction_paths.lock().iter().filter(|path| !path.starts_with(&working)).cloned().collect()
    }

    /// Whether a path is a workspace file or a part of a skill, once its links are followed.
    pub(crate) fn is_instruction(&self, path: &Path) -> bool {
        let Some(real) = resolve_links(path) else { return false };
        self.instruction_paths.lock().iter().any(|allowed| real.starts_with(allowed))
    }
}

/// The real paths of the usable skills and of the workspace files.
fn instruction_paths(skills: &Skills, home: &Home) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        skills.usable.iter().flat_map(|skill| [&skill.real_folder, &skill.real_path]).cloned().collect();
    paths.extend(home.workspace_files().iter().flat_map(|file| file.canonicalize()).filter(|file| file.is_file()));

    // A skill's folder may be a link to one that has the logins in it.
    let private = resolve_links(home.path());
    paths.retain(|path| private.as_ref().is_some_and(|private| !private.starts_with(path)));
    paths
}
