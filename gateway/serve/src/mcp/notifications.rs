//! The notifications that belong to no call: changed lists, updated resources, ended elicitations and log messages.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_upstream::{Broadcast, Server};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, RpcError, meta};
use serde::Deserialize;
use tokio::sync::broadcast::error::RecvError;

use super::caller::meets_level;
use super::listings::LISTS;
use super::outbox::Outbox;
use super::prompts_and_resources::{MAX_WATCHES, too_many_watches};
use super::request::{Request, invalid_member};
use super::session::{McpSession, Outcome, Watches};

const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";

/// Changes within this time become one notification, as when several servers start together.
const DEBOUNCE: Duration = Duration::from_millis(50);

/// What a `subscriptions/listen` request asks for.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListenFilter {
    tools_list_changed: Option<bool>,
    prompts_list_changed: Option<bool>,
    resources_list_changed: Option<bool>,
    resource_subscriptions: Option<Vec<String>>,
}

impl ListenFilter {
    fn of(request: &Request) -> Result<Self, RpcError> {
        let filter = request.params.get("notifications").unwrap_or(&Json::NULL).read::<Option<Self>>();
        Ok(filter.map_err(|error| invalid_member("notifications", &error))?.unwrap_or_default())
    }

    fn lists(&self) -> Vec<&'static str> {
        let wanted = [self.tools_list_changed, self.prompts_list_changed, self.resources_list_changed];
        LISTS.into_iter().zip(wanted).filter(|(_, wanted)| *wanted == Some(true)).map(|(list, _)| list).collect()
    }
}

/// Where one stream of notifications goes.
struct Subscriber<'a> {
    outbox: &'a Outbox,
    /// The `_meta` that names a stateless client's subscription. A legacy client has none.
    meta: Option<Json>,
    hosts_apps: bool,
}

impl Subscriber<'_> {
    async fn send(&self, method: impl Into<String>, mut params: Object) {
        params.take("_meta");
        if let Some(meta) = &self.meta {
            params.set("_meta", meta.clone());
        }
        self.outbox.send(Message::Notification { method: method.into(), params: params.to_json() }).await;
    }
}

impl McpSession {
    /// `subscriptions/listen`, which lasts until it is cancelled.
    pub(super) async fn listen(&self, request: &Request, outbox: Outbox) -> Result<Object, RpcError> {
        let filter = ListenFilter::of(request)?;
        if request.params.get("notifications").is_some_and(|wanted| wanted.get("taskIds").is_some()) {
            request.check_tasks_extension()?;
        }
        let lists = filter.lists();
        let wanted_uris = filter.resource_subscriptions.unwrap_or_default();
        if wanted_uris.len() > MAX_WATCHES {
            return Err(too_many_watches());
        }

        let watches = Watches::default();
        for uri in &wanted_uris {
            // The client learns of a failure from the acknowledgement, which leaves that URI out.
            _ = self.subscribe(request, uri, &watches).await;
        }

        let meta = Object::default().with(meta::SUBSCRIPTION, request.id.clone()).to_json();
        let subscriber =
            Subscriber { outbox: &outbox, meta: Some(meta), hosts_apps: self.declares_apps(Some(request)) };
        let notifications = self.send_notifications(&lists, &watches, &subscriber);
        subscriber.send("notifications/subscriptions/acknowledged", acknowledgement(&lists, &watches)).await;
        notifications.await;
        Ok(Object::default())
    }

    /// A legacy client gets notifications without asking for them. This runs until it is dropped.
    pub(super) async fn send_legacy_notifications(&self, outbox: &Outbox) {
        // The client need not be told of a change from before the reply to `initialize`.
        self.wait_for_instructions().await;
        let subscriber = Subscriber { outbox, meta: None, hosts_apps: self.declares_apps(None) };
        self.send_notifications(&LISTS, &self.watches, &subscriber).await;
    }

    /// Runs a call, and sends before its reply the ends of elicitations that come meanwhile. A client over HTTP need not
    /// have a stream open for notifications.
    pub(super) async fn with_completions(&self, outbox: &Outbox, call: impl Future<Output = Outcome>) -> Outcome {
        let mut broadcasts = self.session.gateway.upstream().broadcasts.subscribe();
        let mut call = std::pin::pin!(call);
        let forward = |broadcast: Broadcast| {
            if self.ends_own_elicitation(&broadcast) {
                outbox.push(Message::Notification { method: broadcast.method, params: broadcast.params });
            }
        };

        let outcome = loop {
            tokio::select! {
                biased;
                outcome = &mut call => break outcome,
                received = broadcasts.recv() => if let Ok(broadcast) = received {
                    forward(broadcast);
                },
            }
        };
        for _ in 0..broadcasts.len() {
            if let Ok(broadcast) = broadcasts.try_recv() {
                forward(broadcast);
            }
        }
        outcome
    }

    fn ends_own_elicitation(&self, broadcast: &Broadcast) -> bool {
        let id = || broadcast.params.object()?.text("elicitationId");
        broadcast.method == ELICITATION_COMPLETE
            && id().is_some_and(|id| self.session.origins.take_elicitation(&broadcast.server, &id))
    }

