//! Subscriptions to resources. They are counted across sessions, and outlive a reconnection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::config::Era;
use clotho_shared::json::{Json, Object};
use serde_json::json;

use super::connection::Connection;
use super::{Request, Server};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

/// How many sessions watch each URI.
pub(crate) type Watched = BTreeMap<String, usize>;

/// One session's interest in a resource, until it is dropped.
pub struct Watch {
    pub server: Arc<Server>,
    pub uri: String,
}

impl Watch {
    /// Returns once the server has been told, or has taken too long.
    pub async fn start(server: &Arc<Server>, uri: &str) -> Self {
        let told = server.subscribed.notified();
        let is_first = server.watched.send_if_modified(|watched| {
            let count = watched.entry(uri.into()).or_default();
            *count += 1;
            *count == 1
        });
        let watch = Self { server: server.clone(), uri: uri.into() };
        if is_first {
            _ = tokio::time::timeout(SUBSCRIBE_TIMEOUT, async { tokio::join!(server.reach(), told) }).await;
        }
        watch
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.server.watched.send_if_modified(|watched| {
            watched.entry(self.uri.clone()).and_modify(|count| *count -= 1);
            watched.get(&self.uri) == Some(&0) && watched.remove(&self.uri).is_some()
        });
    }
}

/// Keeps a connection subscribed to what is watched. It never returns.
pub(crate) async fn follow(server: &Server, connection: &Connection) {
    let (mut changes, mut subscribed) = (server.watched.subscribe(), BTreeSet::new());
    loop {
        let wanted: BTreeSet<_> = changes.borrow_and_update().keys().cloned().collect();
        if connection.agreement.era == Era::Stateless && !wanted.is_empty() {
            let filter = Object::default().with("notifications", Json::of(&json!({"resourceSubscriptions": wanted})));
            let listen = Request { limit: Some(NO_TIMEOUT), ..Request::new("subscriptions/listen", filter) };
            tokio::select! {
                _ = changes.changed() => {}
                _ = connection.request(&listen) => {
                    _ = tokio::time::timeout(10 * SUBSCRIBE_TIMEOUT, changes.changed()).await;
                }
            }
            continue;
        }
        for uri in wanted.symmetric_difference(&subscribed) {
            let method = if wanted.contains(uri) { "resources/subscribe" } else { "resources/unsubscribe" };
            let request = Request::new(method, Object::default().with("uri", Json::of(uri)));
            _ = connection.request(&Request { limit: Some(SUBSCRIBE_TIMEOUT), ..request }).await;
        }
        subscribed = wanted;
        server.subscribed.notify_waiters();
        _ = changes.changed().await;
    }
}
