//! `pack`. No owner or timestamp goes in, so the same files give the same bytes.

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

use super::manifest::{Bundle, MANIFEST};
use super::tree::Tree;
use super::unpack::{MAX_ENTRIES, MAX_SIZE};
use crate::report;

/// 2000-01-01. Some tools refuse a time before 1980.
const MODIFIED: u64 = 946_684_800;

pub(crate) fn pack(folder: &Path, out: Option<&Path>) -> Result<()> {
    let bundle = Bundle::open(folder)?;
    let out = out.map_or_else(|| folder.strip_prefix(".").unwrap_or(folder).join("dist"), PathBuf::from);
    let path = out.join(bundle.archive_name());
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create the folder {}", out.display()))?;
    let temp_file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(&out)?;
    let count = write_archive(&bundle, &[&out, &path, temp_file.path()], temp_file.as_file())?;
    temp_file.as_file().sync_all()?;
    let archive = temp_file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let size = archive.metadata()?.len();
    report::note(format_args!("Packed {count} files into {}.", HumanBytes(size)));
    report::result(path.display());
    Ok(())
}

/// Writes the archive, and returns how many files it holds.
pub(crate) fn write_archive(bundle: &Bundle, excluded: &[&Path], output: &File) -> Result<usize> {
    let (errors, warnings) = bundle.check_project();
    for warning in &warnings {
        report::warning(warning);
    }

    let errors = [errors, bundle.literal_secrets()].concat();
    if !errors.is_empty() {
        bail!(UsageError(errors.join("\n")));
    }

    let trees = bundle.trees(excluded)?;
    check_entry_points(bundle, &trees[1..])?;
    check_agent_files(bundle, &trees[0]);
    let (count, size) = measure(&trees)?;

    let bar = report::progress("packing", size);
    let mut archive = tar::Builder::new(GzEncoder::new(BufWriter::new(output), Compression::default()));
    // The manifest goes first, so that a reader need not go through the rest.
    append(&mut archive, &bundle.path.canonicalize()?, MANIFEST.as_ref(), &bar)?;
    for found in entries(&trees) {
        let (entry, name) = found?;
        append(&mut archive, entry.path(), &name, &bar)
            .with_context(|| format!("cannot pack {}", entry.path().display()))?;
    }

    archive.into_inner()?.finish()?.flush().context("cannot write the archive")?;
    Ok(count)
}

/// Everything to pack except the manifest, each with its name in the archive.
fn entries(trees: &[Tree]) -> impl Iterator<Item = Result<(ignore::DirEntry, PathBuf)>> {
    trees.iter().flat_map(Tree::walk).filter(|found| !found.as_ref().is_ok_and(|(_, name)| name == Path::new(MANIFEST)))
}

/// Returns the number of files and their size, or fails if `unpack` would refuse that much.
fn measure(trees: &[Tree]) -> Result<(usize, u64)> {
    // The counts start with the manifest.
    let mut entry_count = 1;
    let mut file_count = 1;
    let mut size = 0;
    for found in entries(trees) {
        let (entry, _) = found?;
        let metadata = entry.metadata()?;
        entry_count += 1;
        if !metadata.is_dir() {
            file_count += 1;
        }
        if metadata.is_file() {
            size += metadata.len();
        }
        ensure!(
            entry_count <= MAX_ENTRIES && size <= MAX_SIZE,
            "it exceeds the limit of {MAX_ENTRIES} files or {}; list what is not needed in .bundleignore",
            HumanBytes(MAX_SIZE)
        );
    }
    Ok((file_count, size))
}

fn append(archive: &mut tar::Builder<impl Write>, path: &Path, name: &Path, bar: &ProgressBar) -> Result<()> {
    let metadata = path.symlink_metadata()?;
    let mut header = Header::new_gnu();
    header.set_mode(if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    if metadata.is_file() {
        header.set_size(metadata.len());
        let mut content = File::open(path)?.take(metadata.len());
        archive.append_data(&mut header, name, bar.wrap_read(&mut content))?;
        ensure!(content.limit() == 0, "it changed while it was being packed");
    } else if metadata.is_dir() {
        header.set_entry_type(EntryType::Directory);
        archive.append_data(&mut header, name, std::io::empty())?;
    } else if metadata.is_symlink() {
        let target = path.read_link()?;
        let parent_steps = target.components().take_while(|part| part.as_os_str() == "..").count();
        if target.is_absolute() || parent_steps >= name.components().count() {
            let warning = format!("{} links to {}, which is not in the bundle", name.display(), target.display());
            bar.suspend(|| report::warning(warning));
        }
        header.set_entry_type(EntryType::Symlink);
        archive.append_link(&mut header, name, target)?;
    } else {
        bar.suspend(|| report::warning(format_args!("{} is not a file, and is left out", path.display())));
    }
    Ok(())
}

/// Without one of its files, the packed agent would be another than the one that was tried.
fn check_agent_files(bundle: &Bundle, project: &Tree) {
    for file in bundle.agent.iter().flat_map(|agent| &agent.files) {
        if let Some(part) = project.excluded_part(file) {
            let (file, part) = (file.display(), part.display());
            report::warning(format_args!(
                "the agent's {file} is left out of the archive; to keep it, put the line !{part} in .bundleignore"
            ));
        }
    }
}

/// A server whose program is left out would fail only once it is deployed.
fn check_entry_points(bundle: &Bundle, trees: &[Tree]) -> Result<()> {
    let with_source = bundle.tools.mcp_servers.iter().filter(|server| server.source.is_some());
    for (server, tree) in with_source.zip(trees) {
        let Some(entry_point) = &server.entry_point else { continue };
        if let Some(part) = tree.excluded_part(entry_point.value.as_ref()) {
            let part = part.display();
            let file = tree.folder.join(".bundleignore");
            let problem = format!(
                "{part} is left out of the archive, and the `entry_point` with it; put the line !{part} in {}",
                file.display()
            );
            bail!(UsageError(yaml::error_at(&bundle.tools_path, entry_point, problem)));
        }
    }
    Ok(())
}
