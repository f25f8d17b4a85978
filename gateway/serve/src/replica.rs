//! `clotho bundle serve`: the HTTP endpoint alone, with no home and no state that replicas would have to share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_core::{GatewayOptions, GatewayState};
use clotho_shared::access::{AccessToken, AccessTokens};
use clotho_shared::bundle::{Replica, TOKEN_VARIABLE};
use clotho_shared::config::Config;
use clotho_shared::digest;
use clotho_shared::variables::Environment;
use tokio_util::sync::CancellationToken;

use super::agent::AgentRoutes;
use super::mcp::{HttpOptions, serve_http};
use super::{lifecycle, logging};

/// Kubernetes waits 30 s by default before it kills a process.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
/// A turn that outlasts a drain is ended a little sooner, so that its caller is told.
const TURN_DRAIN_TIMEOUT: Duration = DRAIN_TIMEOUT.saturating_sub(Duration::from_secs(2));

const MAX_CONNECTIONS: usize = 8192;

/// `clotho bundle serve`.
pub fn serve_replica(replica: Replica) -> Result<()> {
    let _logging = logging::start(None, true);
    lifecycle::run(serve(replica))
}

async fn serve(Replica { mut config, env, address, token, agent }: Replica) -> Result<()> {
    let signals = lifecycle::Signals::new()?;
    let needs_token = token.is_some() || config.settings.http.oauth.is_some();
    let key_variables = agent.as_ref().map(|agent| agent.key_variables.clone()).unwrap_or_default();
    explain_withheld_keys(&key_variables, &env, &config);
    let agent = agent.map(|agent| AgentRoutes::new(agent, needs_token, config.settings.http.oauth.as_deref()));
    let options = HttpOptions {
        address,
        needs_token,
        // The last quarter of the file descriptors is kept for servers.
        max_connections: MAX_CONNECTIONS.min(lifecycle::descriptor_limit() / 4 * 3),
        is_replica: true,
        draining: CancellationToken::new(),
        extra_routes: agent.clone().map(|agent| agent as _),
    };

    let mut tokens = Vec::new();
    if let Some(token) = token {
        let sha256 = digest(token.expose());
        tokens.push(Arc::new(AccessToken { id: TOKEN_VARIABLE.into(), sha256, ..AccessToken::default() }));
    }
    if needs_token {
        // A load balancer has host names of its own, and a web page that borrows one still lacks the token.
        config.settings.http.allowed_hosts.push("*".into());
    }

    let gateway_options = GatewayOptions {
        executable: Some(std::env::current_exe()?.into()),
        env: Some(env),
        access: AccessTokens { tokens },
        key_variables,
        ..GatewayOptions::default()
    };
    let gateway = GatewayState::start(config, gateway_options).await?;
    let outcome = serve_until_drained(gateway.clone(), options, agent.as_deref(), signals).await;
    gateway.close().await;
    outcome
}

/// A server that counts on inheriting the key would fail with no word of why.
fn explain_withheld_keys(names: &[String], env: &Environment, config: &Config) {
    let is_set = |name: &&String| env.get(name).is_some_and(|key| !key.is_empty());
    if let Some(name) = names.iter().find(is_set)
        && !config.servers.is_empty()
    {
        tracing::info!("servers do not inherit the model's key; one that needs it must have ${{{name}}} in its `env`");
    }
}

/// The first signal starts a drain. A second signal or the timeout cuts it short.
async fn serve_until_drained(
    gateway: Arc<GatewayState>,
    options: HttpOptions,
    agent: Option<&AgentRoutes>,
    mut signals: lifecycle::Signals,
) -> Result<()> {
    let draining = options.draining.clone();
    let (address, serving) = serve_http(gateway, options).await?;
    if let Some(model) = agent.and_then(AgentRoutes::model_label) {
        tracing::info!("the agent runs on {model}, and answers at /invoke, /sessions and /a2a");
    }
    tracing::info!("serving MCP at http://{address}/mcp");
    let serving = async {
        match agent {
            Some(agent) => agent.run_beside(serving, &draining, TURN_DRAIN_TIMEOUT).await,
            None => serving.await,
        }
    };

    let drain_deadline = async {
        signals.next().await;
        tracing::info!("finishing the requests in flight");
        draining.cancel();
        _ = tokio::time::timeout(DRAIN_TIMEOUT, signals.next()).await;
    };
    tokio::select! {
        () = serving => {}
        () = drain_deadline => tracing::warn!("stopped with requests in flight"),
    }
    Ok(())
}
