//! Operations on the tokens that were spent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use clotho_shared::Home;
use clotho_shared::wire::{GetTurnUsage, GetUsage, JobUsage, LastTurn, ModelUsage, SourceUsage, Usage, UsageReport};
use tokio::task::spawn_blocking;

use super::Operations;
use crate::agent::{SavedChat, UsageByModel, UsageFile};

impl Operations {
    pub async fn usage(&self, request: GetUsage) -> Result<UsageReport> {
        let home = self.home()?;
        Ok(spawn_blocking(move || report(&home, &request)).await?)
    }

    /// What this client's latest turn or `/compact` in a chat spent, however it ended.
    pub fn turn_usage(&self, request: &GetTurnUsage) -> Result<LastTurn> {
        Ok(LastTurn { turn: self.conversation(&request.chat)?.state.lock().last_turn })
    }
}

fn report(home: &Home, request: &GetUsage) -> UsageReport {
    let files = match &request.chat {
        Some(chat) => Vec::from_iter(UsageFile::of_chat(home, chat)),
        None => UsageFile::list(home, request.since),
    };

    let mut by_model = UsageByModel::new();
    let mut chats = Vec::new();
    let mut runs = Vec::new();
    let mut by_job: BTreeMap<String, Vec<Usage>> = BTreeMap::new();
    let mut problems = Vec::new();
    for file in files {
        let spending = match file.read(request.since) {
            Ok(spending) if spending.models.is_empty() => continue,
            Ok(spending) => spending,
            Err(error) => {
                problems.push(format!("{error:#}"));
                continue;
            }
        };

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
    let mut models: Vec<_> =
        by_model.into_iter().map(|(model, usage)| ModelUsage { model, usage: usage.known() }).collect();
    let job_row = |(name, runs): (String, Vec<Usage>)| JobUsage {
        name,
        runs: runs.len(),
        usage: runs.into_iter().sum::<Usage>().known(),
    };
    let mut jobs: Vec<_> = by_job.into_iter().map(job_row).collect();

    let largest_first = |usage: Option<Usage>| Reverse(usage.map(|usage| usage.total()));
    models.sort_by_key(|row| largest_first(row.usage));
    chats.sort_by_key(|row| largest_first(row.usage));
    runs.sort_by_key(|row| largest_first(row.usage));
    jobs.sort_by_key(|row| largest_first(row.usage));
    UsageReport { total, models, chats, runs, jobs, problems }
}
