//! A bundle's agent over HTTP: Zil's routes, and A2A. Both start turns in `turns`, and read them from `progress`.

mod a2a;
mod conversation;
mod progress;
mod responses;
mod route;
mod spans;
mod store;
mod turns;
mod zil;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::response::Response;
use clotho_gateway_engine::ops::BundleAgent;
use clotho_shared::bundle_agent::{AgentSettings, ReplicaAgent};
use clotho_shared::config::HttpOAuth;
use http::header::ORIGIN;
use http::request::Parts;
use http::{HeaderName, StatusCode};
use hyper::body::Incoming;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::a2a::{A2a, Card};
use self::responses::{ApiError, json_response};
use self::route::Route;
use self::turns::Turns;
use self::zil::Zil;
use crate::mcp::{ExtraRoutes, HttpCaller, header_text};

const MAX_BODY: usize = 1 << 20;
/// How often the memory of what has expired is freed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub(crate) struct AgentRoutes {
    /// The error says why the agent cannot run.
    service: Result<Service, String>,
}

struct Service {
    card: Card,
    turns: Arc<Turns>,
    zil: Zil,
    a2a: A2a,
}

impl AgentRoutes {
    pub(crate) fn new(agent: ReplicaAgent, needs_token: bool, oauth: Option<&HttpOAuth>) -> Arc<Self> {
        let card = Card::new(&agent, needs_token, oauth);
        let ReplicaAgent { name, definition, settings, .. } = agent;
        let agent = definition.and_then(|definition| {
            let agent = BundleAgent::new(name, definition, settings.max_steps).map_err(|error| format!("{error:#}"));
            agent.inspect_err(|problem| tracing::warn!("the agent cannot run: {problem}"))
        });
        Arc::new(Self { service: agent.map(|agent| Service::new(agent, card, &settings)) })
    }

    /// `None` if the agent cannot run.
    pub(crate) fn model_label(&self) -> Option<String> {
        self.service.as_ref().ok().map(|service| service.turns.agent.model_label())
    }

    /// Returns once `serving` has, and so have the turns that no connection waits for. A turn that takes longer than
    /// `drain_timeout` of a drain is ended.
    pub(crate) async fn run_beside(
        &self,
        serving: impl Future<Output = ()>,
        draining: &CancellationToken,
        drain_timeout: Duration,
    ) {
        let Ok(service) = &self.service else { return serving.await };
        let finished = async {
            serving.await;
            service.turns.wait_for_all().await;
        };
        let end_late_turns = async {
            draining.cancelled().await;
            sleep(drain_timeout).await;
            service.turns.end_all();
        };
        tokio::select! {
            () = finished => {}
            _ = futures::future::join(end_late_turns, service.sweep_periodically()) => {}
        }
    }

    async fn dispatch(
        &self,
        route: Route,
        head: &Parts,
        body: Incoming,
        caller: HttpCaller,
    ) -> Result<Response, ApiError> {
        refuse_other_sites(head)?;
        let service = self.service.as_ref().map_err(|problem| {
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("the agent cannot run: {problem}"))
        })?;
        match route {
            Route::Card => service.card.answer(head, service.turns.agent.skills()),
            Route::A2a => Ok(service.a2a.answer(body, caller).await),
            Route::Zil(route) => service.zil.answer(route, head, body, caller).await,
        }
    }
}

impl Service {
    fn new(agent: BundleAgent, card: Card, settings: &AgentSettings) -> Self {
        let turns = Arc::new(Turns::new(agent, settings));
        Self { card, zil: Zil::new(turns.clone(), settings), a2a: A2a::new(turns.clone(), settings), turns }
    }

    /// It never returns.
    async fn sweep_periodically(&self) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.zil.sweep();
            self.a2a.sweep();
        }
    }
}

#[async_trait]
impl ExtraRoutes for AgentRoutes {
    fn health(&self) -> Option<Response> {
        let Card { name, version, .. } = &self.service.as_ref().ok()?.card;
        Some(json_response(StatusCode::OK, &json!({"status": "ok", "agent": name, "version": version})))
    }

    async fn answer(&self, head: &Parts, body: Incoming, caller: HttpCaller) -> Response {
        let (route, template) = match Route::of(head) {
            Ok(found) => found,
            Err(error) => return error.into_response(),
        };
        let span = spans::begin(head, template, &caller);
        let reply = span.scope(self.dispatch(route, head, body, caller)).await;
        let response = reply.unwrap_or_else(ApiError::into_response);
        spans::end(&span, response.status());
        response
    }
}

/// One of Zil's routes starts a turn with a GET, which a page can send through an image, with no `Origin` to check.
fn refuse_other_sites(head: &Parts) -> Result<(), ApiError> {
    let is_from_other_site = matches!(header_text(&head.headers, &FETCH_SITE), Some("cross-site" | "same-site"));
    if is_from_other_site && !head.headers.contains_key(ORIGIN) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "another site's page may not use the agent"));
    }
    Ok(())
}
