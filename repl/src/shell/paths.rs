//! Tab completion of paths, after `@` and in a `!command`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clotho_shared::files;
use clotho_shared::text::is_terminal_control;
use rustyline::completion::Pair;

const MAX_CANDIDATES: usize = 1000;
const MAX_FOUND: usize = 50;
const SEARCH_TIMEOUT: Duration = Duration::from_millis(500);

/// Where the last word starts. A space after a backslash or inside `@"…` does not end a word.
pub(super) fn word_start(line: &str) -> usize {
    if let Some(start) = line.rfind("@\"").filter(|start| !line[start + 2..].contains('"')) {
        return start;
    }
    let mut spaces = line.rmatch_indices(char::is_whitespace);
    spaces.find(|(at, _)| !line[..*at].ends_with('\\')).map_or(0, |(at, space)| at + space.len())
}

/// `word` is what follows the `@`. If no path starts with it, the project may be searched for one that contains it.
pub(super) fn mentions(word: &str, may_search: bool) -> Vec<Pair> {
    let is_quoted = word.starts_with('"');
    let typed = word.trim_start_matches('"').replace("\\ ", " ");
    let spell = |path: &str| match (is_quoted, path.ends_with('/')) {
        (true, true) => format!("@\"{path}"),
        (true, false) => format!("@\"{path}\" "),
        (false, is_folder) => format!("@{}{}", path.replace(' ', "\\ "), if is_folder { "" } else { " " }),
    };

    let listed = starting_with(&typed);
    if !listed.is_empty() || typed.is_empty() || !may_search {
        return listed.iter().map(|path| Pair { display: last_part(path).into(), replacement: spell(path) }).collect();
    }

    // What several have in common need not contain the word, so they are only listed.
    let found = containing(&typed);
    let replacement = |path| if found.len() == 1 { spell(path) } else { format!("@{word}") };
    found.iter().map(|path| Pair { display: path.clone(), replacement: replacement(path) }).collect()
}

pub(super) fn shell_words(word: &str) -> Vec<Pair> {
    let typed = word.replace('\\', "");
    let escape = |c: char| if c.is_alphanumeric() || "/._-~+,@".contains(c) { c.into() } else { format!("\\{c}") };
    let pair = |path: &String| {
        let escaped: String = path.chars().map(escape).collect();
        Pair { display: last_part(path).into(), replacement: escaped + if path.ends_with('/') { "" } else { " " } }
    };
    starting_with(&typed).iter().map(pair).collect()
}

/// A folder ends in a slash. Hidden names are offered only after a dot.
fn starting_with(typed: &str) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let real_folder = match folder.strip_prefix("~/").zip(files::user_folder()) {
        Some((rest, user_folder)) => user_folder.join(rest),
        None => PathBuf::from(".").join(folder),
    };

    let entries = std::fs::read_dir(real_folder).into_iter().flatten().flatten();
    let paths = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_wanted = name.starts_with(start) && (!start.is_empty() || !name.starts_with('.')) && can_be_typed(&name);
        is_wanted.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    });
    let mut paths: Vec<_> = paths.take(MAX_CANDIDATES).collect();
    paths.sort();
    paths
}

/// The files below the working folder whose name, or whose path if `typed` has a slash, contains it.
fn containing(typed: &str) -> Vec<String> {
    let typed = typed.to_lowercase();
    let started = Instant::now();
    let walk = ignore::WalkBuilder::new(".").require_git(false).build();
    let files = walk.take_while(|_| started.elapsed() < SEARCH_TIMEOUT).flatten().filter_map(|entry| {
        let path = entry.path().strip_prefix(Path::new(".")).ok()?.to_str()?;
        let searched = if typed.contains('/') { path } else { last_part(path) };
        let is_wanted = searched.to_lowercase().contains(&typed) && can_be_typed(path) && entry.path().is_file();
        is_wanted.then(|| path.to_owned())
    });
    let mut files: Vec<_> = files.take(MAX_FOUND).collect();
    files.sort();
    files
}

fn can_be_typed(name: &str) -> bool {
    !name.contains(is_terminal_control)
}

fn last_part(path: &str) -> &str {
    &path[path.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1)..]
}
