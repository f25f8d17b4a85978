//! A bundle's agent over HTTP: Zil's routes, and A2A. Both start turns in `turns`, and read them from `progress`.

mod a2a;
mod conversation;
mod progress;
mod responses;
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
use self::turns::Turns;
use self::zil::Zil;
use crate::mcp::{ExtraRoutes, HttpCaller, header_text};

const MAX_BODY: usize = 1 << 20;
/// How often the memory of what has expired is freed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub(crate) struct AgentRoutes {
    card: Card,
    /// The error says why the agent cannot run.
    service: Result<Service, String>,
}

struct Service {
    turns: Arc<Turns>,
    zil: Zil,
    a2a: A2a,
}

impl AgentRoutes {
    pub(crate) fn new(agent: ReplicaAgent, needs_token: bool, oauth: Option<&HttpOAuth>) -> Arc<Self> {
        let card = Card::new(&agent, needs_token, oauth);
        let ReplicaAgent { definition, settings, .. } = agent;
        let agent = definition.and_then(|definition| {
            let agent = BundleAgent::new(definition, settings.max_steps).map_err(|error| format!("{error:#}"));
            agent.inspect_err(|problem| tracing::warn!("the agent cannot run: {problem}"))
        });
        Arc::new(Self { card, service: agent.map(|agent| Service::new(agent, &settings)) })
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

    fn service(&self) -> Result<&Service, ApiError> {
        let unavailable =
            |problem| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("the agent cannot run: {problem}"));
        self.service.as_ref().map_err(unavailable)
    }

    async fn answer_zil(&self, head: &Parts, body: Incoming, caller: HttpCaller) -> Result<Response, ApiError> {
        refuse_other_sites(head)?;
        let route = zil::Route::of(head)?;
        self.service()?.zil.answer(route, head, body, caller).await
    }
}

impl Service {
    fn new(agent: BundleAgent, settings: &AgentSettings) -> Self {
        let turns = Arc::new(Turns::new(agent, settings));
        Self { zil: Zil::new(turns.clone(), settings), a2a: A2a::new(turns.clone(), settings), turns }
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
    fn health(&self) -> Response {
        json_response(StatusCode::OK, &json!({"status": "ok", "agent": self.card.name, "version": self.card.version}))
    }

    fn answer_public(&self, head: &Parts, is_let_in: bool) -> Option<Response> {
        if !Card::PATHS.contains(&head.uri.path()) {
            return None;
        }
        let card = match self.service() {
            Ok(service) => self.card.answer(head, is_let_in.then(|| service.turns.agent.skills())),
            Err(error) if is_let_in => Err(error),
            Err(error) => Err(ApiError::new(error.status, "the agent cannot run; the server's log has the cause")),
        };
        Some(card.unwrap_or_else(ApiError::into_response))
    }

    async fn answer(&self, head: &Parts, body: Incoming, caller: HttpCaller) -> Response {
        if head.uri.path().trim_end_matches('/') == a2a::PATH {
            return a2a::answer(self.service().map(|service| &service.a2a), &self.card, head, body, caller).await;
        }
        self.answer_zil(head, body, caller).await.unwrap_or_else(ApiError::into_response)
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
