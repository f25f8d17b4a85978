//! The path of clotho's own executable, which package managers move and remove.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Parts of a path that mark a folder which its owner cleans, and what to call that folder.
const TEMPORARY_FOLDERS: [(&str, &str); 4] = [
    ("/target/", "a build folder"),
    ("/_npx/", "the cache of npx"),
    ("/archive-v0/", "the cache of uvx"),
    ("/Cellar/", "Homebrew's folder for one version"),
];

/// A path to this executable for other programs to keep. One on PATH is preferred: a package
/// manager keeps that link in place, while the file behind it moves with each upgrade.
pub fn stable_executable() -> Result<PathBuf> {
    let running = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut on_path =
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join("clotho"));
    Ok(on_path.find(|candidate| candidate.canonicalize().is_ok_and(|real| real == running)).unwrap_or(running))
}

/// What to tell the user before another program keeps this path, if it may not last.
pub fn warning_if_temporary(executable: &Path) -> Option<String> {
    let path = executable.to_string_lossy();
    let (_, folder) = TEMPORARY_FOLDERS.iter().find(|(part, _)| path.contains(part))?;
    Some(format!(
        "this clotho is in {folder}, which may be removed; install clotho on your PATH, and run this command again"
    ))
}

/// A daemon starts its helpers from its own executable, which may have been removed since the daemon started.
pub fn check_own_executable(executable: &Path) -> Result<()> {
    ensure!(
        executable.exists(),
        "{} is gone, as after an upgrade or a cleaned cache; run `clotho restart`",
        executable.display()
    );
    Ok(())
}
