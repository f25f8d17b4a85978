//! The call log's records, and the filter that picks among them.

use std::time::SystemTime;

use clap::{Args, ValueEnum};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::json::Json;
use crate::text::contains_words;
use crate::{Selector, ToolIdentity};

#[derive(Debug, Serialize, Deserialize)]
pub struct ListCalls {
    /// How many of the latest calls to return.
    pub limit: usize,
    #[serde(default)]
    pub filter: CallFilter,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Calls {
    pub calls: Vec<CallRecord>,
    /// Where later records will begin, unless there is no log yet.
    pub end: Option<LogPosition>,
}

/// A place in a log. The file is known by its inode, which stays when it is rotated.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LogPosition {
    pub inode: u64,
    pub offset: u64,
}

/// One line of the call log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallRecord<Payload = Value> {
    /// When the call began, in RFC 3339.
    pub time: String,
    pub caller: String,
    /// The `sub` of the caller's OAuth token, as the issuer wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The MCP method, unless it is a tool call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The name of the tool or the prompt, or the URI of the resource.
    pub tool: String,
    pub server: Option<String>,
    /// The server's own name for the tool, unless `tool` is `server__name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_name: Option<String>,
    /// The main argument, redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The whole of a command whose summary is cut, redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Without `approval_ms`.
    pub duration_ms: f64,
    /// How long it waited for a user's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_ms: Option<f64>,
    pub outcome: CallOutcome,
    /// What refused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Why it was unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Payload>,
}

/// A payload that is passed over, by a reader that has no use for it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Skipped;

impl<'de> Deserialize<'de> for Skipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum CallOutcome {
    /// The tool ran
    Ok,
    /// The tool ran, and reported a failure
    Error,
    /// A rule, a toolset or the user refused it
    Denied,
    /// The tool did not run: there is none of that name, or its server is down
    Unavailable,
    /// The server did not answer in time
    #[value(alias = "timed-out")]
    TimedOut,
    /// The caller gave up
    Cancelled,
    /// The server was lost during the call
    Unknown,
}

impl CallOutcome {
    /// Whether something went wrong. A refusal and a cancellation are somebody's choice.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Unavailable | Self::TimedOut | Self::Unknown)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
pub struct CallFilter {
    /// Only calls to this server
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// Only calls to a tool, a server or a glob
    #[arg(long, value_name = "SELECTOR", value_parser = Selector::parse_without_arguments)]
    pub tool: Option<Selector>,
    /// What was typed in a search field: parts of the tool's name
    #[arg(skip)]
    pub search: Option<String>,
    /// Only calls by this client: its CALLER, without the id of a chat or a run
    #[arg(long, value_name = "NAME")]
    pub client: Option<String>,
    /// Only calls of this chat or workflow run; the start of its id is enough
    #[arg(long, value_name = "ID")]
    pub chat: Option<String>,
    /// Only calls that ended like this
    #[arg(long, ignore_case = true)]
    pub outcome: Option<CallOutcome>,
    /// Only calls that failed: error, unavailable, timed_out or unknown
    #[arg(long)]
    pub failed: bool,
    /// Only calls since this long ago, such as 2h, or since a date or time in UTC
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    #[serde(deserialize_with = "time_or_text")]
    pub since: Option<SystemTime>,
    /// Only calls before this long ago, or before a date or time in UTC
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    #[serde(deserialize_with = "time_or_text")]
    pub until: Option<SystemTime>,
}

/// The names in a record that say what was called.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallTarget {
    pub tool: String,
    pub server: Option<String>,
    own_name: Option<String>,
}

/// The names in a record that say who called.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallSource {
    /// The caller, up to the id of its chat or run.
    pub client: String,
    chat_or_run: Option<String>,
}

impl CallRecord {
    /// `None` for a line that was torn by a crash or a full disk.
    pub fn parse(line: Vec<u8>) -> Option<Self> {
        // A payload may have numbers or nesting that serde refuses.
        let lossy = |line| serde_json::from_value(Json::parse(line).ok()?.to_value_lossy()).ok();
        serde_json::from_slice(&line).ok().or_else(|| lossy(line))
    }
}

impl CallRecord<Skipped> {
    pub fn parse_without_payloads(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

impl<Payload> CallRecord<Payload> {
    pub fn began(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.time).ok()
    }

    pub fn target(&self) -> CallTarget {
        CallTarget { tool: self.tool.clone(), server: self.server.clone(), own_name: self.own_name.clone() }
    }

    pub fn source(&self) -> CallSource {
        let chat_or_run = self.chat.as_ref().or(self.run.as_ref());
        let before_id = chat_or_run.and_then(|id| self.caller.split_once(&format!(" {id}")));
        let client = before_id.map_or(self.caller.as_str(), |(client, _)| client);
        CallSource { client: client.into(), chat_or_run: chat_or_run.cloned() }
    }
}

impl CallTarget {
    fn identity(&self) -> ToolIdentity {
        let server = self.server.as_deref();
        let without_server = || self.tool.strip_prefix(server?)?.strip_prefix("__");
        let own = self.own_name.as_deref().or_else(without_server).unwrap_or(&self.tool);
        ToolIdentity::new(self.tool.clone(), server, own)
    }
}

impl CallFilter {
    pub fn matches(&self, call: &CallRecord) -> bool {
        let is_at_any_time = self.since.is_none() && self.until.is_none();
        self.matches_outcome(call.outcome)
            && (is_at_any_time || call.began().is_some_and(|began| self.matches_time(began)))
            && self.matches_source(&call.source())
            && self.matches_target(&call.target())
    }

    pub fn matches_outcome(&self, outcome: CallOutcome) -> bool {
        self.outcome.is_none_or(|wanted| wanted == outcome) && (!self.failed || outcome.is_failure())
    }

    pub fn matches_time(&self, began: SystemTime) -> bool {
        self.since.is_none_or(|since| began >= since) && self.until.is_none_or(|until| began < until)
    }

    pub fn matches_source(&self, source: &CallSource) -> bool {
        let is_part_of = |start: &String| source.chat_or_run.as_ref().is_some_and(|id| id.starts_with(start));
        self.client.as_ref().is_none_or(|client| *client == source.client) && self.chat.as_ref().is_none_or(is_part_of)
    }

    pub fn matches_target(&self, target: &CallTarget) -> bool {
        self.server.as_ref().is_none_or(|server| target.server.as_ref() == Some(server))
            && self.search.as_ref().is_none_or(|search| contains_words(&target.tool, search))
            && self.tool.as_ref().is_none_or(|selector| selector.matches(&target.identity()))
    }
}

/// The command line sends a time. The dashboard sends what `--since` takes, so that `1h` moves with the clock.
fn time_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SystemTime>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => point_in_time(&text).map(Some).map_err(D::Error::custom),
        time => serde_json::from_value(time).map_err(D::Error::custom),
    }
}

pub(super) fn point_in_time(text: &str) -> Result<SystemTime, &'static str> {
    if let Ok(age) = humantime::parse_duration(text) {
        let earliest = SystemTime::UNIX_EPOCH;
        return Ok(SystemTime::now().checked_sub(age).map_or(earliest, |time| time.max(earliest)));
    }
    humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")))
        .map_err(|_| "expected a time such as 30m, 2h, 7d, 2026-12-25 or 2026-12-25T12:00:00Z")
}
