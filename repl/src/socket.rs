//! Connects to the running daemon, or starts a shared or a private one.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::files::{self, Stored};
use clotho_shared::service::InstalledService;
use clotho_shared::variables::Environment;
use clotho_shared::wire::{Hello, Protocol, SessionOptions, is_same_user};
use clotho_shared::{Home, Secret, VERSION};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::terminal;

/// A daemon that is stopping finishes a token renewal first, which may take 30 s.
const START_TIMEOUT: Duration = Duration::from_secs(45);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Returns `None` if no daemon is running.
pub(crate) async fn find(home: &Home) -> Result<Option<UnixStream>> {
    let path = home.socket()?;
    match UnixStream::connect(&path).await {
        Ok(stream) => {
            ensure!(
                is_same_user(&stream),
                "{} belongs to another user's daemon; set CLOTHO_HOME to a folder of yours",
                path.display()
            );
            Ok(Some(stream))
        }
        Err(error) if matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::ConnectionRefused) => {
            Ok(None)
        }
        Err(error) => Err(error).with_context(|| format!("cannot connect to {}", path.display())),
    }
}

pub(crate) async fn find_or_start(home: &Home) -> Result<UnixStream> {
    if let Some(stream) = find(home).await? {
        return Ok(stream);
    }

    let mut child = if start_service(home).await { None } else { Some(start_daemon(home)?) };
    let deadline = Instant::now() + START_TIMEOUT;
    while Instant::now() < deadline {
        // Ours exits when another client's daemon won the race, so the socket is tried after this check.
        let has_exited = child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
        if let Some(stream) = find(home).await? {
            return Ok(stream);
        }
        if has_exited {
            let stderr = files::read_text(&home.daemon_stderr()).ok().flatten().unwrap_or_default();
            bail!("the daemon did not start: {}", stderr.trim().trim_start_matches("error: "));
        }
        sleep(POLL_INTERVAL).await;
    }
    bail!("the daemon did not answer; `clotho daemon` runs it in the foreground, and `clotho logs` shows its log")
}

/// Starts a daemon that serves only the returned stream, and ends when that closes.
pub(crate) fn start_private() -> Result<(UnixStream, Child)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let child =
        daemon_command("--private")?.stdin(OwnedFd::from(theirs)).spawn().context("cannot start a private gateway")?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, child))
}

pub(crate) async fn send_hello(
    stream: &mut UnixStream,
    home: &Home,
    protocol: Protocol,
    options: &SessionOptions,
) -> Result<()> {
    let cwd = std::env::current_dir().context("the working folder is gone; change to another")?;
    // An older daemon has no key, and any daemon can be stopped without one. So it is for the daemon to object.
    let key = files::read_text(&home.socket_key()).ok().flatten().map(Secret::new);
    let hello =
        Hello { version: VERSION.into(), protocol, cwd, env: Environment::current(), options: options.clone(), key };
    let line = serde_json::to_string(&hello).context("the working folder's name is not UTF-8; change to another")?;
    Ok(stream.write_all((line + "\n").as_bytes()).await?)
}

/// Returns once the daemon has ended its children and released the home's lock.
pub(crate) async fn await_exit(home: &Home) -> Result<()> {
    let lock = files::private_append().open(home.lock())?;
    let deadline = Instant::now() + START_TIMEOUT;
    // Another client may have started the next daemon already.
    while lock.try_lock().is_err() && find(home).await?.is_none() {
        ensure!(Instant::now() < deadline, "the daemon is still stopping; `clotho logs` may say why");
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn start_daemon(home: &Home) -> Result<Child> {
    files::create_private_folder(home.path())?;
    let cannot_write = || format!("cannot write in {}", home.path().display());
    let stderr = files::private_append().open(home.daemon_stderr()).with_context(cannot_write)?;
    stderr.set_len(0).with_context(cannot_write)?;

    // The daemon runs in another folder, where a relative CLOTHO_HOME would name another home.
    let mut command = daemon_command("--detached")?;
    command.env("CLOTHO_HOME", home.path()).current_dir("/").stdin(Stdio::null()).stderr(stderr);
    command.spawn().context("cannot start the daemon")
}

fn daemon_command(flag: &str) -> Result<Command> {
    let mut command = Command::new(daemon_executable()?);
    command.args(["daemon", flag]).stdout(Stdio::null());
    Ok(command)
}

/// A client such as `mcp serve` outlives an upgrade, which removes its file. The name that it was started by then leads
/// to the new one.
fn daemon_executable() -> Result<PathBuf> {
    let running = std::env::current_exe().ok().filter(|path| path.exists());
    let upgraded = || which::which(std::env::args_os().next()?).ok();
    running.or_else(upgraded).context("this clotho was removed while it ran; start it again")
}

/// Starts the service if one is installed, and returns whether that worked.
async fn start_service(home: &Home) -> bool {
    let Ok(Some(service)) = InstalledService::load(&home.service()) else { return false };
    let Some((program, args)) = service.start.split_first() else { return false };
    let output = Command::new(program).args(args).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(START_TIMEOUT, output).await;
    let is_started = matches!(output, Ok(Ok(output)) if output.status.success());
    if !is_started {
        terminal::warning(&format!(
            "`{}` failed, so the daemon runs outside the service; `clotho doctor` checks it",
            service.start.join(" ")
        ));
    }
    is_started
}
