//! Parsers for arguments' values.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clotho_shared::files;
use clotho_shared::rpc::tasks::detach_delay;
use clotho_shared::text::as_seconds;

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let as_number = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = as_number.or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

pub(super) fn detach_after(text: &str) -> Result<Duration, &'static str> {
    as_seconds(text).and_then(detach_delay).ok_or("expected a number of seconds above 0 and at most 3600, such as 50")
}

/// Parses a path and expands a leading `~`, since no shell does that in the REPL.
pub(super) fn typed_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| files::expand_tilde(&path))
}
