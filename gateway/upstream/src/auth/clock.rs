//! A signed JWT states the time, so a wrong clock gets it refused, often with no reason given.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::DATE;

/// Peers allow for about this much.
const TOLERATED_SKEW: Duration = Duration::from_secs(30);

/// The cause and the remedy, if a response shows that its sender's clock and ours disagree.
pub(super) fn describe_skew(response: &HeaderMap) -> Option<String> {
    let theirs = httpdate::parse_http_date(response.get(DATE)?.to_str().ok()?).ok()?;
    let (skew, direction) = match SystemTime::now().duration_since(theirs) {
        Ok(ahead) => (ahead, "ahead of"),
        Err(behind) => (behind.duration(), "behind"),
    };
    let shown = humantime::format_duration(Duration::from_secs(skew.as_secs()));
    (skew > TOLERATED_SKEW)
        .then(|| format!("this machine's clock is {shown} {direction} its clock, so correct the one that is wrong"))
}
