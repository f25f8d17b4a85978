//! Keeps a server's listing up to date.

use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::backoff::Backoff;
use clotho_shared::blocking::run_blocking_if_large;
use tokio::time::{Instant, sleep, sleep_until};

use super::{HEALTHY_AFTER, Supervisor};
use crate::pool::connection::Connection;
use crate::pool::{Event, Listing};

/// The least time between two listings.
const RELIST_INTERVAL: Duration = Duration::from_millis(100);
/// Some servers announce a change after every listing, so listings that change nothing are delayed by up
/// to this long.
pub(super) const MAX_RELIST_BACKOFF: Duration = Duration::from_secs(10);
const MAX_LOGGED_WARNINGS: usize = 20;

impl Supervisor {
    pub(super) async fn relist_on_change(&mut self, connection: &Connection) {
        let healthy_at = Instant::now() + HEALTHY_AFTER;
        let mut backoff = Backoff::new(2 * RELIST_INTERVAL, MAX_RELIST_BACKOFF).with_factor(15.0);
        let mut is_failing = false;
        loop {
            tokio::select! {
                () = connection.lists_changed.notified() => {}
                () = sleep_until(healthy_at), if self.is_reported_lost => {
                    self.report_recovery();
                    continue;
                }
            }

            let listed = Listing::fetch(connection, &self.server).await;
            let was_failing = std::mem::replace(&mut is_failing, listed.is_err());
            let has_changed = match listed {
                Ok(listing) => self.publish_listing(connection, listing).await,
                Err(error) => {
                    if !was_failing {
                        let cause = self.server.redactor.quote(&error.to_string());
                        tracing::warn!(server = self.server.name(), "cannot list its tools again: {cause}");
                    }
                    connection.lists_changed.notify_one();
                    false
                }
            };

            // A change that is announced meanwhile is listed afterwards.
            if has_changed {
                backoff.reset();
                sleep(RELIST_INTERVAL).await;
            } else {
                backoff.wait().await;
            }
        }
    }

    /// Publishes and remembers a listing, and says whether it differs from the last.
    pub(super) async fn publish_listing(&mut self, connection: &Connection, listing: Listing) -> bool {
        let era = connection.negotiated.era;
        let before = self.server.status().listing;
        let pins = self.server.pins.clone();
        let review = move || match pins {
            Some(pins) => pins.pin_and_review(listing),
            None => listing,
        };
        // It may wait for another process, and the gateway's exit should not.
        let Ok(listing) = tokio::task::spawn_blocking(review).await else { return false };
        if let Some(first) = listing.changes.first()
            && listing.changes != before.changes
        {
            let tools = listing.changes.iter().map(|change| change.tool.clone()).collect();
            self.server.announce(Event::ToolsChanged { server: first.server.clone(), tools, are_held: first.is_held });
        }

        let has_changed = !run_blocking_if_large(listing.offer.size(), || listing.is_same_as(&before));
        if (has_changed || self.era != Some(era))
            && let Some(cache) = self.cache.clone()
        {
            let offer = listing.offer.clone();
            self.server.context.write_later(move || cache.save(era, offer));
        }
        self.era = Some(era);

        if has_changed {
            for warning in listing.warnings.iter().take(MAX_LOGGED_WARNINGS) {
                tracing::warn!(server = self.server.name(), "{warning}");
            }
            self.server.status.send_modify(|status| status.listing = Arc::new(listing));
            self.server.context.invalidate_catalogs();
        }
        has_changed
    }
}
