//! The path of clotho's own executable, which package managers move and remove.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Parts of a path that mark a folder which its owner cleans, and what to call that folder.
const TEMPORARY_FOLDERS: [(&str, &str); 2] =
    [("/target/", "a build folder"), ("/Cellar/", "Homebrew's folder for one version")];
/// The same for the programs that run a package without installing it.
const RUNNER_CACHES: [(&str, &str); 2] = [("/_npx/", "the cache of npx"), ("/archive-v0/", "the cache of uvx")];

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
    let folder = runner_cache_of(executable).or_else(|| folder_of(executable, &TEMPORARY_FOLDERS))?;
    Some(format!(
        "this clotho is in {folder}, which may be removed; install clotho on your PATH, and run this command again"
    ))
}

/// What to call the cache of npx or uvx, if the executable is in one.
pub fn runner_cache_of(executable: &Path) -> Option<&'static str> {
    folder_of(executable, &RUNNER_CACHES)
}

fn folder_of(executable: &Path, known: &[(&str, &'static str)]) -> Option<&'static str> {
    let path = executable.to_string_lossy();
    known.iter().find(|(part, _)| path.contains(part)).map(|(_, name)| *name)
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
