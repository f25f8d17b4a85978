//! `clotho bundle serve`: the HTTP endpoint alone, with no home and no state that replicas would have to share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clotho_gateway_core::{GatewayOptions, GatewayState};
use clotho_shared::access::{AccessToken, AccessTokens};
use clotho_shared::bundle::{Replica, TOKEN_VARIABLE};
use clotho_shared::digest;
use tokio_util::sync::CancellationToken;

use super::mcp::{HttpOptions, serve_http};
use super::{lifecycle, logging};

/// Kubernetes waits 30 s by default before it kills a process.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

const MAX_CONNECTIONS: usize = 8192;

/// `clotho bundle serve`.
pub fn serve_replica(replica: Replica) -> Result<()> {
    let _logging = logging::start(None, true);
    lifecycle::run(serve(replica))
}

async fn serve(Replica { mut config, env, address, token }: Replica) -> Result<()> {
    let signals = lifecycle::Signals::new()?;
    let needs_token = token.is_some() || config.settings.http.oauth.is_some();
    let options = HttpOptions {
        address,
        needs_token,
        // The last quarter of the file descriptors is kept for servers.
        max_connections: MAX_CONNECTIONS.min(lifecycle::descriptor_limit() / 4 * 3),
        is_replica: true,
        draining: CancellationToken::new(),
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
        ..GatewayOptions::default()
    };
    let gateway = GatewayState::start(config, gateway_options).await?;
    let outcome = serve_until_drained(gateway.clone(), options, signals).await;
    gateway.close().await;
    outcome
}

/// The first signal starts a drain. A second signal or the timeout cuts it short.
async fn serve_until_drained(
    gateway: Arc<GatewayState>,
    options: HttpOptions,
    mut signals: lifecycle::Signals,
) -> Result<()> {
    let draining = options.draining.clone();
    let (address, serving) = serve_http(gateway, options).await?;
    tracing::info!("serving MCP at http://{address}/mcp");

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
