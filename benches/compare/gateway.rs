//! A gateway that is running, and what it costs according to `/proc`.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::client::{Client, Protocol};

pub(crate) struct Gateway {
    pub(crate) port: u16,
    /// The request line, and any credential.
    pub(crate) head: String,
    pub(crate) home: TempDir,
    /// The time from its start until it listed every tool.
    pub(crate) startup_time: Duration,
    executable: PathBuf,
    child: Child,
    /// Where a sandboxed server gets its own folder, in place of the user's cache.
    _cache: TempDir,
}

impl Gateway {
    /// Returns once it lists that many tools.
    pub(crate) fn start(
        mut command: Command,
        executable: PathBuf,
        home: TempDir,
        port: u16,
        head: String,
        tools: usize,
    ) -> Result<Self> {
        let cache = tempfile::tempdir()?;
        command.env("CLOTHO_HOME", home.path()).env("XDG_CACHE_HOME", cache.path()).current_dir(&home);

        let started = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut gateway = Self { port, head, home, startup_time: Duration::ZERO, executable, child, _cache: cache };
        while gateway.listed_tools()? < tools {
            let is_starting = started.elapsed().as_secs() < 120 && gateway.child.try_wait()?.is_none();
            ensure!(is_starting, "{} did not start", gateway.executable.display());
            std::thread::sleep(Duration::from_millis(1));
        }

        gateway.startup_time = started.elapsed();
        Ok(gateway)
    }

    fn listed_tools(&self) -> Result<usize> {
        if TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            return Ok(0);
        }
        let (_, tools) = Client::open(self, Protocol::Stateless)?.list()?;
        Ok(tools)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Which kind of sandbox clotho's first server has. One that fell back to none would make it look free.
    pub(crate) fn sandbox_mode(&self) -> Result<String> {
        let servers: serde_json::Value = serde_json::from_slice(&self.command("mcp --json").output()?.stdout)?;
        let mode = servers[0]["sandbox"]["mode"].as_str().context("the server has no sandbox")?;
        ensure!(matches!(mode, "namespace" | "landlock"), "the server's sandbox is {mode}");
        Ok(mode.into())
    }

    /// One of clotho's commands, in this gateway's home.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(line.split(' ')).env("CLOTHO_HOME", self.home.path()).current_dir(&self.home);
        command
    }

    /// The time that a whole command takes. Its output must have `expected` in it.
    pub(crate) fn time_command(&self, line: &str, expected: &str) -> Result<Duration> {
        let started = Instant::now();
        let output = self.command(line).output()?;
        let took = started.elapsed();
        ensure!(
            String::from_utf8(output.stdout)?.contains(expected),
            "`{line}` failed: {}",
            String::from_utf8(output.stderr)?
        );
        Ok(took)
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("no fields")?;
        // These are `utime` and `stime`.
        let fields = after_name.split(' ').skip(11).take(2);
        let ticks: u64 = fields.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
    }

    /// The proportional set size in MiB, with that of any helper process of its own, and not of its servers.
    pub(crate) fn memory(&self) -> Result<f64> {
        let pid = self.child.id().to_string();
        let mut total = 0.0;
        for entry in fs::read_dir("/proc")?.flatten() {
            let process = entry.path();
            let Ok(stat) = fs::read_to_string(process.join("stat")) else { continue };
            // The first field is its own id, and the fourth is its parent's.
            let is_related = stat.split(' ').step_by(3).take(2).any(|id| id == pid);
            if is_related && fs::read_link(process.join("exe")).is_ok_and(|path| path == self.executable) {
                total += pss_in_mib(&process)?;
            }
        }
        Ok(total)
    }
}

fn pss_in_mib(process: &Path) -> Result<f64> {
    let sizes = fs::read_to_string(process.join("smaps_rollup"))?;
    let pss = crate::client::header(&sizes, "Pss").context("no size")?;
    let kib: f64 = pss.trim_end_matches(" kB").parse()?;
    Ok(kib / 1024.0)
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed().as_secs() < 10 {
            std::thread::sleep(Duration::from_millis(5));
        }

        _ = self.child.kill();
        _ = self.child.wait();
    }
}
