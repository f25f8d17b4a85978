//! Subscriptions to list changes and to resources. Those to resources are counted across sessions, and outlive a
//! reconnection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_base::backoff::Backoff;
use clotho_gateway_base::timeouts::NO_TIMEOUT;
use clotho_shared::config::Era;
use clotho_shared::json::{Json, Object};
use serde_json::{Value, json};

use super::connection::Connection;
use super::{Request, Server};
use crate::error::UpstreamError;
use crate::transport::Transport;

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait before listening to resources again, after the server has ended the subscription.
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(20);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// How many sessions watch each URI.
pub(crate) type Watched = BTreeMap<String, usize>;

/// One session's interest in a resource, until it is dropped.
pub struct Watch {
    pub server: Arc<Server>,
    pub uri: String,
}

impl Watch {
    /// Returns once the server has acknowledged the subscription, or has taken too long.
    pub async fn start(server: &Arc<Server>, uri: &str) -> Self {
        let acknowledged = server.subscribed.notified();
        let is_first = server.watched.send_if_modified(|watched| {
            let count = watched.entry(uri.into()).or_default();
            *count += 1;
            *count == 1
        });
        let watch = Self { server: server.clone(), uri: uri.into() };
        if is_first {
            _ = tokio::time::timeout(SUBSCRIBE_TIMEOUT, async {
                tokio::join!(server.wait_until_ready(), acknowledged)
            })
            .await;
        }
        watch
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.server.watched.send_if_modified(|watched| {
            let Some(count) = watched.get_mut(&self.uri) else { return false };
            *count -= 1;
            let is_last = *count == 0;
            if is_last {
                watched.remove(&self.uri);
            }
            is_last
        });
    }
}

/// Subscribes to the notifications that belong to no request, as the protocol version requires. It never returns.
pub(crate) async fn follow_notifications(connection: &Connection) {
    match (connection.negotiated.era, &connection.channel.transport) {
        (Era::Initialize, Transport::Streamable(transport)) => transport.follow_optional_stream().await,
        (Era::Initialize, _) => {}
        (Era::Stateless, _) => listen_for_list_changes(connection).await,
    }
    std::future::pending().await
}

/// Returns if the server announces no changes, or refuses the subscription.
async fn listen_for_list_changes(connection: &Connection) {
    let can_change = |list: &str| connection.negotiated.capabilities[list]["listChanged"] == true;
    if !["tools", "prompts", "resources"].into_iter().any(can_change) {
        return;
    }

    let listen = listen_request(&json!({
        "toolsListChanged": can_change("tools"),
        "promptsListChanged": can_change("prompts"),
        "resourcesListChanged": can_change("resources"),
    }));
    let mut backoff = Backoff::new(FIRST_BACKOFF, MAX_BACKOFF);
    while !matches!(connection.request(&listen).await, Err(UpstreamError::Rpc(_))) {
        backoff.wait().await;
        // The server does not repeat the changes that it announced while nobody listened.
        connection.lists_changed.notify_one();
    }
}

fn listen_request(notifications: &Value) -> Request<'static> {
    let params = Object::default().with("notifications", Json::of(notifications));
    Request { limit: Some(NO_TIMEOUT), ..Request::new("subscriptions/listen", params) }
}

/// Keeps a connection subscribed to the resources that are watched. It never returns.
pub(crate) async fn follow_resources(server: &Server, connection: &Connection) {
    let mut changes = server.watched.subscribe();
    let mut subscribed = BTreeSet::new();
    loop {
        let wanted: BTreeSet<_> = changes.borrow_and_update().keys().cloned().collect();
        if connection.negotiated.era == Era::Stateless && !wanted.is_empty() {
            let listen = listen_request(&json!({"resourceSubscriptions": wanted}));
            tokio::select! {
                _ = changes.changed() => {}
                _ = connection.request(&listen) => {
                    _ = tokio::time::timeout(RESUBSCRIBE_DELAY, changes.changed()).await;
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
