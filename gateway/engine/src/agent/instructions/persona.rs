//! A bundle's own system prompt and skills. Its model has no `read`, so a tool loads the skills, and no other file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_core::{Output, is_secret_file};
use clotho_shared::files;
use clotho_shared::skills::Skill;
use clotho_shared::text::did_you_mean;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const LOAD_SKILL: &str = "load_skill";
const MAX_LISTED_FILES: usize = 100;
const MAX_LISTED_DEPTH: usize = 4;
/// Room for the line that says where to go on.
const PAGE_MARGIN: usize = 200;

pub(crate) struct Persona {
    pub prompt: String,
    pub skills: Vec<Skill>,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
    offset: Option<usize>,
}

pub(crate) fn load_skill_definition() -> Value {
    json!({
        "name": LOAD_SKILL,
        "description": "Returns a skill's instructions and the names of its other files, or one of those files.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The skill's name."},
                "file": {"type": "string", "description": "A path in the skill's folder; its instructions by default."},
                "offset": {"type": "integer", "description": "Where to go on in a long text, as its last line says."},
            },
            "required": ["name"],
        },
    })
}

impl Persona {
    /// Answers a call of [`LOAD_SKILL`] in at most `budget` bytes. This blocks.
    pub(crate) fn load_skill(&self, arguments: Value, budget: usize) -> Output {
        self.page(arguments, budget).map_or_else(|error| Output::failure(format!("{error:#}")), Output::text)
    }

    fn page(&self, arguments: Value, budget: usize) -> Result<String> {
        let Arguments { name, file, offset } = serde_json::from_value(arguments).context("wrong arguments")?;
        let skill =
            self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name.trim())).with_context(|| {
                let hint = did_you_mean(&name, self.skills.iter().map(|skill| skill.name.as_str()));
                format!("there is no skill `{name}`{hint}")
            })?;
        // Models send an empty text for "not set".
        let text = match file.filter(|file| !file.is_empty()) {
            Some(file) => read_file(skill, &file)?,
            None => instructions(skill),
        };

        let start = text.floor_char_boundary(offset.unwrap_or(0));
        let end = text.floor_char_boundary(start + budget.saturating_sub(PAGE_MARGIN));
        let more =
            if end < text.len() { format!("\n[There is more; go on with offset {end}.]") } else { String::new() };
        Ok(format!("{}{more}", &text[start..end]))
    }
}

fn instructions(skill: &Skill) -> String {
    let mut names = Vec::new();
    list_files(skill, &skill.real_folder, 0, &mut names);
    if names.is_empty() {
        return skill.text.clone();
    }
    format!(
        "{}\n\nThe skill's other files, which you can load but not run:\n{}",
        skill.text.trim_end(),
        names.join("\n")
    )
}

fn list_files(skill: &Skill, folder: &Path, depth: usize, names: &mut Vec<String>) {
    let mut paths: Vec<_> = files::entries_of(folder).collect();
    paths.sort();
    for path in paths.iter().filter(|path| **path != skill.real_path) {
        let Ok(name) = path.strip_prefix(&skill.real_folder) else { continue };
        if names.len() == MAX_LISTED_FILES || is_hidden(name) {
            continue;
        }
        if locate(skill, name).is_some() {
            names.push(name.display().to_string());
        } else if depth < MAX_LISTED_DEPTH && !path.is_symlink() {
            list_files(skill, path, depth + 1, names);
        }
    }
}

/// The errors name no path of the host, and do not tell a file that is withheld from one that does not exist.
fn read_file(skill: &Skill, name: &str) -> Result<String> {
    let path = locate(skill, name.as_ref()).with_context(|| format!("{} has no file `{name}`", skill.name))?;
    let text = files::read_text(&path).ok().flatten();
    let text = text.with_context(|| format!("`{name}` is not text, or is too large"))?;
    ensure!(!text.is_empty(), "`{name}` is empty");
    Ok(text)
}

/// The real path of a file that is in the skill's folder once its links are followed, and is neither hidden nor secret.
fn locate(skill: &Skill, name: &Path) -> Option<PathBuf> {
    let path = files::stays_inside(name).then(|| skill.real_folder.join(name))?;
    let real = path.canonicalize().ok()?;
    let inside = real.strip_prefix(&skill.real_folder).ok()?;
    (real.is_file() && !is_hidden(inside) && !is_secret_file(&path)).then_some(real)
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}
