//! Every row of `docs/limits.md` is named by a test, and every name is that of a row.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A line `Limit: ROW` in a comment.
struct Mark {
    row: String,
    place: String,
    is_on_test: bool,
}

/// The first cell of each row.
fn rows() -> Vec<String> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/limits.md")).unwrap();
    let cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split(" |").next());
    cells.filter(|cell| *cell != "What").map(Into::into).collect()
}

/// The Rust and TypeScript files that are ours.
fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "target" || name == "node_modules" {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            found.extend(sources(&entry.path()));
        } else if name.ends_with(".rs") || name.ends_with(".ts") {
            found.push(entry.path());
        }
    }
    found
}

fn marks_in(path: &Path) -> Vec<Mark> {
    let (prefix, test_starts) = match path.extension().is_some_and(|extension| extension == "rs") {
        true => ("/// Limit: ", &["#[test]", "#[tokio::test"][..]),
        false => ("// Limit: ", &["test("][..]),
    };
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = text.lines().map(str::trim).collect();

    let mut marks = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let Some(row) = line.strip_prefix(prefix) else { continue };
        let next = lines[index..].iter().find(|line| !line.starts_with("//") && !line.starts_with("#[cfg"));
        marks.push(Mark {
            row: row.into(),
            place: format!("{}:{}", path.strip_prefix(ROOT).unwrap().display(), index + 1),
            is_on_test: next.is_some_and(|next| test_starts.iter().any(|start| next.starts_with(start))),
        });
    }
    marks
}

#[test]
fn every_row_is_named_by_a_test_and_every_name_is_a_row() {
    let rows = rows();
    let marks: Vec<_> = sources(Path::new(ROOT)).iter().flat_map(|path| marks_in(path)).collect();
    assert!(rows.len() > 100, "only {} rows were found", rows.len());

    let mut problems = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        if rows[..index].contains(row) {
            problems.push(format!("two rows have the name: {row}"));
        }
        if !marks.iter().any(|mark| mark.row == *row) {
            problems.push(format!("no test names the row: {row}"));
        }
    }
    for Mark { row, place, is_on_test } in marks {
        if !rows.contains(&row) {
            problems.push(format!("{place}: there is no row: {row}"));
        }
        if !is_on_test {
            problems.push(format!("{place}: this line must be in the comment above a test"));
        }
    }
    assert!(problems.is_empty(), "docs/limits.md and its tests differ:\n{}", problems.join("\n"));
}
