//! `pack`. Nothing about the machine or the moment goes in, so the same files give the same bytes.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::{UsageError, yaml};
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{HumanBytes, ProgressBar};
use tar::{EntryType, Header};

use super::contents::Tree;
use super::manifest::{Bundle, MANIFEST};
use super::unpack::{MAX_ENTRIES, MAX_SIZE};
use crate::report;

/// 2000-01-01. Some tools refuse a time before 1980.
const MODIFIED: u64 = 946_684_800;

pub(crate) fn pack(folder: &Path, out: Option<&Path>) -> Result<()> {
    let bundle = Bundle::open(folder)?;
    let out = out.map_or_else(|| folder.strip_prefix(".").unwrap_or(folder).join("dist"), PathBuf::from);
    let path = out.join(bundle.archive_name());
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create the folder {}", out.display()))?;
    let draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(&out)?;
    let count = write_archive(&bundle, &[&out, &path, draft.path()], draft.as_file())?;
    draft.as_file().sync_all()?;
    let size = draft.persist(&path).with_context(|| format!("cannot write {}", path.display()))?.metadata()?.len();
    report::note(format_args!("Packed {count} files into {}.", HumanBytes(size)));
    report::result(path.display());
    Ok(())
}

/// Returns how many files it holds.
pub(crate) fn write_archive(bundle: &Bundle, excluded: &[&Path], output: &File) -> Result<usize> {
    let (errors, warnings) = bundle.check_project();
    warnings.iter().for_each(report::warning);
    match [errors, bundle.literal_secrets()].concat().as_slice() {
        [] => {}
        errors => bail!(UsageError(errors.join("\n"))),
    }
    let trees = bundle.trees(excluded)?;
    check_entry_points(bundle, &trees[1..])?;
    let entries = || {
        trees
            .iter()
            .flat_map(Tree::walk)
            .filter(|found| !found.as_ref().is_ok_and(|(_, name)| name == Path::new(MANIFEST)))
    };
    let (mut all, mut count, mut size) = (1, 1, 0);
    for found in entries() {
        let metadata = found?.0.metadata()?;
        (all, count) = (all + 1, count + usize::from(!metadata.is_dir()));
        size += if metadata.is_file() { metadata.len() } else { 0 };
        let is_too_large = all > MAX_ENTRIES || size > MAX_SIZE;
        ensure!(
            !is_too_large,
            "it passes the limit of {MAX_ENTRIES} files or {}; list what is not needed in .bundleignore",
            HumanBytes(MAX_SIZE)
        );
    }

    let bar = report::progress("packing", size);
    let mut archive = tar::Builder::new(GzEncoder::new(BufWriter::new(output), Compression::default()));
    // First, so that a reader need not go through the rest.
    append(&mut archive, &bundle.path.canonicalize()?, MANIFEST.as_ref(), &bar)?;
    for found in entries() {
        let (entry, name) = found?;
        append(&mut archive, entry.path(), &name, &bar)
            .with_context(|| format!("cannot pack {}", entry.path().display()))?;
    }
    archive.into_inner()?.finish()?.flush().context("cannot write the archive")?;
    Ok(count)
}

fn append(archive: &mut tar::Builder<impl Write>, path: &Path, name: &Path, bar: &ProgressBar) -> Result<()> {
    let (metadata, mut header) = (path.symlink_metadata()?, Header::new_gnu());
    header.set_mode(if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    if metadata.is_file() {
        header.set_size(metadata.len());
        let mut content = File::open(path)?.take(metadata.len());
        archive.append_data(&mut header, name, bar.wrap_read(&mut content))?;
        ensure!(content.limit() == 0, "it changed meanwhile");
    } else if metadata.is_dir() {
        header.set_entry_type(EntryType::Directory);
        archive.append_data(&mut header, name, std::io::empty())?;
    } else if metadata.is_symlink() {
        let target = path.read_link()?;
        let climbs = target.components().take_while(|part| part.as_os_str() == "..").count();
        if target.is_absolute() || climbs >= name.components().count() {
            bar.suspend(|| {
                report::warning(format_args!(
                    "{} links to {}, which is not in the bundle",
                    name.display(),
                    target.display()
                ))
            });
        }
        header.set_entry_type(EntryType::Symlink);
        archive.append_link(&mut header, name, target)?;
    } else {
        bar.suspend(|| report::warning(format_args!("{} is not a file, and is left out", path.display())));
    }
    Ok(())
}

/// A server whose program is left out would fail only once it is deployed.
fn check_entry_points(bundle: &Bundle, trees: &[Tree]) -> Result<()> {
    let with_source = bundle.tools.mcp_servers.iter().filter(|server| server.source.is_some());
    for (entry_point, tree) in
        with_source.zip(trees).filter_map(|(server, tree)| Some((server.entry_point.as_ref()?, tree)))
    {
        if let Some(part) = tree.obstacle(entry_point.value.as_ref()) {
            let (part, file) = (part.display(), tree.folder.join(".bundleignore"));
            let problem = format!(
                "{part} is left out of the archive, and the `entry_point` with it; put the line !{part} in {}",
                file.display()
            );
            bail!(UsageError(yaml::fault(&bundle.tools_path, entry_point, problem)));
        }
    }
    Ok(())
}
