//! What a client is told unasked: lists that have changed, and resources that it watches.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use clotho_gateway_upstream::{Broadcast, Server, Watch};
use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::{Message, RpcError, meta};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;

use super::caller::is_wanted;
use super::listings::LISTS;
use super::outbox::Outbox;
use super::prompts_and_resources::{MAX_WATCHES, too_many_watches};
use super::request::{Request, invalid_member};
use super::session::McpSession;

/// Servers that start together become one notification.
const GATHER: Duration = Duration::from_millis(50);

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

impl McpSession {
    /// `subscriptions/listen`, which lasts until it is cancelled.
    pub(super) async fn listen(&self, request: &Request, outbox: Outbox) -> Result<Object, RpcError> {
        let filter = ListenFilter::of(request)?;
        let lists = filter.lists();
        let wanted_uris = filter.resource_subscriptions.unwrap_or_default();
        if wanted_uris.len() > MAX_WATCHES {
            return Err(too_many_watches());
        }
        let mut agreed: serde_json::Map<_, _> =
            lists.iter().map(|list| (format!("{list}ListChanged"), true.into())).collect();
        let watches = Mutex::default();
        for uri in &wanted_uris {
            _ = self.subscribe(request, uri, &watches).await;
        }
        let uris: Vec<_> = watches.lock().keys().cloned().collect();
        agreed.extend((!uris.is_empty()).then(|| ("resourceSubscriptions".into(), json!(uris))));

        let tag = Object::default().with(meta::SUBSCRIPTION, request.id.clone()).to_json();
        let params = Object::default().with("notifications", Json::of(&agreed)).with("_meta", tag.clone()).to_json();
        let notifications = self.send_notifications(&lists, &watches, Some(tag), &outbox);
        outbox.send(Message::Notification { method: "notifications/subscriptions/acknowledged".into(), params }).await;
        notifications.await;
        Ok(Object::default())
    }

    /// The old era's news, which need no asking for. It goes on until it is dropped.
    pub(super) async fn send_all_notifications(&self, outbox: &Outbox) {
        // What arrives before the greeting is no news to the client.
        self.wait_for_instructions().await;
        self.send_notifications(&LISTS, &self.watches, None, outbox).await;
    }

    /// It listens from the moment that it is called.
    fn send_notifications(
        &self,
        lists: &[&str],
        watches: &Mutex<HashMap<String, Watch>>,
        tag: Option<Json>,
        outbox: &Outbox,
    ) -> impl Future<Output = ()> {
        let context = self.session.gateway.upstream();
        let (mut changes, mut broadcasts) = (context.changes.subscribe(), context.broadcasts.subscribe());
        let (mut generation, mut known) = (context.generation(), self.fingerprints(lists));
        let is_stateless = tag.is_some();
        let send = move |method: String, mut params: Object| {
            params.take("_meta");
            tag.iter().for_each(|tag| params.set("_meta", tag.clone()));
            outbox.send(Message::Notification { method, params: params.to_json() })
        };
        async move {
            loop {
                tokio::select! {
                    received = broadcasts.recv() => match received {
                        Ok(broadcast) => {
                            if let Some(params) = self.own_part(&broadcast, watches, is_stateless) {
                                send(broadcast.method, params).await;
                            }
                        }
                        // Any of the lost broadcasts may have been about a watched resource.
                        Err(RecvError::Lagged(_)) => {
                            for uri in self.visible_uris(watches) {
                                let params = Object::default().with("uri", Json::of(&uri));
                                send("notifications/resources/updated".into(), params).await;
                            }
                        }
                        Err(RecvError::Closed) => return,
                    },
                    _ = changes.changed() => {
                        tokio::time::sleep(GATHER).await;
                        if std::mem::replace(&mut generation, context.generation()) == generation {
                            continue;
                        }
                        let before = std::mem::replace(&mut known, self.fingerprints(lists));

                        for index in (0..lists.len()).filter(|index| before[*index] != known[*index]).collect::<Vec<_>>() {
                            send(format!("notifications/{}/list_changed", lists[index]), Object::default()).await;
                        }
                    }
                }
            }
        }
    }

    /// The notification as this client should get it, if it should.
    fn own_part(
        &self,
        broadcast: &Broadcast,
        watches: &Mutex<HashMap<String, Watch>>,
        is_stateless: bool,
    ) -> Option<Object> {
        let (server, params) = (broadcast.server.upgrade()?, broadcast.params.object()?);
        if broadcast.method == "notifications/message" {
            // A log message from outside any call has an owner only if the server has.
            let is_own = !is_stateless && !self.is_shared() && server.spec.session == Some(self.session.client.id);
            let is_wanted = is_own && is_wanted(&broadcast.params, Some(*self.log_level.lock()));
            return (is_wanted && self.is_visible(&server)).then_some(params);
        }
        let uri = params.text("uri")?;
        let exposed = watches.lock().iter().find_map(|(exposed, watch)| {
            let rest = uri
                .strip_prefix(&watch.uri)
                .filter(|rest| rest.is_empty() || rest.starts_with('/') || watch.uri.ends_with('/'))?;
            Arc::ptr_eq(&watch.server, &server).then(|| format!("{exposed}{rest}"))
        })?;
        self.is_visible(&server).then(|| params.with("uri", Json::of(&exposed)))
    }

    fn visible_uris(&self, watches: &Mutex<HashMap<String, Watch>>) -> Vec<String> {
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

    fn fingerprints(&self, lists: &[&str]) -> Vec<Json> {
        let fingerprint = |list: &&str| {
            // Sessions share this one, so it costs less to keep than to hash.
            if *list == "tools" {
                return self.listed(list, false);
            }
            let mut hasher = DefaultHasher::new();
            self.listed(list, false).hash(&mut hasher);
            (*list == "resources").then(|| self.listed("resourceTemplates", false)).hash(&mut hasher);
            Json::of(&hasher.finish())
        };
        lists.iter().map(fingerprint).collect()
    }
}
