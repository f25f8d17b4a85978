use std::io::Write;
use std::sync::Mutex;

use clotho_shared::Home;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::rotated::RotatedFile;

/// Sends our own events to `gateway.log`, at the level in `CLOTHO_LOG`. Libraries' events are left
/// out at every level: some of them log tokens and codes.
pub(super) fn start(home: Option<&Home>, also_to_stderr: bool) {
    let level = std::env::var("CLOTHO_LOG").ok().and_then(|name| name.parse().ok()).unwrap_or(Level::INFO);
    let log = Log { file: home.map(|home| RotatedFile::open(&home.log())), also_to_stderr };
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(Mutex::new(log));
    _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .try_init();
}

struct Log {
    file: Option<RotatedFile>,
    also_to_stderr: bool,
}

impl Write for Log {
    /// Each call is one event. It stays one line, whatever a server put in it.
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        let line =
            clotho_shared::text::printable(String::from_utf8_lossy(event).trim_end()).replace('\n', " | ") + "\n";
        if self.also_to_stderr {
            _ = std::io::stderr().write_all(line.as_bytes());
        }
        // A full disk must not turn each event into a complaint on stderr.
        self.file.iter_mut().for_each(|file| _ = file.write_all(line.as_bytes()));
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.iter_mut().try_for_each(Write::flush)
    }
}
