//! Who called which tool, when, and how it ended. Lines are buffered and written on a timer,
//! because waking a writer for each call would cost more than relaying it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use clotho_gateway_base::lines::ReversedLines;
use clotho_gateway_base::log_file::LogFile;
use clotho_shared::json::Json;
use clotho_shared::wire::{CallOutcome, CallRecord};
use parking_lot::Mutex;
use serde::Serialize;

use super::Tool;

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const MAX_PAYLOAD: usize = 64 << 10;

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

/// A call in flight. One that is dropped before its end is recorded as cancelled.
pub(crate) struct Record<'a> {
    log: &'a CallLog,
    began: (SystemTime, Instant),
    caller: &'a str,
    typed_name: &'a str,
    tool: Option<Arc<Tool>>,
    arguments: &'a Json,
    result: Option<Json>,
    outcome: CallOutcome,
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    time: std::fmt::Arguments<'a>,
    caller: &'a str,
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

    pub(crate) fn begin<'a>(&'a self, caller: &'a str, tool: &'a str, arguments: &'a Json) -> Record<'a> {
        let (began, typed_name) = ((SystemTime::now(), Instant::now()), &tool[..tool.floor_char_boundary(200)]);
        Record {
            log: self,
            began,
            caller,
            typed_name,
            tool: None,
            arguments,
            result: None,
            outcome: CallOutcome::Cancelled,
        }
    }

    pub(crate) fn flush(&self) {
        if let Some(file) = &self.file {
            file.flush();
        }
    }

    /// By server and outcome, since the gateway started. Built-ins and unknown names have the server "".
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
            Some((_, total)) => *total = Total { count: total.count + 1, time: total.time + time },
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

impl Record<'_> {
    pub(crate) fn resolved(&mut self, tool: &Arc<Tool>) {
        self.tool = Some(tool.clone());
    }

    pub(crate) fn end(mut self, outcome: CallOutcome, result: Option<&Json>) {
        (self.outcome, self.result) = (outcome, result.cloned());
    }

    fn payload(&self, json: Option<&Json>) -> Option<Json> {
        let json = json.filter(|_| self.log.keeps_payloads.load(Ordering::Relaxed))?;
        if json.as_bytes().len() > MAX_PAYLOAD {
            return Some(Json::of(&format!("[{} bytes, not kept]", json.as_bytes().len())));
        }
        let text = json.to_string().replace(['\n', '\r'], "");
        let text = self
            .tool
            .as_ref()
            .and_then(|tool| tool.server())
            .map_or_else(|| text.clone(), |server| server.redactor.apply(&text));
        Some(Json::parse(text.clone()).unwrap_or_else(|_| Json::of(&text)))
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let identity = self.tool.as_ref().map(|tool| &tool.identity);
        let (server, took) = (identity.and_then(|identity| identity.server.as_deref()), self.began.1.elapsed());
        self.log.count(server.unwrap_or_default(), self.outcome, took);
        let Some(file) = &self.log.file else { return };
        let time = humantime::format_rfc3339_millis(self.began.0);
        let line = Line {
            version: 1,
            time: format_args!("{time}"),
            caller: self.caller,
            tool: identity.map_or(self.typed_name, |identity| &identity.exposed),
            server,
            duration_ms: took.as_micros() as f64 / 1000.0,
            outcome: self.outcome,
            arguments: self.payload(Some(self.arguments)),
            result: self.payload(self.result.as_ref()),
        };
        file.append(|buffer| {
            _ = serde_json::to_writer(&mut *buffer, &line);
            buffer.push(b'\n');
        });
    }
}
