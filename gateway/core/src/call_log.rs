//! Who sent which request, when, and how it ended. Lines are buffered and written on a timer,
//! because waking a writer for each call would cost more than relaying it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use clotho_gateway_base::lines::ReversedLines;
use clotho_gateway_base::log_file::LogFile;
use clotho_shared::json::Json;
use clotho_shared::wire::{CallOutcome, CallRecord};
use parking_lot::Mutex;
use serde::Serialize;

const FLUSH_EVERY: Duration = Duration::from_millis(100);

pub struct CallLog {
    file: Option<LogFile>,
    totals: Mutex<BTreeMap<String, Vec<(CallOutcome, Total)>>>,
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
    pub(crate) duration: Duration,
    pub(crate) caller: &'a str,
    /// The MCP method, unless it is a tool call.
    pub(crate) method: Option<&'a str>,
    /// The name of a tool or a prompt, or the URI of a resource.
    pub(crate) name: &'a str,
    pub(crate) server: Option<&'a str>,
    pub(crate) outcome: CallOutcome,
    pub(crate) arguments: Option<Json>,
    pub(crate) result: Option<Json>,
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    time: std::fmt::Arguments<'a>,
    caller: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    tool: &'a str,
    server: Option<&'a str>,
    duration_ms: f64,
    outcome: CallOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
}

impl CallLog {
    pub(crate) fn new(path: Option<PathBuf>) -> Arc<Self> {
        let file = path.map(|path| LogFile::new(path, FLUSH_EVERY));
        Arc::new(Self { file, totals: Mutex::default(), keeps_payloads: AtomicBool::new(false) })
    }

    pub(crate) fn keep_payloads(&self, keep: bool) {
        self.keeps_payloads.store(keep, Ordering::Relaxed);
    }

    pub(crate) fn keeps_payloads(&self) -> bool {
        self.file.is_some() && self.keeps_payloads.load(Ordering::Relaxed)
    }

    pub(crate) fn append(&self, entry: Entry) {
        if entry.method.is_none() {
            self.count(entry.server.unwrap_or_default(), entry.outcome, entry.duration);
        }
        let Some(file) = &self.file else { return };

        let time = humantime::format_rfc3339_millis(entry.began);
        let line = Line {
            version: 1,
            time: format_args!("{time}"),
            caller: entry.caller,
            method: entry.method,
            tool: entry.name,
            server: entry.server,
            duration_ms: entry.duration.as_micros() as f64 / 1000.0,
            outcome: entry.outcome,
            arguments: entry.arguments,
            result: entry.result,
        };
        file.append(|buffer| {
            _ = serde_json::to_writer(&mut *buffer, &line);
            buffer.push(b'\n');
        });
    }

    pub(crate) fn flush(&self) {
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

    /// The latest records, oldest first. This blocks.
    pub fn latest(&self, limit: usize) -> Vec<CallRecord> {
        self.flush();
        let paths = self.file.iter().flat_map(|file| clotho_shared::files::generations(file.path()));
        let files =
            paths.filter_map(|path| clotho_shared::files::open_regular(&path).and_then(ReversedLines::new).ok());
        let lines = files.flat_map(|lines| lines.map_while(Result::ok));
        // A line that does not parse was torn by a crash or a full disk.
        let parse = |line: Vec<u8>| serde_json::from_value(Json::parse(line).ok()?.to_value_lossy()).ok();
        let mut records: Vec<_> = lines.filter_map(parse).take(limit).collect();
        records.reverse();
        records
    }
}
