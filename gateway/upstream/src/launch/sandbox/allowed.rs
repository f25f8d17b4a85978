//! The allow-list: the paths in `read` and `write`, and what the server needs in order to run.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clotho_gateway_base::sandbox::{AllowList, Plan};
use clotho_shared::variables::Environment;

use super::{check_is_visible, installs};

/// Under the user's folder. npm, git, uv and asdf fail on settings that exist but cannot be read.
const TOOL_SETTINGS: [&str; 8] = [
    ".npmrc",
    ".gitconfig",
    ".config/git/config",
    ".config/git/ignore",
    ".config/git/attributes",
    ".config/uv",
    ".local/share/uv/python",
    ".tool-versions",
];
/// Variables that name the certificates of a company's own authority.
const CERTIFICATES: [&str; 7] = [
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// The entry's paths, made absolute.
pub(super) struct Listed {
    pub(super) read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
}

/// Gives the plan its allow-list. Of the `needed` paths, it may read those that exist.
pub(super) fn apply(plan: &mut Plan, listed: &Listed, own_folder: PathBuf, needed: &BTreeSet<PathBuf>) -> Result<()> {
    let real_paths = |paths: &[PathBuf]| paths.iter().map(|path| real_path(plan, path)).collect::<Result<Vec<_>>>();
    let mut read = real_paths(&listed.read)?;
    let mut write = real_paths(&listed.write)?;

    plan.listed_above_hidden = read.iter().chain(&write).find_map(|path| {
        let hidden = plan.hidden_folders.iter().find(|hidden| hidden.starts_with(path))?;
        Some((path.clone(), hidden.clone()))
    });

    write.push(own_folder);
    for path in listed.read.iter().chain(&listed.write) {
        if let Some(folder) = writable_folder_left_by(path, &write) {
            bail!(
                "{} in its sandbox is a link out of {}, where the server could change it; list its target instead",
                path.display(),
                folder.display()
            );
        }
    }

    let needed = needed.iter().filter(|path| path.exists() && writable_folder_left_by(path, &write).is_none());
    read.extend(needed.filter_map(|path| path.canonicalize().ok()));

    // What is inside a writable folder needs no rule, and could become a link before the launcher opens it.
    let roots = write.clone();
    let is_inside = |path: &PathBuf| roots.iter().any(|root| path != root && path.starts_with(root));
    read.retain(|path| !is_inside(path));
    write.retain(|path| !is_inside(path));
    plan.files = Some(AllowList { read, write });
    Ok(())
}

fn real_path(plan: &Plan, listed: &Path) -> Result<PathBuf> {
    check_is_visible(plan, "the listed path", listed)?;
    listed.canonicalize().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("its sandbox lists {}, which does not exist; create it, or take it off the list", listed.display())
        }
        _ => anyhow!("its sandbox lists {}, which cannot be reached: {error}", listed.display()),
    })
}

/// The writable folder that a path enters and then leaves by a link. A server could make such a link to widen the
/// sandbox of its next start.
fn writable_folder_left_by<'a>(path: &Path, writable: &'a [PathBuf]) -> Option<&'a PathBuf> {
    path.ancestors().find_map(|step| {
        let written = step.read_link().ok()?;
        // This fails for a loop of links, so the recursion ends.
        let target = step.canonicalize().ok()?;
        let place = step.parent()?.canonicalize().ok()?;

        let left = writable.iter().find(|folder| place.starts_with(folder) && !target.starts_with(folder));
        left.or_else(|| writable_folder_left_by(&place.join(written), writable))
    })
}

/// What the user's tools are set up to read. `env` must not hold the entry's own variables, or a project's entry could
/// widen the sandbox that the user has set for it.
pub(super) fn tool_paths(env: &Environment) -> Vec<PathBuf> {
    let search_path = std::env::split_paths(env.get("PATH").unwrap_or_default());
    let folders = search_path.filter(|folder| folder.is_absolute());
    let mut paths: Vec<_> = folders.flat_map(|folder| installs::of_programs_in(&folder)).collect();
    paths.extend(CERTIFICATES.iter().filter_map(|name| env.get(name)).map(PathBuf::from));
    if let Some(user_folder) = env.get("HOME").map(Path::new) {
        paths.extend(TOOL_SETTINGS.map(|name| user_folder.join(name)));
    }
    paths.retain(|path| path.is_absolute());
    paths
}
