//! Guesses where a program is installed, from the layouts that installers use.

use std::io::Read;
use std::path::{Path, PathBuf};

use clotho_shared::files;
use clotho_shared::variables::Environment;

/// The folder above `bin` is not taken whole, since `~/.local` and `~/.cargo` hold credentials.
const BESIDE_BIN: [&str; 11] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "conf/security",
    "etc/gitconfig",
    "etc/npmrc",
    "share/zoneinfo",
    "ssl/cacert.pem",
    "ssl/openssl.cnf",
];
/// pyenv, asdf and mise keep every version beside their shims.
const BESIDE_SHIMS: [&str; 8] = ["shims", "bin", "installs", "libexec", "plugins", "pyenv.d", "version", "versions"];
/// A script, its interpreter, and so on.
const MAX_INTERPRETERS: usize = 4;
const MAX_FIRST_LINE: u64 = 512;
/// How a script, an ELF file and the two kinds of Mach-O file begin.
const PROGRAM_STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// What running a program reads, with its interpreters.
pub(super) fn of_program(program: &Path, env: &Environment) -> Vec<PathBuf> {
    let chain = std::iter::successors(Some(program.to_owned()), |script| interpreter_of(script, env));
    // A virtual environment's Python is a link, and needs both of its places.
    let places = chain.take(MAX_INTERPRETERS).flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten();
    places.flat_map(|file| install_of(&file)).collect()
}

/// What loading a plugin reads: its folder, unless that holds all of the user's files, and the packages above it.
pub(super) fn of_module(module: &Path) -> Vec<PathBuf> {
    let Ok(module) = module.canonicalize() else { return Vec::new() };
    let above = module.ancestors().skip(1);
    let mut paths: Vec<_> = above.flat_map(|folder| within(folder, &["node_modules", "package.json"])).collect();

    let user_folder = files::user_folder().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    paths.push(module.parent().filter(|folder| !user_folder.starts_with(folder)).unwrap_or(&module).into());
    paths
}

fn install_of(file: &Path) -> Vec<PathBuf> {
    if let Some(packages) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return within(packages.parent().unwrap_or(packages), &["node_modules"]);
    }

    let mut paths = file.parent().map(of_programs_in).unwrap_or_default();
    paths.push(file.into());
    paths
}

/// What the programs in a folder read, if it is a `bin` or a `shims`.
pub(super) fn of_programs_in(folder: &Path) -> Vec<PathBuf> {
    match folder.parent() {
        Some(prefix) if folder.ends_with("bin") => within(prefix, &BESIDE_BIN),
        Some(prefix) if folder.ends_with("shims") => within(prefix, &BESIDE_SHIMS),
        _ => Vec::new(),
    }
}

/// Those of a folder's entries that exist and are not links, which a package could point at any file of the user's.
fn within(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let paths = names.iter().map(|name| folder.join(name));
    let has_no_link = |path: &PathBuf| {
        let mut steps = path.ancestors().take_while(|step| *step != folder);
        steps.all(|step| step.symlink_metadata().is_ok_and(|found| !found.is_symlink()))
    };
    paths.filter(has_no_link).collect()
}

/// The program that a script's `#!` line names, also through `env`. The server's author wrote that line, so it must not
/// lead to a file of any other kind.
fn interpreter_of(script: &Path, env: &Environment) -> Option<PathBuf> {
    let start = start_of(script)?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);

    let mut words = start.lines().next()?.split_whitespace();
    let mut name = words.next()?;
    if name.ends_with("/env") {
        name = words.find(|word| !word.starts_with('-') && !word.contains(['=', '/']))?;
    }
    which::which_in(name, env.get("PATH"), "/").ok().filter(|found| is_program(found))
}

fn is_program(file: &Path) -> bool {
    start_of(file).is_some_and(|start| PROGRAM_STARTS.iter().any(|known| start.starts_with(known)))
}

fn start_of(file: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    files::open_regular(file).ok()?.take(MAX_FIRST_LINE).read_to_end(&mut start).ok()?;
    Some(start)
}
