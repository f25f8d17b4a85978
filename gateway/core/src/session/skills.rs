//! A session's skills, and the files outside its folder that a model may read because of them. These methods block.

use std::path::{Path, PathBuf};

use clotho_shared::rules::resolve_links;
use clotho_shared::skills::{Skills, SkillsFolder};

use super::Session;

impl Session {
    /// They are read anew each time, so that an edit or a change of trust holds at once.
    pub fn skills(&self) -> Skills {
        let Some(home) = self.gateway.home.as_ref().filter(|_| !self.client.is_remote) else {
            return Skills::default();
        };
        let user_folder = self.client.env.get("HOME").map(Path::new).filter(|folder| folder.is_absolute());
        let places = SkillsFolder::around(&self.client.folder, home, user_folder);
        Skills::find(&places, home, |file| self.why_withheld(file))
    }

    /// The real paths of the usable skills and of the workspace files.
    fn instruction_paths(&self) -> Vec<PathBuf> {
        let Some(home) = self.gateway.home.as_ref().filter(|_| !self.client.is_remote) else { return Vec::new() };
        let mut paths: Vec<_> =
            self.skills().usable.into_iter().flat_map(|skill| [skill.real_folder, skill.real_path]).collect();
        paths.extend(home.workspace_files().iter().flat_map(|file| file.canonicalize()).filter(|file| file.is_file()));

        // A skill's folder may be a link to one that has the logins in it.
        let private = resolve_links(home.path());
        paths.retain(|path| private.as_ref().is_some_and(|private| !private.starts_with(path)));
        paths
    }

    /// A sandbox has the working folder already, and a command in it could replace a path there with a link.
    pub(crate) fn instruction_paths_for_sandbox(&self) -> Vec<PathBuf> {
        let Ok(working) = self.client.folder.canonicalize() else { return Vec::new() };
        self.instruction_paths().into_iter().filter(|path| !path.starts_with(&working)).collect()
    }

    /// Whether a path is a workspace file or a part of a skill, once its links are followed.
    pub(crate) fn is_instruction(&self, path: &Path) -> bool {
        resolve_links(path).is_some_and(|real| self.instruction_paths().iter().any(|allowed| real.starts_with(allowed)))
    }
}
