//! Pages of the call log, and its sums. Times are milliseconds since 1970.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CallFilter, CallRecord, Skipped};

#[derive(Debug, Serialize, Deserialize)]
pub struct PageCalls {
    #[serde(default)]
    pub filter: CallFilter,
    /// The id of the page's first call. Without it, the page begins with the latest.
    pub from: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CallPage {
    /// Latest first.
    pub calls: Vec<ListedCall>,
    /// How many calls pass the filter.
    pub total: usize,
    /// How many of those are later than this page.
    pub newer: usize,
    /// Where the page of later calls begins, unless it begins with the latest.
    pub newer_page: Option<String>,
    pub older_page: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedCall {
    pub id: String,
    pub client: String,
    pub record: CallRecord<Skipped>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetCall {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallDetails {
    pub client: String,
    pub record: CallRecord<Skipped>,
    /// The record as it is stored, with its payloads. As text, their numbers keep all their digits.
    pub line: String,
    /// Whether `tool` is a name from the catalog, rather than a prompt's, a meta tool's or a typo.
    pub names_tool: bool,
    /// Whether new calls are recorded with their arguments and results.
    pub records_payloads: bool,
    /// The file in which that is set.
    pub config: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SumCalls {
    pub filter: CallFilter,
    pub by: Option<CallGrouping>,
    pub order: CallOrder,
    /// How far the reader's clock is ahead of UTC, so that a day begins at their midnight.
    pub utc_offset_minutes: i16,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallGrouping {
    Server,
    Client,
    Tool,
}

/// What the first groups have the most of.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOrder {
    #[default]
    Calls,
    Failed,
    P95,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallSums {
    /// When the first period begins.
    pub start_ms: i64,
    pub period_ms: i64,
    pub total: CallSeries,
    /// The first groups. Only the first few of them have periods.
    pub groups: Vec<CallSeries>,
    /// The groups without periods, as one.
    pub others: Option<CallSeries>,
    pub group_count: usize,
    /// The time of the log's oldest call, if the range begins earlier and the log is full.
    pub kept_since_ms: Option<i64>,
    /// The names in the log, whatever the filter.
    pub servers: Vec<String>,
    pub clients: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallSeries {
    /// Absent for a total, and for the calls that had no server.
    pub name: Option<String>,
    pub sum: CallSum,
    pub periods: Vec<CallSum>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallSum {
    pub calls: usize,
    pub ok: usize,
    pub failed: usize,
    pub denied: usize,
    pub cancelled: usize,
    /// Among the calls that ran.
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}
