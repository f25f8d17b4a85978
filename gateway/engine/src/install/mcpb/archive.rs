//! A bundle's zip, which is not trusted. Its whole listing is checked before anything is written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::installed_bundle;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord};

use super::paths;

const MAX_ENTRIES: usize = 100_000;
const MAX_UNPACKED: u64 = 2 << 30;

pub(super) struct Archive {
    zip: ZipArchive<FileReader>,
    /// Also those that only the path of an entry implies.
    folders: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Entry>,
    links: BTreeMap<PathBuf, String>,
}

struct Entry {
    place: ZipArchiveEntryWayfinder,
    is_deflated: bool,
    is_executable: bool,
}

impl Archive {
    /// A signature after the zip is skipped, as any trailing bytes are.
    pub(super) fn open(file: File) -> Result<Self> {
        let length = file.metadata()?.len();
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let zip = ZipArchive::from_file(file, &mut buffer).ok().context("it is damaged, or is not a zip archive")?;

        let (mut folders, mut files, mut links) = (BTreeSet::from([PathBuf::new()]), BTreeMap::new(), BTreeMap::new());
        let (mut count, mut packed, mut unpacked) = (0, 0u64, 0u64);
        let mut records = zip.entries(&mut buffer);
        while let Some(record) = records.next_entry().context("it is damaged")? {
            count += 1;
            packed = packed.saturating_add(record.compressed_size_hint());
            unpacked = unpacked.saturating_add(record.uncompressed_size_hint());
            ensure!(packed <= length, "its files overlap");
            ensure!(unpacked <= MAX_UNPACKED, "it unpacks to more than the limit of {} GiB", MAX_UNPACKED >> 30);

            let path = paths::of_entry(record.file_path().as_bytes())?;
            for folder in path.ancestors().skip(usize::from(!record.is_dir())) {
                // Those above a known folder are known too.
                if !folders.insert(folder.to_owned()) {
                    break;
                }
            }
            // The bundle's own folder is not counted, and this entry is, though a file is added only below.
            let names = folders.len() - 1 + files.len() + links.len() + usize::from(!record.is_dir());
            ensure!(count.max(names) <= MAX_ENTRIES, "it has more than the limit of {MAX_ENTRIES} files and folders");
            if record.is_dir() {
                continue;
            }

            ensure!(!files.contains_key(&path) && !links.contains_key(&path), "it has {path:?} twice");
            let entry = Entry::of(&record).with_context(|| format!("cannot read {path:?}"))?;
            if record.mode().is_symlink() {
                let target =
                    entry.read_text(&zip, paths::MAX_LENGTH).with_context(|| format!("cannot read {path:?}"))?;
                paths::check_link(&path, &target)?;
                links.insert(path, target);
            } else {
                files.insert(path, entry);
            }
        }

        if let Some(path) = files.keys().chain(links.keys()).find(|path| folders.contains(*path)) {
            bail!("it has {path:?} as a folder, and also as a file or a link");
        }
        Ok(Self { zip, folders, files, links })
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path) || path.ancestors().any(|step| self.links.contains_key(step))
    }

    pub(super) fn read_text(&self, name: &str, limit: usize) -> Result<String> {
        let entry = self.files.get(Path::new(name)).with_context(|| format!("it has no {name}"))?;
        entry.read_text(&self.zip, limit).with_context(|| format!("cannot read its {name}"))
    }

    /// A zip that was made on Windows marks nothing as executable.
    pub(super) fn make_executable(&mut self, path: &Path) {
        if let Some(entry) = self.files.get_mut(path) {
            entry.is_executable = true;
        }
    }

    /// Links are made last and nothing is overwritten, so nothing is written through a link even on a file system that
    /// takes two of the names for one.
    pub(super) fn unpack(&self, empty_folder: &Path) -> Result<()> {
        let cannot_unpack = |path: &Path| format!("cannot unpack {path:?}");
        for path in &self.folders {
            fs::create_dir_all(empty_folder.join(path)).with_context(|| cannot_unpack(path))?;
        }
        for (path, entry) in &self.files {
            entry.write(&self.zip, &empty_folder.join(path)).with_context(|| cannot_unpack(path))?;
        }
        for (path, target) in &self.links {
            symlink(target, empty_folder.join(path)).with_context(|| cannot_unpack(path))?;
        }
        Ok(())
    }
}

impl Entry {
    fn of(record: &ZipFileHeaderRecord) -> Result<Self> {
        let method = record.compression_method();
        let is_deflated = method == CompressionMethod::DEFLATE;
        ensure!(is_deflated || method == CompressionMethod::STORE, "its compression {method} is not supported");
        ensure!(!record.flags().is_encrypted(), "it is encrypted");
        Ok(Self { place: record.wayfinder(), is_deflated, is_executable: record.mode().permissions() & 0o111 != 0 })
    }

    /// It fails once the contents are longer than the listing says, or if they end with another checksum.
    fn reader<'a>(&self, zip: &'a ZipArchive<FileReader>) -> Result<impl Read + 'a> {
        let entry = zip.get_entry(self.place)?;
        let contents: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(entry.reader())) } else { Box::new(entry.reader()) };
        Ok(entry.verifying_reader(contents))
    }

    fn read_text(&self, zip: &ZipArchive<FileReader>, limit: usize) -> Result<String> {
        ensure!(self.place.uncompressed_size_hint() <= limit as u64, "it is over the limit of {} KiB", limit >> 10);
        Ok(io::read_to_string(self.reader(zip)?)?)
    }

    fn write(&self, zip: &ZipArchive<FileReader>, path: &Path) -> Result<()> {
        let mode = if self.is_executable { 0o755 } else { 0o644 };
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        io::copy(&mut self.reader(zip)?, &mut file)?;
        Ok(file.set_modified(installed_bundle::unpacked_time())?)
    }
}
