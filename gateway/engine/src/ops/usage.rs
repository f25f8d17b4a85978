//! Operations on the tokens that were spent.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use clotho_shared::Home;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::wire::{
    DayUsage, GetTurnUsage, GetUsage, JobUsage, LastTurn, ModelUsage, SourceUsage, Usage, UsageReport,
};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Operations;
use crate::agent::{SavedChat, Spending, UsageByModel, UsageFile};
use crate::file_cache::FileCache;

/// Each file's sums since a time, with the days of a time zone.
pub(super) type UsageCache = FileCache<(Option<SystemTime>, Option<TimeZone>), FileSums>;

pub(super) struct FileSums {
    /// Without its requests.
    spending: Spending,
    days: Vec<((Date, String), Usage)>,
    /// Why `days` is empty.
    problem: Option<String>,
}

impl Operations {
    pub async fn usage(&self, request: GetUsage) -> Result<UsageReport> {
        let home = self.home()?;
        let env = self.client.env.clone();
        let work = move || {
            let zone = request.by_day.then(|| time_zone(env.get("TZ")));
            let mut report = report(&home, &request, zone.as_ref(), &mut UsageCache::default());
            add_titles(&home, &mut report.chats);
            report
        };
        Ok(spawn_blocking(work).await?)
    }

    /// What this client's latest turn or `/compact` in a chat spent, however it ended.
    pub fn turn_usage(&self, request: &GetTurnUsage) -> Result<LastTurn> {
        Ok(LastTurn { turn: self.conversation(&request.chat)?.state.lock().last_turn })
    }
}

/// The first of these names that is a time zone, or else the system's. This blocks.
pub(super) fn time_zone<'a>(names: impl IntoIterator<Item = &'a str>) -> TimeZone {
    let named = |name: &str| TimeZone::get(name.trim_start_matches(':')).or_else(|_| TimeZone::posix(name)).ok();
    names.into_iter().find_map(named).unwrap_or_else(TimeZone::system)
}

/// It has `days` if it is given their time zone. Its chats have no titles. This blocks.
pub(super) fn report(home: &Home, request: &GetUsage, zone: Option<&TimeZone>, cache: &mut UsageCache) -> UsageReport {
    cache.set_question((request.since, zone.cloned()));
    let files = match &request.chat {
        Some(chat) => Vec::from_iter(UsageFile::of_chat(home, chat)),
        None => UsageFile::list(home, request.since),
    };

    let mut by_model = UsageByModel::new();
    let mut chats = Vec::new();
    let mut runs = Vec::new();
    let mut by_job: BTreeMap<String, Vec<Usage>> = BTreeMap::new();
    let mut by_day: BTreeMap<Date, UsageByModel> = BTreeMap::new();
    let mut problems = Vec::new();
    for file in files {
        let FileSums { spending, days, problem } = match cache.get(&file.path, || sums_of(&file, request.since, zone)) {
            Ok(sums) if sums.spending.models.is_empty() => continue,
            Ok(sums) => sums,
            Err(error) => {
                problems.push(format!("{error:#}"));
                continue;
            }
        };

        problems.extend(problem.clone());
        for ((date, model), usage) in days {
            *by_day.entry(*date).or_default().entry(model.clone()).or_default() += *usage;
        }
        for (model, usage) in &spending.models {
            *by_model.entry(model.clone()).or_default() += *usage;
        }

        let usage = spending.total().known();
        if file.is_chat {
            chats.push(SourceUsage { title: None, id: file.id, usage });
        } else if let Some(job) = &spending.job {
            by_job.entry(job.clone()).or_default().push(spending.total());
        } else {
            runs.push(SourceUsage { title: spending.workflow.clone(), id: file.id, usage });
        }
    }

    let total = by_model.values().copied().sum::<Usage>().known();
    let models = model_rows(by_model);
    let days = by_day.into_iter().map(|(date, models)| day_row(date, models)).collect();
    let job_row = |(name, runs): (String, Vec<Usage>)| JobUsage {
        name,
        runs: runs.len(),
        usage: runs.into_iter().sum::<Usage>().known(),
    };
    let mut jobs: Vec<_> = by_job.into_iter().map(job_row).collect();

    chats.sort_by_key(|row| largest_first(row.usage));
    runs.sort_by_key(|row| largest_first(row.usage));
    jobs.sort_by_key(|row| largest_first(row.usage));
    UsageReport { total, models, chats, runs, jobs, days, problems }
}

fn sums_of(file: &UsageFile, since: Option<SystemTime>, zone: Option<&TimeZone>) -> Result<FileSums> {
    let mut spending = file.read(since)?;
    let mut requests = std::mem::take(&mut spending.requests);
    let mut sums = FileSums { spending, days: Vec::new(), problem: None };
    let Some(zone) = zone else { return Ok(sums) };

    // Without a time, only the totals on the last line were read.
    if since.is_none() {
        match file.read(Some(SystemTime::UNIX_EPOCH)) {
            Ok(whole) => requests = whole.requests,
            Err(error) => sums.problem = Some(format!("in `days`: {error:#}")),
        }
    }
    let mut days = BTreeMap::new();
    for request in requests {
        let time = Timestamp::try_from(request.time).unwrap_or(Timestamp::MAX);
        *days.entry((zone.to_datetime(time).date(), request.model)).or_default() += request.usage;
    }
    sums.days.extend(days);
    Ok(sums)
}

/// A chat that has been deleted gets none. This blocks.
pub(super) fn add_titles(home: &Home, chats: &mut [SourceUsage]) {
    for row in chats {
        row.title = SavedChat::find(home, &row.id).ok().flatten().map(|chat| chat.title().unwrap_or_default());
    }
}

pub(super) fn day_row(date: Date, models: UsageByModel) -> DayUsage {
    let usage = models.values().copied().sum::<Usage>().known();
    DayUsage { date: date.to_string(), usage, models: model_rows(models) }
}

fn model_rows(models: UsageByModel) -> Vec<ModelUsage> {
    let mut rows: Vec<_> =
        models.into_iter().map(|(model, usage)| ModelUsage { model, usage: usage.known() }).collect();
    rows.sort_by_key(|row| largest_first(row.usage));
    rows
}

fn largest_first(usage: Option<Usage>) -> Reverse<Option<u64>> {
    Reverse(usage.map(|usage| usage.total()))
}
