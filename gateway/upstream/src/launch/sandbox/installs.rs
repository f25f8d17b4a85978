//! Guesses where a program is installed, from the layouts that installers use.

use std::io::Read;
use std::path::{Path, PathBuf};

use clotho_shared::files;
use clotho_shared::variables::Environment;

/// The folder above `bin` is not taken whole, since `~/.local` and `~/.cargo` hold credentials.
const BESIDE_BIN: [&str; 8] = ["bin", "conf", "etc", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl"];
/// A script, its interpreter, and so on.
const MAX_INTERPRETERS: usize = 4;
const MAX_FIRST_LINE: u64 = 512;

/// What running a program reads, with its interpreters. Some of these paths do not exist.
pub(super) fn of_program(program: &Path, env: &Environment) -> Vec<PathBuf> {
    let chain = std::iter::successors(Some(program.to_owned()), |script| interpreter_of(script, env));
    // A virtual environment's Python is a link, and needs both of its places.
    let places = chain.take(MAX_INTERPRETERS).flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten();
    places.flat_map(|file| install_of(&file)).collect()
}

/// What loading a plugin reads: its folder, unless that holds all of the user's files, and the packages above it.
pub(super) fn of_module(module: &Path) -> Vec<PathBuf> {
    let above = module.ancestors().skip(1);
    let mut paths: Vec<_> =
        above.flat_map(|folder| [folder.join("node_modules"), folder.join("package.json")]).collect();

    let user_folder = files::user_folder().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let is_narrow = |folder: &&Path| folder.canonicalize().is_ok_and(|folder| !user_folder.starts_with(folder));
    paths.push(module.parent().filter(is_narrow).unwrap_or(module).into());
    paths
}

fn install_of(file: &Path) -> Vec<PathBuf> {
    if let Some(packages) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }

    let folder = file.parent().unwrap_or(file);
    match folder.parent() {
        Some(prefix) if folder.ends_with("bin") => BESIDE_BIN.map(|name| prefix.join(name)).into(),
        // pyenv, asdf and mise keep every version beside their shims.
        Some(prefix) if folder.ends_with("shims") => {
            ["shims", "bin", "installs", "libexec", "plugins", "pyenv.d", "version", "versions"]
                .map(|name| prefix.join(name))
                .into()
        }
        _ => vec![file.into()],
    }
}

/// The program that a script's `#!` line names, also through `env`.
fn interpreter_of(script: &Path, env: &Environment) -> Option<PathBuf> {
    let mut start = Vec::new();
    files::open_regular(script).ok()?.take(MAX_FIRST_LINE).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);

    let mut words = start.lines().next()?.split_whitespace();
    let mut name = words.next()?;
    if name.ends_with("/env") {
        name = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
    }
    which::which_in(name, env.get("PATH"), "/").ok()
}
