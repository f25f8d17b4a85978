//! Reading files without waiting forever. A path can lead to a terminal, a device or a pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::{UsageError, bail_usage};

pub(crate) const MAX_TEXT_MIB: u64 = 10;
const MAX_TEXT: u64 = MAX_TEXT_MIB << 20;
const PIPE_TIMEOUT: Duration = Duration::from_secs(30);

/// Opens a regular file for reading, and refuses anything else but `/dev/null`.
pub fn open_regular(path: &Path) -> io::Result<File> {
    // Opening a device can have an effect, so the path is checked first, and what was opened is checked again.
    check_regular(&path.metadata()?)?;
    let file = open_without_waiting(path)?;
    check_regular(&file.metadata()?)?;
    Ok(file)
}

/// The text of a regular file that the user wrote, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, UsageError> {
    let mut bytes = Vec::new();
    let read = open_regular(path).and_then(|file| file.take(MAX_TEXT + 1).read_to_end(&mut bytes));
    decode(path, read.map(|_| bytes))
}

/// Like [`read_text`], for what a shell or a password manager may supply through a pipe.
pub fn read_text_or_pipe(path: &Path) -> Result<Option<String>, UsageError> {
    if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        return decode(path, read_pipe(path));
    }
    read_text(path)
}

fn check_regular(file: &std::fs::Metadata) -> io::Result<()> {
    let is_null = || Path::new("/dev/null").metadata().is_ok_and(|null| null.rdev() == file.rdev());
    if file.is_file() || (file.file_type().is_char_device() && is_null()) {
        return Ok(());
    }
    let kind = match file.file_type() {
        kind if kind.is_dir() => "a folder",
        kind if kind.is_fifo() => "a pipe",
        kind if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {kind}, not a regular file; replace it with one")))
}

fn open_without_waiting(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn read_pipe(path: &Path) -> io::Result<Vec<u8>> {
    let deadline = Instant::now() + PIPE_TIMEOUT;
    let mut pipe = open_without_waiting(path)?.take(MAX_TEXT + 1);
    let mut bytes = Vec::new();
    loop {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
        let ready = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(pipe.get_ref(), PollFlags::IN)], Some(&left)))?;
        if ready == 0 {
            return Err(io::Error::other(format!("the pipe was not closed within {} s", PIPE_TIMEOUT.as_secs())));
        }
        match pipe.read_to_end(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            ended => return ended.map(|_| bytes),
        }
    }
}

fn decode(path: &Path, read: io::Result<Vec<u8>>) -> Result<Option<String>, UsageError> {
    let name = path.display();
    let bytes = match read {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => bail_usage!("cannot read {name}: {error}"),
        Ok(bytes) if bytes.len() as u64 > MAX_TEXT => {
            bail_usage!("{name}: larger than the limit of {MAX_TEXT_MIB} MiB")
        }
        Ok(bytes) => bytes,
    };

    let (text, _, had_errors) = encoding_rs::UTF_8.decode(&bytes);
    if had_errors {
        bail_usage!("{name}: not UTF-8 text; save it as UTF-8");
    }
    Ok(Some(text.into_owned()))
}
