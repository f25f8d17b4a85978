//! Process groups, and the reaper that ends them if the gateway cannot.

use std::collections::HashSet;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_shared::blocking::run_blocking;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};

pub(crate) const TERM_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that the reaper takes to end the groups of a gateway that is gone.
pub const REAP_TIMEOUT: Duration = TERM_TIMEOUT.saturating_mul(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A child and everything that it started. Dropping it kills them.
pub struct ProcessGroup {
    /// `None` when the child shares our own group.
    leader: Option<Pid>,
    reaper: Arc<Reaper>,
}

impl ProcessGroup {
    pub fn spawn(
        command: &mut tokio::process::Command,
        reaper: &Arc<Reaper>,
    ) -> std::io::Result<(tokio::process::Child, Self)> {
        // Starting a process waits for the disk.
        run_blocking(|| Self::spawn_blocking(command, reaper))
    }

    fn spawn_blocking(
        command: &mut tokio::process::Command,
        reaper: &Arc<Reaper>,
    ) -> std::io::Result<(tokio::process::Child, Self)> {
        if reaper.is_inherited {
            return Ok((command.spawn()?, Self { leader: None, reaper: reaper.clone() }));
        }

        // The reaper starts first, so that the child is unguarded for only an instant.
        reaper.update(None);
        let child = command.process_group(0).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(std::io::ErrorKind::NotFound)?;
        reaper.update(Some(Change::Add(leader)));
        Ok((child, Self { leader: Some(leader), reaper: reaper.clone() }))
    }

    /// Lets the group run on, also after the gateway has ended.
    pub(crate) fn release(mut self) {
        if let Some(leader) = self.leader.take() {
            self.reaper.update(Some(Change::Remove(leader)));
        }
    }

    /// Sends SIGTERM, waits a moment for the group to exit, and then sends SIGKILL.
    pub async fn end(self, child: &mut tokio::process::Child) {
        let Some(leader) = self.leader else { return };
        _ = kill_process_group(leader, Signal::TERM);
        let deadline = Instant::now() + TERM_TIMEOUT;
        while Instant::now() < deadline && (matches!(child.try_wait(), Ok(None)) || is_alive(leader)) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        drop(self);
        _ = tokio::time::timeout(TERM_TIMEOUT, child.wait()).await;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            _ = kill_process_group(leader, Signal::KILL);
            self.reaper.update(Some(Change::Remove(leader)));
        }
    }
}

/// Like `wait_with_output`, but it fails once either pipe has given more than `limit` bytes.
pub async fn output_of(mut child: tokio::process::Child, limit: usize) -> std::io::Result<Output> {
    async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            pipe.take(limit as u64 + 1).read_to_end(&mut bytes).await?;
        }
        if bytes.len() > limit {
            return Err(std::io::Error::other(format!("it printed more than the limit of {} MiB", limit >> 20)));
        }
        Ok(bytes)
    }

    let (stdout, stderr) = tokio::try_join!(read(child.stdout.take(), limit), read(child.stderr.take(), limit))?;
    Ok(Output { status: child.wait().await?, stdout, stderr })
}

/// The gateway's end of the reaper, a second process that is told of each group and ends those
/// that are left when its pipe closes. That happens even after SIGKILL.
pub struct Reaper {
    executable: Option<Arc<Path>>,
    is_inherited: bool,
    state: Mutex<ReaperState>,
}

#[derive(Default)]
struct ReaperState {
    process: Option<Child>,
    groups: HashSet<Pid>,
}

enum Change {
    Add(Pid),
    Remove(Pid),
}

impl Reaper {
    pub fn new(executable: Option<Arc<Path>>) -> Self {
        Self { executable, is_inherited: false, state: Mutex::default() }
    }

    /// For a process whose own group the gateway ends. Its children stay in that group.
    pub fn inherited() -> Self {
        Self { is_inherited: true, ..Self::new(None) }
    }

    /// Lets the reaper exit, once no group is left to guard.
    pub fn shut_down(&self) {
        let Some(mut process) = self.state.lock().process.take() else { return };
        drop(process.stdin.take());
        let deadline = Instant::now() + REAP_TIMEOUT;
        while matches!(process.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Starts the reaper if it is not running, and passes a change on.
    fn update(&self, change: Option<Change>) {
        let Some(executable) = &self.executable else { return };
        let ReaperState { process, groups } = &mut *self.state.lock();
        let mut lines = match change {
            Some(Change::Add(group)) if groups.insert(group) => format!("+{}\n", group.as_raw_pid()),
            Some(Change::Remove(group)) if groups.remove(&group) => format!("-{}\n", group.as_raw_pid()),
            _ => String::new(),
        };

        let is_running = matches!(process.as_mut().map(Child::try_wait), Some(Ok(None)));
        let is_removal = lines.starts_with('-');
        if !is_running && !is_removal {
            *process = spawn_reaper(executable);
            lines = groups.iter().map(|group| format!("+{}\n", group.as_raw_pid())).collect();
        }

        // A reaper that has stopped reading is not waited for. The next change starts another.
        if let Some(process) = process
            && process.stdin.as_mut().is_some_and(|pipe| pipe.write_all(lines.as_bytes()).is_err())
        {
            _ = process.kill();
        }
    }
}

fn spawn_reaper(executable: &Path) -> Option<Child> {
    let mut command = Command::new(executable);
    command.arg("reap").env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());

    let process = command.spawn().inspect_err(|error| tracing::warn!("cannot start the reaper: {error}")).ok()?;
    if let Some(pipe) = &process.stdin {
        _ = rustix::io::ioctl_fionbio(pipe, true);
    }
    Some(process)
}

/// For a process that cleans up after the gateway. systemd and `killall` send SIGTERM to both.
pub(crate) fn ignore_sigterm() {
    _ = signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::default());
}

/// The reaper's own main function.
pub fn reap() {
    ignore_sigterm();
    let mut groups = HashSet::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let Ok(number) = line.parse::<i32>() else { continue };
        let Some(group) = Pid::from_raw(number.saturating_abs()).filter(|group| !group.is_init()) else { continue };
        if number > 0 {
            groups.insert(group);
        } else {
            groups.remove(&group);
        }
    }

    groups.retain(|group| kill_process_group(*group, Signal::TERM).is_ok());
    let deadline = Instant::now() + TERM_TIMEOUT;
    while !groups.is_empty() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
        groups.retain(|group| is_alive(*group));
    }
    for group in groups {
        _ = kill_process_group(group, Signal::KILL);
    }
}

fn is_alive(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}
