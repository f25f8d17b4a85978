//! The daemon's process: the lock that allows one for each home, its listeners, and its shutdown.

use std::fs::{File, Permissions, TryLockError};
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clotho_gateway_base::platform;
use clotho_gateway_core::{GatewayOptions, GatewayState};
use clotho_gateway_engine::delete_expired_files;
use clotho_shared::blocking::spawn_blocking;
use clotho_shared::config::Config;
use clotho_shared::wire::HttpProblem;
use clotho_shared::{DaemonOptions, Home, VERSION, files};
use futures::FutureExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::daemon_state::Daemon;
use crate::dashboard::Dashboard;
use crate::mcp::{self, HttpOptions};
use crate::socket_key::SocketKey;
use crate::{clients, lifecycle, logging};

/// How long the previous daemon may take to stop its servers and release the home's lock.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(40);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);
const SOCKET_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const HTTP_BACKOFF: Duration = Duration::from_secs(1);
const MAX_HTTP_CONNECTIONS: usize = 8192;

/// `clotho daemon`.
pub fn run_daemon(options: &DaemonOptions) -> Result<()> {
    let home = Home::locate()?;
    let executable = std::env::current_exe()?;
    files::create_private_folder(home.path())?;
    if options.detached || options.private {
        // In a session of its own, the daemon gets no Ctrl-C or hang-up from the client's terminal.
        _ = rustix::process::setsid();
    }

    let _lock = if options.private { None } else { Some(lock_home(&home)?) };
    let _logging = logging::start(Some(&home), std::io::stderr().is_terminal() && !options.private);
    lifecycle::run(serve(home, &executable, options))
}

async fn serve(home: Home, executable: &Path, options: &DaemonOptions) -> Result<()> {
    let mut signals = lifecycle::Signals::new()?;
    let socket = home.socket()?;
    let listener = if options.private { None } else { Some((Arc::new(SocketKey::create(&home)?), bind(&socket)?)) };
    let socket_inode = inode(&socket);
    tracing::info!("clotho {VERSION} started as process {}", std::process::id());

    let gateway_options = GatewayOptions {
        home: Some(home.clone()),
        executable: Some(executable.into()),
        on_demand: options.private,
        ..GatewayOptions::default()
    };
    let gateway = GatewayState::start(Config::default(), gateway_options).await?;
    let daemon = Daemon::new(gateway, home, options.private);
    let dashboard = Dashboard::new(daemon.clone());

    let clients = async {
        let Some((key, listener)) = &listener else {
            return clients::serve(daemon.clone(), dashboard.clone(), stdin_as_socket()?, None, Ok(())).await;
        };
        if let Err(error) = dashboard.reopen() {
            tracing::warn!("the dashboard stays closed until the next `clotho ui`: {error:#}");
        }
        platform::announce_ready();
        let home = daemon.home.clone();
        drop(spawn_blocking(move || home.remove_stale_drafts()));
        tokio::spawn(delete_expired_files(daemon.gateway.clone(), daemon.home.clone()).boxed());
        tokio::select! {
            biased;
            outcome = supervise_http(&daemon, options) => outcome,
            () = clients::accept(listener, key, &daemon, &dashboard) => Ok(()),
            () = daemon.jobs.run(&daemon.stop) => Ok(()),
            () = wait_until_removed(&socket, socket_inode) => {
                bail!("the socket {} was removed, so no client could reach this daemon", socket.display())
            }
        }
    };
    let stopping = async {
        daemon.stop.run_until_cancelled(signals.next()).await;
        daemon.stop.cancel();
        // Clients are still served meanwhile, so that a run's own can be told.
        daemon.gateway.runs.close().await;
    };
    let outcome = tokio::select! {
        outcome = clients => outcome,
        () = stopping => Ok(()),
    };

    if listener.is_some() {
        platform::announce_stopping();
    }
    if listener.is_some_and(|_| inode(&socket) == socket_inode) {
        _ = std::fs::remove_file(&socket);
    }
    daemon.gateway.close().await;
    tracing::info!("clotho stopped");
    outcome
}

/// A private daemon has only one client, which is connected to its standard input.
fn stdin_as_socket() -> Result<UnixStream> {
    let stream = std::os::unix::net::UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    stream.set_nonblocking(true)?;
    Ok(UnixStream::from_std(stream)?)
}

/// The kernel drops the lock with its holder, so a killed daemon leaves nothing stale.
fn lock_home(home: &Home) -> Result<File> {
    let lock =
        files::private_append().open(home.lock()).with_context(|| format!("cannot open {}", home.lock().display()))?;
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    while let Err(error) = lock.try_lock() {
        if let TryLockError::Error(error) = error {
            return Err(error).with_context(|| format!("cannot lock {}", home.lock().display()));
        }
        if std::os::unix::net::UnixStream::connect(home.socket()?).is_ok() || Instant::now() > deadline {
            bail!("a daemon is already running for {}; `clotho stop` ends it", home.path().display());
        }
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    Ok(lock)
}

fn bind(socket: &Path) -> Result<UnixListener> {
    files::remove_if_present(socket)?;
    let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    std::fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Returns once the socket's file has been removed or replaced, as when the home is deleted.
async fn wait_until_removed(socket: &Path, original_inode: Option<u64>) {
    while inode(socket) == original_inode {
        sleep(SOCKET_CHECK_INTERVAL).await;
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// The socket's clients may take three quarters of the file descriptors. HTTP gets half of what they leave, so that
/// servers can still start when both are full.
fn http_connection_limit() -> usize {
    MAX_HTTP_CONNECTIONS.min((lifecycle::descriptor_limit() - clients::limit()) / 2)
}

/// Serves HTTP at the address from the flag, or else from the config. An address from the flag must work. If one from
/// the config fails, that is reported and retried, so that the socket's clients are still served.
async fn supervise_http(daemon: &Daemon, options: &DaemonOptions) -> Result<()> {
    let gateway = &daemon.gateway;
    let configured_address =
        || options.http.or(gateway.own.load().config.settings.http.listen).map(|address| address.0);
    let mut changes = gateway.upstream().changes.subscribe();
    loop {
        let address = configured_address();
        let address_changed = async {
            while configured_address() == address {
                _ = changes.changed().await;
            }
        };
        let outcome = tokio::select! {
            outcome = serve_http(daemon, options, address) => outcome,
            () = address_changed => Ok(()),
        };

        *daemon.http.lock() = None;
        match outcome {
            Err(error) if options.http.is_some() || options.http_no_auth => return Err(error),
            Err(error) => {
                let cause = format!("the HTTP endpoint is off: {error:#}");
                gateway.set_http_problem(Some(HttpProblem { cause, remedy: "change `http.listen`".into() }));
                sleep(HTTP_BACKOFF).await;
            }
            Ok(()) => gateway.set_http_problem(None),
        }
    }
}

/// Without an address, it waits until it is dropped.
async fn serve_http(daemon: &Daemon, options: &DaemonOptions, address: Option<SocketAddr>) -> Result<()> {
    let Some(address) = address else { return std::future::pending().await };
    let http_options = HttpOptions {
        address,
        needs_token: !options.http_no_auth,
        max_connections: http_connection_limit(),
        is_replica: false,
        extra_routes: None,
        draining: CancellationToken::new(),
    };
    let (address, serving) = mcp::serve_http(daemon.gateway.clone(), http_options).await?;

    tracing::info!("serving MCP at http://{address}/mcp");
    daemon.gateway.set_http_problem(None);
    *daemon.http.lock() = Some(address);
    serving.await;
    Ok(())
}
