//! What callers keep between requests. Each holder has ids of its own, so none can find, or take, another's.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_shared::bundle_agent::{AgentSettings, MAX_SESSIONS_VARIABLE};
use http::StatusCode;
use parking_lot::Mutex;

use super::responses::ApiError;

const MAX_ID: usize = 128;

pub(super) trait Expires {
    /// `None` while it is in use.
    fn idle_since(&self) -> Option<Instant>;
}

pub(super) struct Store<T> {
    /// By holder and id.
    entries: Mutex<HashMap<(String, String), Arc<T>>>,
    capacity: usize,
    idle_timeout: Duration,
}

impl<T: Expires> Store<T> {
    pub(super) fn new(settings: &AgentSettings) -> Self {
        Self { entries: Mutex::default(), capacity: settings.max_sessions, idle_timeout: settings.idle_timeout }
    }

    pub(super) fn get(&self, holder: &str, id: &str) -> Option<Arc<T>> {
        self.entries.lock().get(&(holder.into(), id.into())).filter(|entry| self.is_live(entry)).cloned()
    }

    pub(super) fn remove(&self, holder: &str, id: &str) -> Option<Arc<T>> {
        self.entries.lock().remove(&(holder.into(), id.into())).filter(|entry| self.is_live(entry))
    }

    /// Callers seldom close what they open, so a full store makes room rather than turn everyone away.
    pub(super) fn get_or_insert(&self, holder: &str, id: &str, new: impl FnOnce() -> T) -> Result<Arc<T>, ApiError> {
        if id.len() > MAX_ID || id.contains(char::is_control) {
            let message = format!("an id has at most {MAX_ID} bytes, and no control characters");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, message));
        }

        let key = (holder.into(), id.into());
        let mut entries = self.entries.lock();
        if entries.get(&key).is_some_and(|entry| !self.is_live(entry)) {
            entries.remove(&key);
        }
        if !entries.contains_key(&key) && entries.len() >= self.capacity {
            let Some(evicted) = self.first_to_evict(&entries) else {
                let capacity = self.capacity;
                let message =
                    format!("all {capacity} conversations ({MAX_SESSIONS_VARIABLE}) are in a turn; try again later");
                return Err(ApiError::busy(StatusCode::SERVICE_UNAVAILABLE, message));
            };
            entries.remove(&evicted);
        }
        Ok(entries.entry(key).or_insert_with(|| Arc::new(new())).clone())
    }

    pub(super) fn sweep(&self) {
        self.entries.lock().retain(|_, entry| self.is_live(entry));
    }

    /// One that has expired, or else the longest idle of the holder that has the most, so a flood costs only its sender.
    fn first_to_evict(&self, entries: &HashMap<(String, String), Arc<T>>) -> Option<(String, String)> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (holder, _) in entries.keys() {
            *counts.entry(holder).or_default() += 1;
        }
        let idle = entries.iter().filter_map(|(key, entry)| Some((key, self.is_live(entry), entry.idle_since()?)));
        let first =
            idle.min_by_key(|((holder, _), is_live, since)| (*is_live, Reverse(counts[holder.as_str()]), *since));
        first.map(|(key, ..)| key.clone())
    }

    fn is_live(&self, entry: &T) -> bool {
        entry.idle_since().is_none_or(|since| since.elapsed() <= self.idle_timeout)
    }
}
