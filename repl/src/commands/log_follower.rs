//! Reads the lines that are added to a log, whichever process writes it, and also when it is rotated or deleted.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use clotho_shared::files;
use clotho_shared::wire::LogPosition;

const INTERVAL: Duration = Duration::from_millis(100);
/// No record is this long. A longer line is passed on in pieces.
const MAX_LINE: usize = 4 << 20;

pub(super) struct LogFollower {
    path: PathBuf,
    reader: Option<BufReader<File>>,
    /// The start of a line that is still being written.
    line: Vec<u8>,
}

impl LogFollower {
    /// It goes on where `reader` stands, or else begins with the file at `path`.
    fn new(path: PathBuf, reader: Option<BufReader<File>>) -> Self {
        Self { path, reader, line: Vec::new() }
    }

    pub(super) fn at(path: PathBuf, position: Option<LogPosition>) -> Self {
        let open = |position: LogPosition| {
            let mut generations = files::generations(&path).filter_map(|path| files::open_regular(&path).ok());
            let mut file = generations.find(|file| file.metadata().is_ok_and(|file| file.ino() == position.inode))?;
            file.seek(SeekFrom::Start(position.offset)).ok()?;
            Some(BufReader::new(file))
        };
        let reader = position.and_then(open);
        Self::new(path, reader)
    }

    /// Passes on each new line, without its line break. It never returns.
    pub(super) async fn follow(mut self, mut take: impl FnMut(Vec<u8>)) {
        loop {
            // Nothing is added to a file that has a successor, so that is looked for first.
            let successor = self.successor();
            _ = self.read_new_lines(&mut take);
            match successor {
                Some(file) => self = Self::new(self.path, Some(BufReader::new(file))),
                None => tokio::time::sleep(INTERVAL).await,
            }
        }
    }

    /// The generation after the one that is being read. If that one is gone, it is the newest.
    fn successor(&self) -> Option<File> {
        let generations: Vec<_> = files::generations(&self.path).collect();
        let is_being_read =
            |path: &PathBuf| self.reader.as_ref().is_some_and(|read| files::is_at(read.get_ref(), path));
        let age = generations.iter().position(is_being_read).unwrap_or(1);
        generations[..age].iter().rev().find_map(|path| files::open_regular(path).ok())
    }

    fn read_new_lines(&mut self, take: &mut impl FnMut(Vec<u8>)) -> io::Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let was_emptied = reader.get_ref().metadata()?.len() < reader.stream_position()?;
        if was_emptied {
            reader.rewind()?;
            self.line.clear();
        }

        while reader.take((MAX_LINE + 1 - self.line.len()) as u64).read_until(b'\n', &mut self.line)? > 0 {
            if self.line.pop_if(|last| *last == b'\n').is_some() {
                take(std::mem::take(&mut self.line));
            } else if self.line.len() > MAX_LINE {
                let rest = self.line.split_off(MAX_LINE);
                take(std::mem::replace(&mut self.line, rest));
            }
        }
        Ok(())
    }
}
