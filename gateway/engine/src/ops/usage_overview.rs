//! The usage report in a form for charts: whole local days, and a bounded number of rows.

use anyhow::Result;
use clotho_gateway_base::journal;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::text::one_line;
use clotho_shared::wire::{DayUsage, GetUsage, GetUsageOverview, ModelUsage, Usage, UsageCounts, UsageOverview};
use clotho_shared::{Home, UsageError};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};

use super::Operations;
use super::usage::{UsageCache, add_titles, day_row, report, time_zone};
use crate::agent::UsageByModel;

const MAX_ROWS: usize = 20;
const MAX_DAYS: usize = 366;
const MAX_SERIES: usize = 5;
const OTHER_MODELS: &str = "Other models";

impl Operations {
    pub async fn usage_overview(&self, request: GetUsageOverview) -> Result<UsageOverview> {
        let home = self.home()?;
        let env = self.client.env.clone();
        let caches = self.caches();
        let work = move || {
            let zone = time_zone(request.time_zone.as_deref().into_iter().chain(env.get("TZ")));
            overview(&home, &request.since, &zone, &mut caches.usage.lock())
        };
        spawn_blocking(work).await?
    }
}

fn overview(home: &Home, since: &str, zone: &TimeZone, cache: &mut UsageCache) -> Result<UsageOverview> {
    let today = zone.to_datetime(Timestamp::now()).date();
    let first_day = first_day(since, today)?;
    let start = first_day.map(|day| day.to_zoned(zone.clone())).transpose()?;
    let request = GetUsage { since: start.map(Into::into), chat: None, by_day: true };
    let mut report = report(home, &request, Some(zone), cache);

    let series = series_of(&report.models);
    let spent = std::mem::take(&mut report.days);
    let first_day = first_day.or_else(|| spent.first()?.date.parse().ok()).unwrap_or(today);
    let dates = today.series(-1.day()).take_while(|date| *date >= first_day).take(MAX_DAYS);
    report.days = dates.map(|date| day_in_series(date, &spent, &series)).collect();
    report.days.reverse();
    let has_earlier_days = spent.first().zip(report.days.first()).is_some_and(|(first, shown)| first.date < shown.date);

    let counts = UsageCounts {
        models: report.models.len(),
        chats: report.chats.len(),
        runs: report.runs.len(),
        jobs: report.jobs.len(),
    };
    let unpriced = report.models.iter().filter(|row| row.usage.is_some_and(|usage| usage.tokens_without_price() > 0));
    let unpriced_models = unpriced.take(MAX_ROWS).map(|row| row.model.clone()).collect();
    report.models.truncate(MAX_ROWS);
    report.chats.truncate(MAX_ROWS);
    report.runs.truncate(MAX_ROWS);
    report.jobs.truncate(MAX_ROWS);
    add_titles(home, &mut report.chats);

    let is_stored = |id: &String| journal::path_of(&home.runs(), id).is_some_and(|path| path.exists());
    Ok(UsageOverview {
        stored_runs: report.runs.iter().map(|run| run.id.clone()).filter(is_stored).collect(),
        report,
        series,
        counts,
        has_earlier_days,
        unpriced_models,
        profiles: home.profiles().display().to_string(),
        time_zone: zone.iana_name().map(Into::into),
    })
}

/// Returns `None` for `all`.
fn first_day(since: &str, today: Date) -> Result<Option<Date>> {
    let since = since.trim().to_ascii_lowercase();
    if since == "all" {
        return Ok(None);
    }

    let day = match since.strip_suffix('d').and_then(|count| count.parse::<u32>().ok()) {
        Some(count) => Span::new().try_days(i64::from(count) - 1).and_then(|span| today.checked_sub(span)),
        None => since.parse(),
    };
    let invalid = || {
        let given = one_line(&since, 40);
        UsageError(format!(
            "{given:?} is not a period up to today; use days such as 7d, a date such as 2026-12-25, or all"
        ))
    };
    Ok(Some(day.ok().filter(|day| day.year() > 0 && *day <= today).ok_or_else(invalid)?))
}

fn series_of(models: &[ModelUsage]) -> Vec<String> {
    let mut names: Vec<_> = models.iter().map(|row| row.model.clone()).collect();
    if names.len() > MAX_SERIES {
        names.truncate(MAX_SERIES - 1);
        names.push(OTHER_MODELS.into());
    }
    names
}

fn day_in_series(date: Date, spent: &[DayUsage], series: &[String]) -> DayUsage {
    let name = date.to_string();
    let Ok(index) = spent.binary_search_by(|day| day.date.cmp(&name)) else {
        return day_row(date, UsageByModel::new());
    };

    let mut models = UsageByModel::new();
    for ModelUsage { model, usage } in &spent[index].models {
        let name = if series.contains(model) { model.as_str() } else { OTHER_MODELS };
        *models.entry(name.into()).or_default() += usage.unwrap_or(Usage { unreported: 1, ..Usage::default() });
    }
    DayUsage { usage: spent[index].usage, ..day_row(date, models) }
}
