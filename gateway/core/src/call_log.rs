//! Who sent which request, when, and how it ended. Lines are buffered and written on a timer,
//! because waking a writer for each call would cost more than relaying it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use clotho_gateway_base::caller::Activity;
use clotho_gateway_base::log_file::LogFile;
use clotho_shared::config::CallLogSettings;
use clotho_shared::files;
use clotho_shared::json::{Json, ObjectWriter};
use clotho_shared::lines::ReversedLines;
use clotho_shared::wire::{CallFilter, CallOutcome, CallRecord, Calls, LogPosition};
use parking_lot::Mutex;

const FLUSH_EVERY: Duration = Duration::from_millis(100);

pub struct CallLog {
    file: Option<LogFile>,
    totals: Mutex<BTreeMap<String, Vec<(CallOutcome, Total)>>>,
    keeps_summaries: AtomicBool,
    keeps_payloads: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub count: u64,
    pub time: Duration,
}

/// One request that has ended.
pub(crate) struct Entry<'a> {
    pub(crate) began: SystemTime,
    /// Without `approval`.
    pub(crate) duration: Duration,
    /// How long it waited for a user's answer.
    pub(crate) approval: Duration,
    pub(crate) caller: &'a str,
    pub(crate) subject: Option<&'a str>,
    pub(crate) activity: Option<&'a Activity>,
    /// The MCP method, unless it is a tool call.
    pub(crate) method: Option<&'a str>,
    /// The name of a tool or a prompt, or the URI of a resource.
    pub(crate) name: &'a str,
    pub(crate) server: Option<&'a str>,
    pub(crate) own_name: Option<&'a str>,
    pub(crate) summary: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) outcome: CallOutcome,
    pub(crate) rule: Option<&'a str>,
    pub(crate) reason: Option<&'a str>,
    pub(crate) arguments: Option<Json>,
    pub(crate) result: Option<Json>,
}

impl Entry<'_> {
    /// Writes what is read back as a [`CallRecord`]. A derived serialiser would take twice as long.
    fn write_line(&self, buffer: &mut Vec<u8>) {
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1000.0;
        let mut line = ObjectWriter::open(buffer);
        line.value("version", &2);
        _ = write!(line.key("time"), "\"{}\"", humantime::format_rfc3339_millis(self.began));

        line.text("caller", self.caller);
        line.optional_text("subject", self.subject);
        match self.activity {
            Some(Activity::Chat(id)) => line.text("chat", id),
            Some(Activity::Run(id)) => line.text("run", id),
            None => {}
        }

        line.optional_text("method", self.method);
        line.text("tool", self.name);
        line.value("server", &self.server);
        line.optional_text("own_name", self.own_name);
        line.optional_text("summary", self.summary.as_deref());
        line.optional_text("command", self.command.as_deref());

        line.value("duration_ms", &milliseconds(self.duration));
        if !self.approval.is_zero() {
            line.value("approval_ms", &milliseconds(self.approval));
        }
        line.value("outcome", &self.outcome);
        line.optional_text("rule", self.rule);
        line.optional_text("reason", self.reason);

        if let Some(arguments) = &self.arguments {
            line.value("arguments", arguments);
        }
        if let Some(result) = &self.result {
            line.value("result", result);
        }
        line.close();
        buffer.push(b'\n');
    }
}

impl CallLog {
    pub(crate) fn new(path: Option<PathBuf>) -> Arc<Self> {
        let file = path.map(|path| LogFile::new(path, FLUSH_EVERY));
        Arc::new(Self { file, totals: Mutex::default(), keeps_summaries: true.into(), keeps_payloads: false.into() })
    }

    pub(crate) fn configure(&self, settings: CallLogSettings) {
        self.keeps_summaries.store(settings.summaries != Some(false), Ordering::Relaxed);
        self.keeps_payloads.store(settings.payloads, Ordering::Relaxed);
    }

    pub(crate) fn keeps_summaries(&self) -> bool {
        self.file.is_some() && self.keeps_summaries.load(Ordering::Relaxed)
    }

    pub fn keeps_payloads(&self) -> bool {
        self.file.is_some() && self.keeps_payloads.load(Ordering::Relaxed)
    }

    pub(crate) fn append(&self, entry: &Entry) {
        if entry.method.is_none() {
            self.count(entry.server.unwrap_or_default(), entry.outcome, entry.duration);
        }
        let Some(file) = &self.file else {
            // A replica has no file, and its owner still needs to know what each user did.
            if let Some(subject) = entry.subject {
                tracing::info!(subject, name = entry.name, outcome = %Json::of(&entry.outcome), "call");
            }
            return;
        };
        file.append(|buffer| entry.write_line(buffer));
    }

    /// This blocks.
    pub fn flush(&self) {
        if let Some(file) = &self.file {
            file.flush();
        }
    }

    /// Tool calls by server and outcome, since the gateway started. Built-ins and unknown names have the server "".
    pub fn totals(&self) -> Vec<(String, CallOutcome, Total)> {
        let totals = self.totals.lock();
        totals
            .iter()
            .flat_map(|(server, outcomes)| outcomes.iter().map(|(outcome, total)| (server.clone(), *outcome, *total)))
            .collect()
    }

    fn count(&self, server: &str, outcome: CallOutcome, time: Duration) {
        let mut totals = self.totals.lock();
        match totals.get_mut(server).and_then(|outcomes| outcomes.iter_mut().find(|(known, _)| *known == outcome)) {
            Some((_, total)) => {
                total.count += 1;
                total.time += time;
            }
            None => totals.entry(server.into()).or_default().push((outcome, Total { count: 1, time })),
        }
    }

    /// The latest records that pass the filter, oldest first. This blocks.
    pub fn latest(&self, limit: usize, filter: &CallFilter) -> anyhow::Result<Calls> {
        self.flush();
        let files = self.file.as_ref().map(|file| files::open_generations(file.path())).transpose()?;
        let generations: Vec<_> = files.into_iter().flatten().map(read_from_end).collect::<io::Result<_>>()?;
        let end = generations.first().map(|(end, _)| *end);

        let lines = generations.into_iter().flat_map(|(_, lines)| lines.map_while(Result::ok));
        let records = lines.filter_map(CallRecord::parse).filter(|record| filter.matches(record));
        let mut calls: Vec<_> = records.take(limit).collect();
        calls.reverse();
        Ok(Calls { calls, end })
    }
}

/// A file's whole lines, and where they end. A line after that is still being written.
fn read_from_end(file: File) -> io::Result<(LogPosition, impl Iterator<Item = io::Result<Vec<u8>>>)> {
    let inode = file.metadata()?.ino();
    let mut lines = ReversedLines::new(file)?;
    let last = lines.next().transpose()?.filter(|line| line.ends_with(b"\n"));
    let offset = lines.position() + last.as_ref().map_or(0, Vec::len) as u64;
    Ok((LogPosition { inode, offset }, last.map(Ok).into_iter().chain(lines)))
}
