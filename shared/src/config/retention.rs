//! How long the daemon keeps what chats and runs leave in the home.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

/// Also catches `6m`, which is six minutes and not six months, and `0`, which some programs read as no limit.
const SHORTEST: Duration = Duration::from_hours(24);

/// A job adds runs with nobody watching, so these alone have a limit by default.
const DEFAULT_FOR_JOB_RUNS: Period = Period::Limited(Duration::from_hours(30 * 24));

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retention {
    /// A chat is deleted this long after its last message.
    pub chats: Period,
    /// A run is deleted this long after its last step.
    pub runs: Option<Period>,
    /// The same for a run of a scheduled job, apart from its latest. By default it is `runs`, or else 30 days.
    pub job_runs: Option<Period>,
    /// Tool results that were too long for a model.
    pub results: Period,
    /// The tokens that a chat or a run has spent.
    pub usage: Period,
}

impl Retention {
    pub fn for_job_runs(&self) -> Period {
        self.job_runs.or(self.runs).unwrap_or(DEFAULT_FOR_JOB_RUNS)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Period {
    #[default]
    Forever,
    Limited(Duration),
}

impl Period {
    /// What was last changed before this time has expired.
    pub fn cutoff(self, now: SystemTime) -> Option<SystemTime> {
        match self {
            Self::Forever => None,
            Self::Limited(period) => now.checked_sub(period),
        }
    }
}

impl TryFrom<Value> for Period {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        const EXPECTED: &str = r#"expected a day or more with its unit, such as "30d" or "6months", or "forever""#;

        let text = value.as_str().ok_or(EXPECTED)?.trim();
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        // `M` is months and `m` is minutes, so the text is first read as it is.
        let period = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&text.to_lowercase()));
        period.ok().filter(|period| *period >= SHORTEST).map(Self::Limited).ok_or(EXPECTED)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["30d", "6months", "forever"]})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_period_needs_a_unit_and_at_least_a_day() {
        let days = |count: u32| Ok(Period::Limited(SHORTEST * count));
        for (text, expected) in [("24h", days(1)), ("30d", days(30)), (" 30 Days ", days(30)), ("2w", days(14))] {
            assert_eq!(Period::try_from(json!(text)), expected, "{text}");
        }
        assert_eq!(Period::try_from(json!("6M")), Period::try_from(json!("6months")));
        assert_eq!(Period::try_from(json!("Forever")), Ok(Period::Forever));

        for refused in [json!("86399s"), json!("6m"), json!("0"), json!("30"), json!(30), json!(""), json!(true)] {
            assert!(Period::try_from(refused.clone()).is_err(), "{refused}");
        }
    }
}
