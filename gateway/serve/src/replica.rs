//! `clotho serve`: the HTTP endpoint alone, with no home and nothing that a second replica would need.

use std::time::Duration;

use anyhow::Result;
use clotho_gateway_core::{GatewayOptions, GatewayState};
use clotho_shared::access::{AccessToken, AccessTokens};
use clotho_shared::bundle::{Replica, TOKEN_VARIABLE};
use clotho_shared::digest;
use tokio_util::sync::CancellationToken;

use super::mcp::{HttpOptions, serve_http};
use super::{lifecycle, logging};

/// Kubernetes waits 30 s by default before it kills.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

const MAX_CONNECTIONS: usize = 8192;

/// `clotho serve`.
pub fn serve_replica(replica: Replica) -> Result<()> {
    let _logging = logging::start(None, true);
    lifecycle::run(serve(replica))
}

async fn serve(Replica { mut config, env, address, token }: Replica) -> Result<()> {
    let (mut signals, draining) = (lifecycle::Signals::new()?, CancellationToken::new());
    let token = token.map(|token| AccessToken {
        id: TOKEN_VARIABLE.into(),
        sha256: digest(token.expose()),
        toolset: None,
        created: String::new(),
    });
    // The last quarter of the file descriptors is kept for servers.
    let max_connections = MAX_CONNECTIONS.min(lifecycle::descriptor_limit() / 4 * 3);
    let options = HttpOptions {
        address,
        needs_token: token.is_some(),
        max_connections,
        is_replica: true,
        draining: draining.clone(),
    };
    // A load balancer has names of its own, and a web page that borrows one still lacks the token.
    config.settings.http.allowed_hosts.extend(token.as_ref().map(|_| "*".into()));
    let (access, executable) =
        (AccessTokens { tokens: token.into_iter().collect() }, Some(std::env::current_exe()?.into()));
    let gateway =
        GatewayState::start(config, GatewayOptions { executable, env: Some(env), access, ..GatewayOptions::default() })
            .await?;
    let served = async {
        let (address, serving) = serve_http(gateway.clone(), options).await?;
        tracing::info!("serving MCP at http://{address}/mcp");
        let out_of_patience = async {
            signals.next().await;
            tracing::info!("finishing the requests in flight");
            draining.cancel();
            _ = tokio::time::timeout(DRAIN_TIMEOUT, signals.next()).await;
        };
        tokio::select! {
            () = serving => {}
            () = out_of_patience => tracing::warn!("stopped with requests in flight"),
        }
        Ok(())
    };
    let outcome = served.await;
    gateway.close().await;
    outcome
}
