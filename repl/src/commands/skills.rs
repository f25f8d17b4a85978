//! `skills`.

use std::path::Path;

use anyhow::Result;
use clotho_shared::files;
use clotho_shared::wire::ListSkills;

use crate::app::App;
use crate::cli::{Format, Slash};
use crate::terminal::{self, Table};

pub(super) async fn list(app: &mut App, format: Format) -> Result<()> {
    let list = app.request(ListSkills {}).await?;
    if format.json {
        terminal::print_json(&list.skills);
        list.warnings.iter().for_each(|warning| terminal::warning(warning));
        return Ok(());
    }

    let usable: Vec<_> = list.usable().collect();
    let when_empty = format!("No skills to use. Put one in {}/NAME/SKILL.md.", shortened(&app.home.skills()));
    Table::new(&["SKILL", "PATH", "DESCRIPTION"]).cut_to_fit().list(&usable, format, &when_empty, |skill| {
        let file = Path::new(&skill.path);
        vec![skill.name.clone(), shortened(file.parent().unwrap_or(file)), skill.description.clone()]
    });
    for problem in list.problems() {
        terminal::warning(&problem);
    }
    Ok(())
}

/// Whether a line starts with `/NAME` of a skill, and of no command. The daemon then loads it, or says why it cannot.
pub(crate) async fn is_invocation(app: &mut App, line: &str) -> Result<bool> {
    let Some(name) = line.strip_prefix('/').and_then(|rest| rest.split_whitespace().next()) else { return Ok(false) };
    // Some commands do not run in the REPL, and `deploy` is a likely name for a skill.
    if Slash::works_in_repl(&name.to_lowercase()) {
        return Ok(false);
    }
    let list = app.request(ListSkills {}).await?;
    Ok(list.skills.iter().any(|skill| skill.name.eq_ignore_ascii_case(name)))
}

/// From the working folder or the user's, where it is in one of them.
fn shortened(path: &Path) -> String {
    let below = |folder: Option<std::path::PathBuf>| Some(path.strip_prefix(folder?).ok()?.display().to_string());
    let in_user_folder = || below(files::user_folder()).map(|rest| format!("~/{rest}"));
    below(std::env::current_dir().ok()).or_else(in_user_folder).unwrap_or_else(|| path.display().to_string())
}
