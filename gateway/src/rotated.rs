use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use clotho_shared::files;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

const MAX_SIZE: usize = 8 << 20;

/// A private log of whole lines that keeps a few older generations beside it.
pub(crate) struct RotatedFile(FileRotate<AppendCount>);

impl RotatedFile {
    pub(crate) fn open(path: &Path) -> Self {
        _ = end_torn_line(path);
        let (older, limit) = (AppendCount::new(files::OLDER_LOGS), ContentLimit::BytesSurpassed(MAX_SIZE));
        Self(FileRotate::new(path, older, limit, Compression::None, Some(files::private_append())))
    }
}

impl Write for RotatedFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.0.write(lines)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A crash can leave half a line, which must not swallow the next one.
pub(crate) fn end_torn_line(path: &Path) -> io::Result<()> {
    let mut file = files::private_append().open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last == [b'\n'] { Ok(()) } else { file.write_all(b"\n") }
}
