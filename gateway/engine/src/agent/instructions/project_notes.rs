//! A project's notes for a model: each folder's `AGENTS.md`, or else its `CLAUDE.md` with the files that it imports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clotho_gateway_core::Session;
use clotho_shared::config::{project_folders, project_root};
use clotho_shared::files;
use clotho_shared::rules::Folders;

const CLAUDE_FILES: [&str; 2] = ["CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_IMPORTS: usize = 20;

pub(super) struct Note {
    pub(super) path: PathBuf,
    /// The line that tells the model what the text is.
    pub(super) heading: String,
    pub(super) text: String,
}

impl Note {
    pub(super) fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

struct Reader<'a> {
    session: &'a Session,
    has_read: bool,
    /// The real folder that the notes being read may not lead out of.
    root: PathBuf,
    /// Real paths, so that a file which is also linked to or imported is given once.
    seen: HashSet<PathBuf>,
    imports: usize,
    notes: Vec<Note>,
    warnings: &'a mut Vec<String>,
}

/// The notes from the root of the repository down to the working folder. This blocks.
pub(super) fn read(session: &Session, has_read: bool, warnings: &mut Vec<String>) -> Vec<Note> {
    let mut reader = Reader {
        session,
        has_read,
        root: PathBuf::new(),
        seen: HashSet::new(),
        imports: 0,
        notes: Vec::new(),
        warnings,
    };

    for folder in project_folders(&session.client.folder).into_iter().rev() {
        let Ok(root) = project_root(folder, session.user_folder()).canonicalize() else { continue };
        reader.root = root;

        let agents_file = folder.join("AGENTS.md");
        if agents_file.is_file() {
            reader.add(agents_file);
            continue;
        }
        for path in CLAUDE_FILES.map(|name| folder.join(name)).into_iter().filter(|path| path.is_file()) {
            reader.add_with_imports(path);
        }
    }
    reader.notes
}

impl Reader<'_> {
    fn add_with_imports(&mut self, path: PathBuf) {
        let Some(note) = self.add(path.clone()) else { return };
        let mentioned: Vec<String> = imports_in(&note.text).into_iter().map(Into::into).collect();
        let folders = Folders { working: path.parent().unwrap_or(&path), env: &self.session.client.env };

        // What names no file is something else, such as a person or a package.
        for import in mentioned.iter().map(|typed| folders.absolute(typed)).filter(|import| import.is_file()) {
            if import.canonicalize().is_ok_and(|real| self.seen.contains(&real)) {
                continue;
            }
            self.imports += 1;
            if self.imports > MAX_IMPORTS {
                let path = path.display();
                return self.warnings.push(format!("{path}: imports past the limit of {MAX_IMPORTS} are not read"));
            }
            self.add_with_imports(import);
        }
    }

    fn add(&mut self, path: PathBuf) -> Option<&Note> {
        let real = path.canonicalize().ok().filter(|real| self.seen.insert(real.clone()))?;
        match self.text_of(&path, &real) {
            Ok(text) => {
                let heading = format!("The project's notes, from {}:", path.display());
                self.notes.push(Note { path, heading, text });
                self.notes.last()
            }
            Err(warning) => {
                self.warnings.push(warning);
                None
            }
        }
    }

    /// A cloned project must not be able to link to a private file, or import one.
    fn text_of(&self, path: &Path, real: &Path) -> Result<String, String> {
        let home = self.session.gateway.home.as_ref().and_then(|home| home.path().canonicalize().ok());
        let is_private = home.is_some_and(|home| real.starts_with(&home) && !self.root.starts_with(&home));
        let is_in_git = |below_root: &Path| below_root.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let verb = if path.is_symlink() { "links to" } else { "is" };
        // Git's own files can hold the token that the project was cloned with.
        if is_private || real.strip_prefix(&self.root).ok().is_none_or(is_in_git) {
            return Err(format!("{} {verb} a file outside the project, and is not read", path.display()));
        }

        let text = read_for_model(self.session, path)?;
        // Any other kind of file may be the user's own data, so it gets no further than the model's `read` would.
        if files::is_markdown(real) || (self.has_read && self.session.reads_freely(real)) {
            return Ok(text);
        }
        Err(format!("{} is not read, since it {verb} a file other than Markdown that needs permission", path.display()))
    }
}

/// A file's text, unless the rules withhold it. The error is a warning for the user. This blocks.
pub(super) fn read_for_model(session: &Session, path: &Path) -> Result<String, String> {
    if let Some(reason) = session.why_withheld(path) {
        return Err(format!("{} is not read, since {reason}", path.display()));
    }
    let text = files::read_text(path).map_err(|error| error.0)?;
    Ok(session.redactor().apply(&text.unwrap_or_default()))
}

/// Each `@path` outside code.
fn imports_in(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut is_in_fence = false;
    for line in text.lines() {
        if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
            is_in_fence = !is_in_fence;
        } else if !is_in_fence {
            let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
            let mentions = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
            paths.extend(mentions.map(|path| path.trim_end_matches([',', '.', ';', ':', ')', '*'])));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_a_word_outside_code() {
        let text = "@a.md\r\nSee (@docs/b.md), `@no` or me@no.\n```\n@no\n```\n- **@../c**.";
        assert_eq!(imports_in(text), ["a.md", "docs/b.md", "../c"]);
    }
}
