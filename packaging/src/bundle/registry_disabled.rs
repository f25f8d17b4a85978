//! `push` and `pull` in a build without the `registry` feature.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

const UNSUPPORTED: &str = "this build of clotho has no registry support; build it with the `registry` feature";

pub(crate) fn push(_archive: &Path, registry: &str) -> Result<()> {
    bail!("cannot push to {registry}: {UNSUPPORTED}")
}

pub(crate) fn pull(reference: &str, _folder: &Path) -> Result<PathBuf> {
    bail!("cannot pull {reference}: {UNSUPPORTED}")
}