    /// It collects notifications from the moment that it is called, and sends them once it is awaited.
    fn send_notifications(
        &self,
        lists: &[&str],
        watches: &Watches,
        subscriber: &Subscriber<'_>,
    ) -> impl Future<Output = ()> {
        let context = self.session.gateway.upstream();
        let mut changes = context.changes.subscribe();
        let mut broadcasts = context.broadcasts.subscribe();
        let mut known_generation = context.generation();
        let mut known_fingerprints = self.fingerprints(lists, subscriber);

        async move {
            loop {
                tokio::select! {
                    received = broadcasts.recv() => match received {
                        Ok(broadcast) => self.forward_broadcast(broadcast, watches, subscriber).await,
                        // Any of the lost broadcasts may have been about a watched resource.
                        Err(RecvError::Lagged(_)) => self.send_all_updated(watches, subscriber).await,
                        Err(RecvError::Closed) => return,
                    },
                    _ = changes.changed() => {
                        tokio::time::sleep(DEBOUNCE).await;
                        let generation = context.generation();
                        if generation != known_generation {
                            known_generation = generation;
                            self.send_list_changes(lists, &mut known_fingerprints, subscriber).await;
                        }
                    }
                }
            }
        }
    }

    async fn send_list_changes(&self, lists: &[&str], known: &mut Vec<Json>, subscriber: &Subscriber<'_>) {
        let previous = std::mem::replace(known, self.fingerprints(lists, subscriber));
        for (index, list) in lists.iter().enumerate() {
            if previous[index] != known[index] {
                subscriber.send(format!("notifications/{list}/list_changed"), Object::default()).await;
            }
        }
    }

    async fn send_all_updated(&self, watches: &Watches, subscriber: &Subscriber<'_>) {
        for uri in self.visible_uris(watches) {
            subscriber.send("notifications/resources/updated", Object::default().with("uri", Json::of(&uri))).await;
        }
    }

    async fn forward_broadcast(&self, broadcast: Broadcast, watches: &Watches, subscriber: &Subscriber<'_>) {
        if let Some(params) = self.params_for_client(&broadcast, watches, subscriber.meta.is_some()) {
            subscriber.send(broadcast.method, params).await;
        }
    }

    /// The broadcast's parameters as this client should get them, or `None` if it should not get the broadcast.
    fn params_for_client(&self, broadcast: &Broadcast, watches: &Watches, is_stateless: bool) -> Option<Object> {
        let server = broadcast.server.upgrade()?;
        let params = broadcast.params.object()?;

        if broadcast.method == ELICITATION_COMPLETE {
            return (!is_stateless && self.ends_own_elicitation(broadcast)).then_some(params);
        }
        if broadcast.method == "notifications/message" {
            // A log message from outside any call belongs to a client only if the server does.
            let is_owner = !is_stateless && !self.is_shared() && server.spec.session == Some(self.client().id);
            let is_wanted = is_owner && meets_level(&broadcast.params, Some(*self.log_level.lock()));
            return (is_wanted && self.is_visible(&server)).then_some(params);
        }

        let uri = exposed_uri(watches, &server, &params.text("uri")?)?;
        self.is_visible(&server).then(|| params.with("uri", Json::of(&uri)))
    }

    fn visible_uris(&self, watches: &Watches) -> Vec<String> {
        let watches = watches.lock();
        watches.iter().filter(|(_, watch)| self.is_visible(&watch.server)).map(|(uri, _)| uri.clone()).collect()
    }

    /// The rules or the client's toolset may have changed since it subscribed.
    fn is_visible(&self, server: &Arc<Server>) -> bool {
        self.session.servers().iter().any(|entry| {
            entry.running().is_some_and(|running| Arc::ptr_eq(running, server))
                && self.session.shows_whole(entry, &self.grant())
        })
    }

    fn fingerprints(&self, lists: &[&str], subscriber: &Subscriber) -> Vec<Json> {
        lists.iter().map(|list| self.fingerprint(list, subscriber.hosts_apps)).collect()
    }

    /// A value that changes whenever the list does.
    fn fingerprint(&self, list: &str, hosts_apps: bool) -> Json {
        let items = self.list_items(list, false, hosts_apps);
        // Sessions share the list of tools, so it costs less to keep than to hash.
        if list == "tools" {
            return items;
        }

        let mut hasher = DefaultHasher::new();
        items.hash(&mut hasher);
        if list == "resources" {
            self.list_items("resourceTemplates", false, hosts_apps).hash(&mut hasher);
        }
        Json::of(&hasher.finish())
    }
}

/// Tells a stateless client which of the notifications that it asked for it will get.
fn acknowledgement(lists: &[&str], watches: &Watches) -> Object {
    let mut accepted = serde_json::Map::new();
    for list in lists {
        accepted.insert(format!("{list}ListChanged"), true.into());
    }
    let uris: Vec<_> = watches.lock().keys().cloned().collect();
    if !uris.is_empty() {
        accepted.insert("resourceSubscriptions".into(), uris.into());
    }
    Object::default().with("notifications", Json::of(&accepted))
}

/// The client's URI for a server's resource, if the client watches that resource or one that contains it.
fn exposed_uri(watches: &Watches, server: &Arc<Server>, uri: &str) -> Option<String> {
    watches.lock().iter().find_map(|(exposed, watch)| {
        let rest = uri.strip_prefix(&watch.uri)?;
        let is_within = rest.is_empty() || rest.starts_with('/') || watch.uri.ends_with('/');
        (is_within && Arc::ptr_eq(&watch.server, server)).then(|| format!("{exposed}{rest}"))
    })
}
