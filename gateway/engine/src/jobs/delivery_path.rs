//! Where a file is delivered. A template's value may have come from a model or a server, so it only picks a name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_shared::files::{expand_tilde, stays_inside};
use clotho_shared::rules::resolve_links;
use clotho_shared::text::one_line;

/// Refuses a path, as it is written, that cannot be what was meant.
pub(super) fn check(written: &str) -> Result<()> {
    let name = written.rsplit('/').next().unwrap_or_default();
    let names_a_folder = matches!(name.trim(), "" | "." | "..") || written == "~";
    ensure!(!names_a_folder, "this names no file; write one such as \"reports/{{{{ run.date }}}}.md\"");

    let is_for_a_shell = written.starts_with('$') || written.contains("${") || written.contains("$(");
    ensure!(
        !is_for_a_shell,
        "no shell reads this path; write ~ for your home folder, and {{{{ run.date }}}} for the date"
    );
    Ok(())
}

/// The real path of the file. `filled` is `written` with its templates filled in. This blocks.
pub(super) fn resolve(folder: &Path, written: &str, filled: &str) -> Result<PathBuf> {
    let literal = written.split_once("{{").map_or(written, |(literal, _)| literal);
    let fixed = &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)];
    let chosen = filled.strip_prefix(fixed).unwrap_or(filled);

    // A name may be hidden only if its dot is written, as in `.done` or `.report-{{ run.date }}`.
    let written_starts = written[fixed.len()..].split('/').filter_map(|part| part.split("{{").next());
    let hidden_starts: Vec<_> = written_starts.filter(|start| start.starts_with('.') && start.len() > 1).collect();
    for part in chosen.split('/') {
        let is_hidden = part.starts_with('.') && !hidden_starts.iter().any(|start| part.starts_with(start));
        let is_plain = !part.is_empty() && part != ".." && !is_hidden && !part.contains(char::is_control);
        ensure!(
            is_plain,
            "{:?} is not a plain name for a file; a template only picks a name under the folder that is written before it",
            one_line(chosen, 100)
        );
    }

    let fixed = expand_tilde(Path::new(fixed));
    let real = |path: &Path| resolve_links(path).context("the path is too long, or has a loop of links");
    let path = real(&folder.join(&fixed).join(chosen))?;

    // A link in the job's folder may have come with a repository, or have been left by an earlier step.
    for boundary in [folder.join(&fixed)].into_iter().chain(stays_inside(&fixed).then(|| folder.into())) {
        ensure!(
            path.starts_with(real(&boundary)?),
            "a link leads out of {}, to {}; if that is meant, write that path",
            boundary.display(),
            path.display()
        );
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn check(written: &str, value: &str) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("job/reports")).unwrap();
        symlink("..", root.join("job/out")).unwrap();
        symlink("../notes", root.join("job/reports/link")).unwrap();

        let path = resolve(&root.join("job"), written, &written.replace("{{ v }}", value)).ok()?;
        Some(path.strip_prefix(root).unwrap().to_str().unwrap().into())
    }

    #[test]
    fn a_value_picks_a_name_under_the_folder_that_is_written() {
        for (written, value, expected) in [
            ("reports/{{ v }}.md", "2026-01-05", Some("job/reports/2026-01-05.md")),
            ("reports/{{ v }}/.done", "acme/web", Some("job/reports/acme/web/.done")),
            ("../reports/{{ v }}", "a", Some("reports/a")),
            (".report", "", Some("job/.report")),
            (".report-{{ v }}", "a", Some("job/.report-a")),
            (".{{ v }}", "git/config", None),
            ("{{ v }}/.done", ".git", None),
            ("{{ v }}", "~/a", Some("job/~/a")),
            ("reports/{{ v }}.md", "../a", None),
            ("reports/{{ v }}.md", "a\nb", None),
            ("reports/{{ v }}", "link", None),
            ("{{ v }}", "/a", None),
            ("{{ v }}", ".git/hooks/pre-commit", None),
            ("{{ v }}", "", None),
            ("out/a.md", "", None),
        ] {
            assert_eq!(check(written, value).as_deref(), expected, "{written} {value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_value_leaves_the_folder(value in "(\\.\\.|/|\\.|a|~|link|out){0,6}") {
            if let Some(path) = check("reports/{{ v }}", &value) {
                prop_assert!(path.starts_with("job/reports/"), "{}", path);
            }
        }
    }
}
