//! Unpacks an archive, which is not trusted.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::files;
use flate2::bufread::GzDecoder;
use indicatif::HumanBytes;
use tar::EntryType;

use super::manifest::{Bundle, MANIFEST};

pub(super) const MAX_SIZE: u64 = 4 << 30;
pub(super) const MAX_ENTRIES: usize = 1_000_000;
/// The tar crate holds an entry's name and attributes in memory, however long they claim to be.
const MAX_HEADERS: u64 = 1 << 20;

/// Unpacks into a folder that is new or empty. Nothing is written outside it, through a path or a link.
pub(crate) fn unpack(archive: &Path, folder: &Path) -> Result<Bundle> {
    extract(archive, folder, false)
}

/// Reads only the archive's manifest.
#[cfg(feature = "registry")]
pub(super) fn read_manifest(archive: &Path) -> Result<Bundle> {
    extract(archive, tempfile::tempdir()?.path(), true)
}

fn extract(archive: &Path, folder: &Path, manifest_only: bool) -> Result<Bundle> {
    ensure!(!archive.is_dir(), "{} is a folder; `clotho bundle pack` makes an archive of it", archive.display());
    ensure!(!archive.ends_with(MANIFEST), "{} is not an archive; name its folder", archive.display());
    let file = File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    write_entries(file, folder, manifest_only).with_context(|| format!("cannot unpack {}", archive.display()))?;
    let has_manifest = folder.join(MANIFEST).symlink_metadata().is_ok_and(|manifest| manifest.is_file());
    ensure!(has_manifest, "{} has no {MANIFEST}; `clotho bundle pack` makes a bundle's archive", archive.display());
    Bundle::open(folder)
}

fn write_entries(file: File, folder: &Path, manifest_only: bool) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let allowance = Cell::new(MAX_HEADERS);
    let mut archive =
        tar::Archive::new(LimitedReader { inner: GzDecoder::new(BufReader::new(file)), allowance: &allowance });
    let mut size: u64 = 0;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry.context("it is damaged, or is not a .zil archive")?;
        size = size.saturating_add(entry.size());
        ensure!(
            count < MAX_ENTRIES && size <= MAX_SIZE,
            "it exceeds the limit of {MAX_ENTRIES} files or {}",
            HumanBytes(MAX_SIZE)
        );
        allowance.set(entry.size() + MAX_HEADERS);
        let name = entry.path()?.into_owned();
        ensure!(files::stays_inside(&name), "{} leads outside its folder", name.display());
        let is_manifest = name.strip_prefix(".").unwrap_or(&name) == Path::new(MANIFEST);
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => {}
            _ if manifest_only && !is_manifest => {}
            EntryType::Regular | EntryType::Directory | EntryType::Symlink | EntryType::Link => {
                entry.unpack_in(folder).with_context(|| format!("at {}", name.display()))?;
            }
            _ => bail!("{} is neither a file, a folder nor a link", name.display()),
        }
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(MAX_HEADERS);
    }

    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context("it is damaged")?;
    Ok(())
}

/// A reader that fails once it has read more bytes than its allowance.
struct LimitedReader<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header exceeds the limit of 1 MiB"))?);
        Ok(length)
    }
}
