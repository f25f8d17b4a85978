//! Who called which tool, when, and how it ended. Lines are buffered and written on a timer,
//! because waking a writer for each call would cost more than relaying it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use clotho_shared::wire::{CallOutcome, CallRecord};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use super::Tool;
use crate::rotated::RotatedFile;
use crate::upstream::Surroundings;
use clotho_shared::json::Json;

const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// If the disk falls this far behind, records are dropped rather than calls delayed.
const MAX_BUFFERED: usize = 16 << 20;
const MAX_PAYLOAD: usize = 64 << 10;

pub(crate) struct CallLog {
    path: Option<PathBuf>,
    buffer: Mutex<Vec<u8>>,
    file: Mutex<Option<RotatedFile>>,
    totals: Mutex<BTreeMap<String, Vec<(CallOutcome, Total)>>>,
    has_lines: Notify,
    keeps_payloads: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub(crate) count: u64,
    pub(crate) time: Duration,
}

/// A call in flight. One that is dropped before its end is recorded as cancelled.
pub(super) struct Record<'a> {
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
    pub(super) fn start(path: Option<PathBuf>, around: &Surroundings) -> Arc<Self> {
        let log = Arc::new(Self {
            path,
            buffer: Mutex::default(),
            file: Mutex::default(),
            totals: Mutex::default(),
            has_lines: Notify::new(),
            keeps_payloads: AtomicBool::new(false),
        });
        let writer = log.clone();
        tokio::spawn(around.closing.clone().run_until_cancelled_owned(async move {
            loop {
                writer.has_lines.notified().await;
                tokio::time::sleep(FLUSH_EVERY).await;
                let writer = writer.clone();
                _ = tokio::task::spawn_blocking(move || writer.flush()).await;
            }
        }));
        log
    }

    pub(super) fn keep_payloads(&self, keep: bool) {
        self.keeps_payloads.store(keep, Ordering::Relaxed);
    }

    pub(super) fn begin<'a>(&'a self, caller: &'a str, tool: &'a str, arguments: &'a Json) -> Record<'a> {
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

    pub(super) fn flush(&self) {
        let mut file = self.file.lock();
        let lines = std::mem::take(&mut *self.buffer.lock());
        let Some(path) = self.path.as_ref().filter(|_| !lines.is_empty()) else { return };
        if let Err(error) = file.get_or_insert_with(|| RotatedFile::open(path)).write_all(&lines) {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }

    /// By server and outcome, since the gateway started. Built-ins and unknown names have the server "".
    pub(crate) fn totals(&self) -> Vec<(String, CallOutcome, Total)> {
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
    pub(crate) fn latest(&self, limit: usize) -> Vec<CallRecord> {
        self.flush();
        let mut records = VecDeque::new();
        for path in self.path.iter().flat_map(|path| clotho_shared::files::generations(path)) {
            let Ok(file) = std::fs::File::open(path) else { continue };
            let mut tail = VecDeque::new();
            for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
                tail.push_back(line);
                // One more than is needed, in case a crash tore the last.
                tail.drain(..tail.len().saturating_sub((limit - records.len()).saturating_add(1)));
            }
            let wanted = limit - records.len();
            tail.iter()
                .rev()
                .filter_map(|line| serde_json::from_slice(line).ok())
                .take(wanted)
                .for_each(|record| records.push_front(record));
            if records.len() == limit {
                break;
            }
        }
        records.into()
    }
}

impl Record<'_> {
    pub(super) fn resolved(&mut self, tool: &Arc<Tool>) {
        self.tool = Some(tool.clone());
    }

    pub(super) fn end(mut self, outcome: CallOutcome, result: Option<&Json>) {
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
        if self.log.path.is_none() {
            return;
        }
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
        let mut buffer = self.log.buffer.lock();
        if buffer.is_empty() {
            self.log.has_lines.notify_one();
        }
        if buffer.len() < MAX_BUFFERED && serde_json::to_writer(&mut *buffer, &line).is_ok() {
            buffer.push(b'\n');
        }
    }
}
