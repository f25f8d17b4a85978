//! What every sandbox hides: the places that hold clotho's logins, and its socket.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clotho_shared::{Home, sensitive_files};

/// Real paths, of which none is inside another. `own` is the gateway's home, if it has one.
pub(super) fn paths(own: Option<&Home>, key_files: impl Iterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
    let key_files = key_files.filter(|path| path.is_file());
    let mut found: BTreeSet<_> = key_files.filter_map(|path| path.canonicalize().ok()).collect();
    if let Some(home) = own {
        let socket = home.socket()?;
        for folder in [home.path()].into_iter().chain(socket.parent()) {
            found.insert(folder.canonicalize().with_context(|| format!("cannot hide {}", folder.display()))?);
        }
    }

    // A gateway with another home, or with none, may run beside the user's usual one.
    let usual = Home::usual();
    let located = Home::locate().ok();
    let homes: BTreeMap<_, _> = own.into_iter().chain(&usual).chain(&located).map(|home| (home.path(), home)).collect();
    for home in homes.into_values() {
        found.extend(private_paths(home).filter_map(|path| path.canonicalize().ok()));
    }

    let is_outermost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| found.contains(above));
    Ok(found.iter().filter(is_outermost).cloned().collect())
}

/// A home, and those of its files that people link to elsewhere, such as to their dotfiles.
fn private_paths(home: &Home) -> impl Iterator<Item = PathBuf> {
    [home.path().into()].into_iter().chain(sensitive_files::all(home)).filter(|path| holds_data(path))
}

/// A link to `/dev/null` is a way to keep no history.
fn holds_data(path: &Path) -> bool {
    path.is_dir() || path.is_file()
}
