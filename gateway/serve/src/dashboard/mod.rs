//! The dashboard: a page on loopback, whose requests are those of the socket. It listens only while a code or a login
//! from `clotho ui` is valid.

mod assets;
mod logins;
mod routes;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clotho_gateway_core::Client;
use clotho_shared::Secret;
use clotho_shared::blocking::run_blocking;
use clotho_shared::files::Stored;
use clotho_shared::wire::{DashboardAddress, Done, OpenDashboard};
use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::logins::{Admission, Logins, StoredDashboard, StoredLogin};
use crate::daemon_state::Daemon;
use crate::mcp::serve_connections;

const ANY_PORT: u16 = 0;
/// A browser opens six.
const MAX_CONNECTIONS: usize = 64;
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Dashboard {
    daemon: Arc<Daemon>,
    state: Mutex<State>,
}

struct State {
    logins: Logins,
    listener: Option<Listener>,
}

struct Listener {
    address: SocketAddr,
    _serving: AbortOnDropHandle<()>,
}

impl Dashboard {
    pub(crate) fn new(daemon: Arc<Daemon>) -> Arc<Self> {
        let daemon_id = daemon.gateway.upstream().instance.clone();
        let state = State { logins: Logins::new(daemon_id), listener: None };
        Arc::new(Self { daemon, state: Mutex::new(state) })
    }

    /// Listens again for the pages that the previous daemon served.
    pub(crate) fn reopen(self: &Arc<Self>) -> Result<()> {
        let state = &mut *self.lock();
        let StoredDashboard { port, mut logins } = self.load()?;
        logins.retain(|login| !login.expires.has_passed());
        if logins.is_empty() {
            return Ok(());
        }

        if let Err(error) = self.listen(state, port) {
            // What has the port can serve a page there that reads the keys, or that leaves a service worker behind.
            self.save(state, ANY_PORT)?;
            return Err(error);
        }
        for login in logins {
            state.logins.restore(login, &self.daemon.gateway.upstream().env);
        }
        Ok(())
    }

    pub(crate) fn open(self: &Arc<Self>, client: &Client, request: &OpenDashboard) -> Result<DashboardAddress> {
        let state = &mut *self.lock();
        let last_port = self.load()?.port;
        let current = state.listener.as_ref().map(|listener| listener.address);
        let address = match (current, request.port) {
            (Some(address), wanted) if wanted.is_none_or(|port| port == address.port()) => address,
            (_, Some(port)) => {
                let address = self.listen(state, port).context("choose another port, or leave out --port")?;
                // Their pages are at an address that any program may now take.
                state.logins.clear();
                address
            }
            (_, None) => self.listen(state, last_port).or_else(|_| self.listen(state, ANY_PORT))?,
        };
        self.save(state, address.port())?;

        let code = state.logins.new_code(client);
        Ok(DashboardAddress { url: Secret::new(format!("http://{address}/#code={}", code.expose())) })
    }

    pub(crate) fn close(&self) -> Result<Done> {
        self.stop_listening(&mut self.lock())?;
        Ok(Done {})
    }

    fn log_in(&self, code: &Secret) -> Option<StoredLogin> {
        let state = &mut *self.lock();
        let port = state.listener.as_ref()?.address.port();
        let login = state.logins.exchange(code)?;
        if let Err(error) = self.save(state, port) {
            tracing::warn!("the dashboard's login will not outlast this daemon: {error:#}");
        }
        Some(login)
    }

    fn admit(&self, token: &str) -> Option<Admission> {
        self.lock().logins.admit(token, &self.daemon.gateway)
    }

    fn listen(self: &Arc<Self>, state: &mut State, port: u16) -> Result<SocketAddr> {
        let listener = bind(port).with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        let address = listener.local_addr()?;

        let serving = AbortOnDropHandle::new(tokio::spawn(self.clone().serve(listener).boxed()));
        state.listener = Some(Listener { address, _serving: serving });
        *self.daemon.dashboard.lock() = Some(address);
        tracing::info!("serving the dashboard at http://{address}/");
        Ok(address)
    }

    fn stop_listening(&self, state: &mut State) -> Result<()> {
        state.logins.clear();
        *self.daemon.dashboard.lock() = None;
        let Some(listener) = state.listener.take() else { return Ok(()) };
        tracing::info!("closed the dashboard");
        self.save(state, listener.address.port())
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let dashboard = self.clone();
        let handler = move |request| Box::pin(routes::handle(dashboard.clone(), request));
        let never_drains = CancellationToken::new();
        tokio::select! {
            () = serve_connections(listener, MAX_CONNECTIONS, &never_drains, handler) => {}
            () = self.expire_periodically() => {}
            () = self.daemon.stop.cancelled() => {}
        }
    }

    async fn expire_periodically(&self) {
        loop {
            tokio::time::sleep(EXPIRY_CHECK_INTERVAL).await;
            let state = &mut *self.lock();
            state.logins.remove_expired();
            if state.logins.is_empty()
                && let Err(error) = self.stop_listening(state)
            {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// Its holder may be writing a file, which a worker must not wait for.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().unwrap_or_else(|| run_blocking(|| self.state.lock()))
    }

    fn load(&self) -> Result<StoredDashboard> {
        Ok(run_blocking(|| StoredDashboard::load(&self.daemon.home.dashboard()))?.unwrap_or_default())
    }

    fn save(&self, state: &State, port: u16) -> Result<()> {
        run_blocking(|| StoredDashboard { port, logins: state.logins.stored() }.save(&self.daemon.home.dashboard()))
    }
}

fn bind(port: u16) -> std::io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
