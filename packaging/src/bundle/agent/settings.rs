//! The variables with which whoever runs a bundle bounds its agent.

use std::time::Duration;

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::bundle_agent::{
    AgentSettings, IDLE_TIMEOUT_VARIABLE, MAX_SESSIONS_VARIABLE, MAX_STEPS_VARIABLE, MAX_TURNS_VARIABLE,
    PUBLIC_URL_VARIABLE, TIMEOUT_VARIABLE,
};
use clotho_shared::http_url;
use clotho_shared::text::as_seconds;
use clotho_shared::variables::Environment;
use url::Url;

pub(in crate::bundle) const SETTING_VARIABLES: [&str; 6] = [
    MAX_TURNS_VARIABLE,
    MAX_STEPS_VARIABLE,
    TIMEOUT_VARIABLE,
    MAX_SESSIONS_VARIABLE,
    IDLE_TIMEOUT_VARIABLE,
    PUBLIC_URL_VARIABLE,
];

const DEFAULT_MAX_TURNS: usize = 32;
const DEFAULT_MAX_STEPS: usize = 25;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_MAX_SESSIONS: usize = 500;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

/// `time_limit` is the manifest's.
pub(super) fn read(env: &Environment, time_limit: Option<Duration>) -> Result<AgentSettings> {
    let count = |name| {
        let parse = |text: &str| text.parse().ok().filter(|count: &usize| *count > 0);
        setting(env, name, parse, "a whole number above 0")
    };
    let duration = |name| {
        let parse = |text: &str| Duration::try_from_secs_f64(as_seconds(text)?).ok().filter(|time| !time.is_zero());
        setting(env, name, parse, "a time such as 90s or 10m")
    };

    Ok(AgentSettings {
        max_turns: count(MAX_TURNS_VARIABLE)?.unwrap_or(DEFAULT_MAX_TURNS),
        max_steps: count(MAX_STEPS_VARIABLE)?.unwrap_or(DEFAULT_MAX_STEPS),
        timeout: duration(TIMEOUT_VARIABLE)?.or(time_limit).unwrap_or(DEFAULT_TIMEOUT),
        max_sessions: count(MAX_SESSIONS_VARIABLE)?.unwrap_or(DEFAULT_MAX_SESSIONS),
        idle_timeout: duration(IDLE_TIMEOUT_VARIABLE)?.unwrap_or(DEFAULT_IDLE_TIMEOUT),
        public_url: setting(env, PUBLIC_URL_VARIABLE, parse_url, "like https://agent.example.com")?,
    })
}

fn setting<T>(env: &Environment, name: &str, parse: impl Fn(&str) -> Option<T>, expected: &str) -> Result<Option<T>> {
    let Some(text) = env.get(name).map(str::trim).filter(|text| !text.is_empty()) else { return Ok(None) };
    let Some(value) = parse(text) else { bail_usage!("{name} must be {expected}") };
    Ok(Some(value))
}

/// Every caller can read the card, so its URL may have no password in it.
fn parse_url(text: &str) -> Option<Url> {
    let url = http_url::parse(text)?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    is_plain.then_some(url)
}
