//! One skill: a folder with a `SKILL.md`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::frontmatter::Frontmatter;
use crate::text::{as_boolean, one_line};
use crate::{digest, files};

const FILE_NAME: &str = "SKILL.md";
const MAX_FILE_KIB: u64 = 256;
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

#[derive(Debug)]
pub struct Skill {
    pub name: String,
    /// On one line. Python Clotho's skills may have none.
    pub description: String,
    /// Its `SKILL.md`, as it was found.
    pub path: PathBuf,
    /// Its `SKILL.md` and its folder, with their links followed.
    pub real_path: PathBuf,
    pub real_folder: PathBuf,
    /// The whole of its `SKILL.md`.
    pub text: String,
    /// Only the user may invoke it, so the model is not told of it.
    pub is_manual: bool,
    /// What its author should know, though it works.
    pub warnings: Vec<String>,
}

impl Skill {
    /// The `SKILL.md` of a folder, in any letter case.
    pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
        let names = [FILE_NAME, "skill.md", "Skill.md", "SKILL.MD", "skill.MD", "Skill.MD"];
        names.into_iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
    }

    /// A skill of a `project` may not lead out of it, since it may have come with a clone.
    pub(super) fn read(path: &Path, project: Option<&Path>) -> Result<Self> {
        let folder = path.parent().context("it has no folder")?;
        let real_path = path.canonicalize().context("it cannot be opened")?;
        let real_folder = folder.canonicalize()?;
        if let Some(project) = project {
            let project = project.canonicalize()?;
            let is_inside = real_path.starts_with(&project) && real_folder.starts_with(&project);
            ensure!(is_inside, "it links to a place outside the project; copy it in, or link to it from your home");
        }
        // One that was installed from elsewhere must not be able to pass off a private file as its text.
        ensure!(files::is_markdown(&real_path), "it links to {}, which is not a .md file", real_path.display());
        ensure!(path.to_str().is_some(), "its path is not UTF-8; rename its folder");
        ensure!(
            real_path.metadata()?.len() <= MAX_FILE_KIB << 10,
            "it is larger than the limit of {MAX_FILE_KIB} KiB; move the details to other files in its folder"
        );

        let text = files::read_text(&real_path)?.unwrap_or_default();
        ensure!(!text.trim().is_empty(), "it is empty");
        let frontmatter = Frontmatter::of(&text).context("its frontmatter has no end; add a line of --- after it")?;

        let mut warnings = Vec::new();
        let name = choose_name(frontmatter.word("name"), path, &mut warnings);
        let description = frontmatter.get("description").unwrap_or_default();
        if description.is_empty() {
            warnings.push("it has no `description`, so the model knows only its name".into());
        } else if description.chars().count() > MAX_DESCRIPTION {
            warnings.push(format!("its `description` is cut at {MAX_DESCRIPTION} characters"));
        }
        let manual = frontmatter.word("disable-model-invocation");

        Ok(Self {
            name,
            description: one_line(&description, MAX_DESCRIPTION),
            path: path.into(),
            real_path,
            real_folder,
            is_manual: manual.is_some_and(|value| as_boolean(&value) != Some(false)),
            text,
            warnings,
        })
    }

    /// The folder that has its own folder in it.
    pub fn skills_folder(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// What a user trusts: that folder, its own folder's name, and a digest of its text.
    pub(crate) fn fingerprint(&self) -> (&Path, String, String) {
        (self.skills_folder(), folder_name(&self.path), digest(&self.text))
    }
}

fn folder_name(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into()
}

/// The folder's name, as one word that can follow a slash.
pub(super) fn default_name(path: &Path) -> String {
    folder_name(path).chars().take(MAX_NAME).map(|c| if is_name_character(c) { c } else { '-' }).collect()
}

fn choose_name(written: Option<String>, path: &Path, warnings: &mut Vec<String>) -> String {
    match written {
        Some(name) if name.chars().count() <= MAX_NAME && name.chars().all(is_name_character) => name,
        Some(name) => {
            let name = one_line(&name, MAX_NAME);
            warnings.push(format!(
                "it goes by its folder's name, since `{name}` is not one word of up to {MAX_NAME} characters"
            ));
            default_name(path)
        }
        None => default_name(path),
    }
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
}
