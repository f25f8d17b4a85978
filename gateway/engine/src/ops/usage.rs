//! Operations on the tokens that were spent.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use clotho_shared::Home;
use clotho_shared::wire::{
    DayUsage, GetTurnUsage, GetUsage, JobUsage, LastTurn, ModelUsage, SourceUsage, Usage, UsageReport,
};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tokio::task::spawn_blocking;

use super::Operations;
use crate::agent::{SavedChat, UsageByModel, UsageFile};

impl Operations {
    pub async fn usage(&self, request: GetUsage) -> Result<UsageReport> {
        let home = self.home()?;
        let env = self.client.env.clone();
        let work = move || {
            let zone = request.by_day.then(|| time_zone(env.get("TZ")));
            report(&home, &request, zone.as_ref())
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

/// It has `days` if it is given their time zone. This blocks.
pub(super) fn report(home: &Home, request: &GetUsage, zone: Option<&TimeZone>) -> UsageReport {
    let files = match &request.chat {
        Some(chat) => Vec::from_iter(UsageFile::of_chat(home, chat)),
        None => UsageFile::list(home, request.since),
    };

    let mut by_model = UsageByModel::new();
    let mut chats = Vec::new();
    let mut runs = Vec::new();
    let mut by_job: BTreeMap<String, Vec<Usage>> = BTreeMap::new();
    let mut by_day = BTreeMap::new();
    let mut problems = Vec::new();
    for file in files {
        let mut spending = match file.read(request.since) {
            Ok(spending) if spending.models.is_empty() => continue,
            Ok(spending) => spending,
            Err(error) => {
                problems.push(format!("{error:#}"));
                continue;
            }
        };

        if let Some(zone) = zone {
            // Without a time, only the totals on the last line were read.
            if request.since.is_none() {
                match file.read(Some(SystemTime::UNIX_EPOCH)) {
                    Ok(whole) => spending.requests = whole.requests,
                    Err(error) => problems.push(format!("in `days`: {error:#}")),
                }
            }
            for request in spending.requests.drain(..) {
                let time = Timestamp::try_from(request.time).unwrap_or(Timestamp::MAX);
                let day: &mut UsageByModel = by_day.entry(zone.to_datetime(time).date()).or_default();
                *day.entry(request.model).or_default() += request.usage;
            }
        }

        let usage = spending.total().known();
        if file.is_chat {
            let title = SavedChat::find(home, &file.id).ok().flatten().map(|chat| chat.title().unwrap_or_default());
            chats.push(SourceUsage { title, id: file.id, usage });
        } else if let Some(job) = &spending.job {
            by_job.entry(job.clone()).or_default().push(spending.total());
        } else {
            runs.push(SourceUsage { title: spending.workflow, id: file.id, usage });
        }
        for (model, usage) in spending.models {
            *by_model.entry(model).or_default() += usage;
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
