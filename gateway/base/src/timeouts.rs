//! Timeouts that survive a pause of the whole process, as from SIGSTOP or a frozen container.

use std::time::Duration;

use tokio::time::Instant;
use tokio::time::error::Elapsed;

/// For what should wait as long as its connection lasts. Unlike `Duration::MAX`, it can be added to an instant.
pub const NO_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// The default limit on work whose caller waits in the background, and so holds nobody up.
pub const BACKGROUND_TIMEOUT: Duration = Duration::from_hours(1);
const MIN_GRACE: Duration = Duration::from_millis(20);
const MAX_GRACE: Duration = Duration::from_secs(2);

/// Like tokio's, with a [`grace_period`].
pub fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Elapsed>> {
    timeout_at(Instant::now() + limit.min(NO_TIMEOUT), work)
}

pub fn timeout_at<T>(deadline: Instant, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Elapsed>> {
    // Inline, the work would be in this future twice, and nested timeouts would overflow the stack.
    let mut work = Box::pin(work);
    async move {
        match tokio::time::timeout_at(deadline, &mut work).await {
            Ok(done) => Ok(done),
            Err(_) => tokio::time::timeout(grace_period(deadline), work).await,
        }
    }
}

/// After a pause, timers fire before the replies that came in time have been read. The later a timer fires, the more
/// there may be to read.
pub fn grace_period(deadline: Instant) -> Duration {
    deadline.elapsed().clamp(MIN_GRACE, MAX_GRACE)
}
