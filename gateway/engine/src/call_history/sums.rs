//! Calls, failures and latency, over time and by group.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use clotho_shared::wire::{CallGrouping, CallOrder, CallOutcome, CallSeries, CallSum, CallSums, SumCalls};

use super::id::milliseconds;
use super::index::{Call, CallIndex, Row};
use super::periods::{MINUTE, Periods};

/// More cannot be told apart in a chart.
const GROUPS_WITH_PERIODS: usize = 5;
const MAX_GROUPS: usize = 50;
const MAX_NAMES: usize = 500;

struct Group<'a> {
    name: Option<&'a str>,
    rows: Vec<&'a Row>,
    sum: CallSum,
}

pub(crate) fn sums(index: &CallIndex, request: &SumCalls, now: SystemTime) -> CallSums {
    let calls = index.matching(&request.filter, None);
    let rows: Vec<_> = calls.iter().map(|call| call.row).collect();
    let periods = periods_for(&rows, request, milliseconds(now));
    let unnamed = |rows: &[&Row]| CallSeries { name: None, sum: sum(rows), periods: sum_each(&periods, rows) };

    let groups = request.by.map(|by| group(&calls, by, request.order)).unwrap_or_default();
    let group_count = groups.len();
    let others: Vec<_> = groups.iter().skip(GROUPS_WITH_PERIODS).flat_map(|group| &group.rows).copied().collect();
    let to_series = |(rank, group): (usize, Group)| CallSeries {
        name: group.name.map(Into::into),
        sum: group.sum,
        periods: if rank < GROUPS_WITH_PERIODS { sum_each(&periods, &group.rows) } else { Vec::new() },
    };

    let since_ms = request.filter.since.map_or(0, milliseconds);
    CallSums {
        start_ms: periods.start_ms,
        period_ms: periods.length_ms,
        total: unnamed(&rows),
        groups: groups.into_iter().take(MAX_GROUPS).enumerate().map(to_series).collect(),
        others: (!others.is_empty()).then(|| unnamed(&others)),
        group_count,
        kept_since_ms: index.kept_since_ms().filter(|oldest| since_ms < *oldest),
        servers: distinct(&mut index.servers()),
        clients: distinct(&mut index.clients()),
    }
}

/// The filter's range. An open end is now, except for a chat or a run, which may have ended long ago.
fn periods_for(rows: &[&Row], request: &SumCalls, now_ms: i64) -> Periods {
    let filter = &request.filter;
    let times = || rows.iter().map(|row| row.id.began_ms);
    let last = match (filter.until, times().max()) {
        (Some(until), _) => milliseconds(until) - 1,
        (None, Some(latest)) if filter.chat.is_some() && filter.since.is_none() => latest,
        (None, latest) => latest.unwrap_or(now_ms).max(now_ms),
    };
    let first = match filter.since {
        Some(since) => milliseconds(since),
        None => times().min().unwrap_or(last).min(last - MINUTE),
    };
    Periods::covering(first, last, i64::from(request.utc_offset_minutes) * MINUTE)
}

fn group<'a>(calls: &[Call<'a>], by: CallGrouping, order: CallOrder) -> Vec<Group<'a>> {
    let mut rows_by_name: HashMap<_, Vec<_>> = HashMap::new();
    for call in calls {
        let name = match by {
            CallGrouping::Server => call.target().server.as_deref(),
            CallGrouping::Client => Some(call.source().client.as_str()),
            CallGrouping::Tool => Some(call.target().tool.as_str()),
        };
        rows_by_name.entry(name).or_default().push(call.row);
    }

    let size = |group: &Group| match order {
        CallOrder::Calls => group.sum.calls as f64,
        CallOrder::Failed => group.sum.failed as f64,
        CallOrder::P95 => group.sum.p95_ms.unwrap_or(-1.0),
    };
    let mut groups: Vec<_> =
        rows_by_name.into_iter().map(|(name, rows)| Group { name, sum: sum(&rows), rows }).collect();
    groups.sort_unstable_by(|a, b| size(b).total_cmp(&size(a)).then_with(|| a.name.cmp(&b.name)));
    groups
}

fn sum_each(periods: &Periods, rows: &[&Row]) -> Vec<CallSum> {
    let mut by_period = vec![Vec::new(); periods.count];
    for row in rows {
        by_period[periods.position_of(row.id.began_ms)].push(*row);
    }
    by_period.iter().map(|rows| sum(rows)).collect()
}

fn sum(rows: &[&Row]) -> CallSum {
    let mut sum = CallSum { calls: rows.len(), ..CallSum::default() };
    let mut durations = Vec::with_capacity(rows.len());
    for row in rows {
        match row.outcome {
            outcome if outcome.is_failure() => sum.failed += 1,
            CallOutcome::Denied => sum.denied += 1,
            CallOutcome::Cancelled => sum.cancelled += 1,
            _ => sum.ok += 1,
        }
        // A call that never ran would make its server look quick.
        if !matches!(row.outcome, CallOutcome::Denied | CallOutcome::Unavailable) {
            durations.push(row.duration_ms);
        }
    }
    CallSum { p50_ms: percentile(&mut durations, 50), p95_ms: percentile(&mut durations, 95), ..sum }
}

/// By nearest rank, so it is the time of some call.
fn percentile(durations: &mut [f32], percent: usize) -> Option<f64> {
    let position = (durations.len() * percent).div_ceil(100).checked_sub(1)?;
    let (_, duration, _) = durations.select_nth_unstable_by(position, f32::total_cmp);
    Some((f64::from(*duration) * 1000.0).round() / 1000.0)
}

fn distinct(names: &mut dyn Iterator<Item = &str>) -> Vec<String> {
    let mut sorted = BTreeSet::new();
    sorted.extend(names);
    sorted.into_iter().take(MAX_NAMES).map(Into::into).collect()
}
