//! The gateway's log.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::log_file::LogFile;
use clotho_shared::Home;
use clotho_shared::blocking::run_blocking;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Every crate of the gateway has a name with this prefix.
const OUR_CRATES: &str = "clotho_gateway";

/// Writes what is still buffered when it is dropped.
pub(crate) struct Logging(Arc<Log>);

struct Log {
    file: Option<LogFile>,
    also_to_stderr: bool,
}

/// Sends our own events to `gateway.log`, at the level in `CLOTHO_LOG`. Libraries' events are left
/// out at every level: some of them log tokens and codes.
pub(crate) fn start(home: Option<&Home>, also_to_stderr: bool) -> Logging {
    let setting = std::env::var("CLOTHO_LOG").ok().filter(|name| !name.is_empty());
    let level = setting.as_deref().map_or(Ok(Level::INFO), str::parse);

    let file = home.map(|home| LogFile::new(home.log(), Duration::ZERO));
    let log = Arc::new(Log { file, also_to_stderr });
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(log.clone());
    let filter = Targets::new().with_target(OUR_CRATES, *level.as_ref().unwrap_or(&Level::INFO));
    _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    if level.is_err() {
        tracing::warn!("CLOTHO_LOG must be error, warn, info, debug or trace, so it is ignored");
    }

    log_panics();
    Logging(log)
}

/// The panic's message is left out, since it may quote a server's text or a secret. It still goes to stderr.
fn log_panics() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if let Some(location) = panic.location() {
            tracing::error!("internal error: a panic at {location}; please report it");
        }
        default_hook(panic);
    }));
}

impl Drop for Logging {
    fn drop(&mut self) {
        if let Some(file) = &self.0.file {
            file.flush();
        }
    }
}

impl Write for &Log {
    /// Each call is one event. It stays one line, whatever a server put in it.
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        let text = clotho_shared::text::printable(String::from_utf8_lossy(event).trim_end());
        let line = text.replace('\n', " | ") + "\n";
        if self.also_to_stderr {
            _ = run_blocking(|| std::io::stderr().write_all(line.as_bytes()));
        }
        if let Some(file) = &self.file {
            file.append(|buffer| buffer.extend(line.bytes()));
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
