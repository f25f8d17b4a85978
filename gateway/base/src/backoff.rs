//! Exponential backoff between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that double from the first to the longest, and then stay there.
pub struct Backoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self::from_builder(ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times())
    }

    pub fn with_factor(self, factor: f32) -> Self {
        Self::from_builder(self.builder.with_factor(factor))
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the number of attempts has no limit")
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.delays = self.builder.build();
    }

    fn from_builder(builder: ExponentialBuilder) -> Self {
        Self { builder, delays: builder.build() }
    }
}
