//! The names and links that stay inside a bundle's folder.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(super) const MAX_LENGTH: usize = 1024;

/// An entry's path from the bundle's folder, which has only plain names in it.
pub(super) fn of_entry(name: &[u8]) -> Result<PathBuf> {
    ensure!(name.len() <= MAX_LENGTH, "a path in it is longer than the limit of {MAX_LENGTH} bytes");
    let name = str::from_utf8(name).context("a path in it is not UTF-8")?;
    ensure!(!name.contains(['\\', '\0']), "the path {name:?} has a backslash or a NUL character");

    let steps = Path::new(name).components().filter(|step| *step != Component::CurDir);
    ensure!(steps.clone().all(is_name), "the path {name:?} leaves its folder");
    Ok(steps.collect())
}

/// A link may go up through the real folders above it, and then only down. After a name, which may be another link,
/// `..` could lead anywhere.
pub(super) fn check_link(path: &Path, target: &str) -> Result<()> {
    let steps: Vec<_> = Path::new(target).components().filter(|step| *step != Component::CurDir).collect();
    let ups = steps.iter().take_while(|step| **step == Component::ParentDir).count();
    let stays_inside = ups < path.components().count() && steps[ups..].iter().copied().all(is_name);
    ensure!(stays_inside, "the link {path:?} leaves its folder, for {target:?}");
    Ok(())
}

fn is_name(step: Component) -> bool {
    matches!(step, Component::Normal(_))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The kernel follows the links, so this does not rest on our own idea of where they lead.
        #[test]
        fn no_chain_of_accepted_links_leads_out(
            links in prop::collection::vec(("(d/){0,2}[ab]", "((\\.\\.|\\.|a|b|d)/){1,4}"), 1..12),
        ) {
            let outer = tempfile::tempdir().unwrap();
            let folder = outer.path().canonicalize().unwrap().join("bundle");
            std::fs::create_dir_all(folder.join("d/d")).unwrap();
            for (path, target) in links.iter().filter(|(path, target)| check_link(path.as_ref(), target).is_ok()) {
                _ = std::os::unix::fs::symlink(target, folder.join(path));
            }

            for real in links.iter().filter_map(|(path, _)| folder.join(path).canonicalize().ok()) {
                prop_assert!(real.starts_with(&folder));
            }
        }
    }
}
