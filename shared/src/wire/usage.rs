//! The tokens that chats and runs have spent, and how that is put into words.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::calls::point_in_time;

/// What some requests to models spent, as their providers reported it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// With the cached part.
    pub input: u64,
    /// With thinking.
    pub output: u64,
    pub cached: u64,
    /// In dollars. It is absent if none of the tokens had a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// How many of the tokens a `cost` leaves out, because they had no price.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpriced: u64,
    /// How many requests spent more than is counted here, because their providers did not report it all.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unreported: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// `None` if there were requests, and nothing was reported for any of them.
    pub fn known(self) -> Option<Self> {
        (self.total() > 0 || self.unreported == 0).then_some(self)
    }

    /// The cost, if it leaves nothing out.
    pub fn whole_cost(&self) -> Option<f64> {
        self.cost.filter(|_| self.unpriced == 0 && self.unreported == 0)
    }

    pub fn tokens_without_price(&self) -> u64 {
        if self.cost.is_some() { self.unpriced } else { self.total() }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let without_price = self.tokens_without_price().saturating_add(more.tokens_without_price());
        self.cost = self.cost.into_iter().chain(more.cost).reduce(|sum, cost| sum + cost);
        self.unpriced = if self.cost.is_some() { without_price } else { 0 };

        // The counts come from a provider or from a file, so they can be any size.
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cached = self.cached.saturating_add(more.cached);
        self.unreported = self.unreported.saturating_add(more.unreported);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum += part;
        }
        sum
    }
}

/// `1,200 in (800 cached), 56 out, $0.0031`, with whatever that leaves out.
impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.known().is_none() {
            return formatter.write_str("usage unknown");
        }

        write!(formatter, "{} in", grouped(self.input))?;
        if self.cached > 0 {
            write!(formatter, " ({} cached)", grouped(self.cached))?;
        }
        write!(formatter, ", {} out", grouped(self.output))?;
        if let Some(cost) = self.cost {
            write!(formatter, ", {}", dollars(cost))?;
        }
        if self.unpriced > 0 {
            write!(formatter, " plus {} tokens without a price", grouped(self.unpriced))?;
        }
        match self.unreported {
            0 => Ok(()),
            1 => write!(formatter, ", and 1 request not fully reported"),
            count => write!(formatter, ", and {} requests not fully reported", grouped(count)),
        }
    }
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

pub fn dollars(amount: f64) -> String {
    if amount >= 1.0 || amount == 0.0 {
        format!("${amount:.2}")
    } else if amount >= 0.0001 {
        format!("${amount:.4}")
    } else {
        "<$0.0001".into()
    }
}

/// What one turn spent, with its summaries and sub-agents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnUsage {
    pub usage: Usage,
    /// Absent if the model finished no answer.
    pub window: Option<WindowUse>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowUse {
    pub used: usize,
    pub size: usize,
}

impl fmt::Display for TurnUsage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.usage)?;
        let Some(WindowUse { used, size }) = self.window else { return Ok(()) };

        // Without the provider's count, it is our estimate.
        let about = if self.usage.unreported > 0 { "about " } else { "" };
        write!(formatter, " · window {about}{}% full", used.saturating_mul(100) / size.max(1))
    }
}

/// In each of these rows, `usage` is null if it is unknown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelUsage {
    pub model: String,
    pub usage: Option<Usage>,
}

/// What one chat or one run spent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceUsage {
    pub id: String,
    /// A chat's title, or the name of a run's workflow. A chat that was deleted has none.
    pub title: Option<String>,
    pub usage: Option<Usage>,
}

/// What all of one job's runs spent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobUsage {
    pub name: String,
    pub runs: usize,
    pub usage: Option<Usage>,
}

/// What was spent on one of the user's local days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DayUsage {
    /// `YYYY-MM-DD`.
    pub date: String,
    pub usage: Option<Usage>,
    pub models: Vec<ModelUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetTurnUsage {
    pub chat: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastTurn {
    /// Absent if this client's latest turn in the chat asked no model.
    pub turn: Option<TurnUsage>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
pub struct GetUsage {
    /// Only what was spent since this long ago, such as 7d, or since a date or time in UTC
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    pub since: Option<SystemTime>,
    /// This chat alone.
    #[arg(skip)]
    pub chat: Option<String>,
    /// Whether to fill in `days`, for which every request is read.
    #[arg(skip)]
    #[serde(default)]
    pub by_day: bool,
}

/// Asks for a report of bounded size, over whole days.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetUsageOverview {
    /// `7d` for today and the six days before it, a date, or `all`.
    pub since: String,
    /// An IANA name. Without one that this machine knows, it is the client's time zone.
    pub time_zone: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageOverview {
    /// With only the largest rows of each list. `days` has every day up to today, for at most a year. Their `models`
    /// are those of `series`.
    pub report: UsageReport,
    /// The largest models, and then one name for the rest.
    pub series: Vec<String>,
    /// How many rows each list had before it was cut.
    pub counts: UsageCounts,
    /// Whether something was spent before the first of `days`.
    pub has_earlier_days: bool,
    /// The models that spent tokens without a price.
    pub unpriced_models: Vec<String>,
    /// The file in which a price is set.
    pub profiles: String,
    /// Those of `runs` that can be opened.
    pub stored_runs: Vec<String>,
    pub time_zone: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageCounts {
    pub models: usize,
    pub chats: usize,
    pub runs: usize,
    pub jobs: usize,
}

/// Each list has its largest row first.
#[derive(Debug, Serialize, Deserialize)]
pub struct UsageReport {
    pub total: Option<Usage>,
    pub models: Vec<ModelUsage>,
    pub chats: Vec<SourceUsage>,
    /// Without those of jobs.
    pub runs: Vec<SourceUsage>,
    #[serde(default)]
    pub jobs: Vec<JobUsage>,
    /// The days on which something was spent, the earliest first.
    #[serde(default)]
    pub days: Vec<DayUsage>,
    /// The files that could not be read, and so are not counted.
    pub problems: Vec<String>,
}

/// A line for each model, which is the whole report for one chat.
impl fmt::Display for UsageReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model_line = |row: &ModelUsage| format!("{}: {}", row.model, describe_usage(row.usage));
        let mut lines: Vec<_> = self.models.iter().map(model_line).collect();
        match self.models.len() {
            0 => lines.push("No usage is recorded.".into()),
            1 => {}
            _ => lines.push(format!("Total: {}", describe_usage(self.total))),
        }
        lines.extend(self.problems.iter().map(|problem| format!("Not counted: {problem}")));
        formatter.write_str(&lines.join("\n"))
    }
}

pub fn describe_usage(usage: Option<Usage>) -> String {
    usage.map_or("unknown".into(), |usage| usage.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_says_what_its_cost_leaves_out_in_any_order() {
        let priced = Usage { input: 1_002_000, output: 5, cached: 7, cost: Some(0.5), ..Usage::default() };
        let unpriced = Usage { input: 10, output: 1, ..Usage::default() };
        let unknown = Usage { unreported: 1, ..Usage::default() };

        for parts in [[priced, unpriced, unpriced, unknown], [unknown, unpriced, unpriced, priced]] {
            assert_eq!(
                parts.into_iter().sum::<Usage>().to_string(),
                "1,002,020 in (7 cached), 7 out, $0.5000 plus 22 tokens without a price, and 1 request not fully reported"
            );
        }
        assert_eq!([unpriced, unpriced].into_iter().sum::<Usage>().to_string(), "20 in, 2 out");
        assert_eq!([unknown, unknown].into_iter().sum::<Usage>().to_string(), "usage unknown");
    }
}
